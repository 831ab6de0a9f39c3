"""The three passes that a back end supplies, and the ops that follow from them."""

from abc import ABC, abstractmethod
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from torch_hmm.ops.logmath import normalize
from torch_hmm.ops.results import Counts, Paths, Posteriors
from torch_hmm.ops.trellis import Trellis

# Which messages a sweep returns: every step's, after or before its emission, or each run's last.
Keep = Literal["filtered", "predicted", "last"]


class Sweep(NamedTuple):
    """Messages, each step's log normaliser [N] (none for "last"), and their float64 sums [B]."""

    log_probs: Tensor
    log_scales: Tensor
    totals: Tensor


class Flow(NamedTuple):
    """The weight that passes through each state [N, K] and along each transition."""

    steps: Tensor
    pairs: Tensor


class Solver(ABC):
    """The recursions on one trellis, without autograd."""

    def __init__(self, trellis: Trellis) -> None:
        self.trellis = trellis

    @abstractmethod
    def sweep(self, keep: Keep, best: bool = False) -> Sweep:
        """The forward recursion, with max in place of the sum if `best`. It ignores `end`."""

    @abstractmethod
    def pull_back(self, filtered: Tensor, last: Tensor, sources: Tensor | None = None) -> Flow:
        """Carry weights backwards along P(previous state | state, past).

        They enter at each run's last step (`last` [B, K]) and anywhere (`sources` [N, K]). The
        last posteriors give all posteriors and counts; a gradient gives the sweep's adjoint.
        """

    @abstractmethod
    def trace(self, last: Tensor) -> Tensor:
        """Backtrack from the states `last` [B], reading the emissions as messages.

        The state [N] before j is the i that maximises emissions[i] + transitions[i, j].
        """

    def log_likelihood(self) -> Tensor:
        sweep = self.sweep("last")
        total = sweep.totals + self._close(sweep.log_probs).logsumexp(1)
        return total.to(sweep.log_probs.dtype)

    def posteriors(self) -> Posteriors:
        flow, log_likelihood = self._smooth(None)
        return Posteriors(flow.steps, log_likelihood)

    def counts(self, weights: Tensor | None) -> Counts:
        trellis = self.trellis
        (steps, pairs), log_likelihood = self._smooth(weights)
        first, last = steps[trellis.upload(trellis.firsts)], steps[trellis.upload(trellis.lasts)]
        if trellis.emission_index is not None:
            table = steps.new_zeros(trellis.emissions.shape, dtype=torch.float64)
            steps = table.index_add_(0, trellis.emission_index, steps.double())
        return Counts(
            log_likelihood,
            first if trellis.start.dim() == 2 else first.sum(0),
            pairs.to(first.dtype),
            steps.to(first.dtype),
            last if trellis.end is not None and trellis.end.dim() == 2 else last.sum(0),
        )

    def viterbi(self) -> Paths:
        trellis = self.trellis
        filtered, _, totals = self.sweep("filtered", best=True)
        closing, last = self._close(filtered[trellis.upload(trellis.lasts)]).max(1)
        messages = trellis._replace(emissions=filtered, emission_index=None)
        return Paths(type(self)(messages).trace(last), (totals + closing).to(filtered.dtype))

    def backtrack(self) -> Tensor:
        """`trace` from the best last states."""
        trellis = self.trellis
        return self.trace(self._close(trellis.emissions[trellis.upload(trellis.lasts)]).argmax(1))

    def _smooth(self, weights: Tensor | None) -> tuple[Flow, Tensor]:
        filtered, _, totals = self.sweep("filtered")
        closed = self._close(filtered[self.trellis.upload(self.trellis.lasts)])
        last = normalize(closed) if weights is None else normalize(closed) * weights[:, None]
        return self.pull_back(filtered, last), (totals + closed.logsumexp(1)).to(last.dtype)

    def _close(self, last: Tensor) -> Tensor:
        return last if self.trellis.end is None else last + self.trellis.end
