"""The three passes that a back end supplies, and the ops that follow from them."""

from abc import ABC, abstractmethod
from typing import Literal, NamedTuple

import torch
from torch import Tensor

from torch_hmm.ops.logmath import log_divide
from torch_hmm.ops.results import Counts, Paths, Posteriors
from torch_hmm.ops.trellis import Trellis

# Which messages a sweep returns: every step's, after or before its emission, or each run's last.
Keep = Literal["filtered", "predicted", "last"]


class Sweep(NamedTuple):
    """Messages, each step's log normaliser [N] (none for "last"), and their float64 sums [B]."""

    log_probs: Tensor
    log_scales: Tensor
    totals: Tensor


class Conclusion(NamedTuple):
    """A sweep's messages, and with `end`: the normalised last ones [B, K], and the totals [B]."""

    log_probs: Tensor
    last: Tensor
    totals: Tensor


class Flow(NamedTuple):
    """The weight that passes through each state [N, K] and along each transition."""

    steps: Tensor
    pairs: Tensor


def _sum_by_row(values: Tensor, index: Tensor, rows: int) -> Tensor:
    """Float64 sums [rows, K]. A small table is copied, or a GPU's threads would queue for it."""
    copies = min(len(index) // (1024 * rows), 256) + 1
    if copies > 1:
        index = index + rows * (torch.arange(len(index), device=index.device) % copies)
    table = values.new_zeros(copies * rows, values.shape[1], dtype=torch.float64)
    return table.index_add_(0, index, values.double()).view(copies, rows, -1).sum(0)


class Solver(ABC):
    """The recursions on one trellis, without autograd."""

    def __init__(self, trellis: Trellis) -> None:
        self.trellis = trellis

    @abstractmethod
    def sweep(self, keep: Keep, best: bool = False) -> Sweep:
        """The forward recursion, with max in place of the sum if `best`. It ignores `end`."""

    @abstractmethod
    def pull_back(
        self, filtered: Tensor, last: Tensor, sources: Tensor | None, pairs: bool = True
    ) -> Flow:
        """Carry weights backwards along P(previous state | state, past).

        They enter at each run's last step (`last` [B, K]) and anywhere (`sources` [N, K]). The
        last posteriors give all posteriors and counts; a gradient gives the sweep's adjoint.
        Without `pairs`, the transitions need not be counted.
        """

    @abstractmethod
    def trace(self, last: Tensor) -> Tensor:
        """Backtrack from the states `last` [B], reading the emissions as messages.

        The state [N] before j is the i that maximises emissions[i] + transitions[i, j].
        """

    def conclude(self, keep: Literal["filtered", "last"], best: bool = False) -> Conclusion:
        log_probs, _, totals = self.sweep(keep, best)
        last = log_probs if keep == "last" else log_probs[self.trellis.upload(self.trellis.lasts)]
        closed = self._close(last)
        closing = closed.amax(1) if best else closed.logsumexp(1)
        last = log_divide(closed, closing[:, None])
        return Conclusion(log_probs, last, (totals + closing).to(last.dtype))

    def log_likelihood(self) -> Tensor:
        return self.conclude("last").totals

    def posteriors(self) -> Posteriors:
        filtered, last, totals = self.conclude("filtered")
        return Posteriors(self.pull_back(filtered, last.exp(), None, pairs=False).steps, totals)

    def counts(self, weights: Tensor | None) -> Counts:
        trellis = self.trellis
        filtered, last, log_likelihood = self.conclude("filtered")
        last = last.exp() if weights is None else last.exp() * weights[:, None]
        steps, pairs = self.pull_back(filtered, last, None)
        del filtered
        first = steps[trellis.upload(trellis.firsts)]
        if trellis.emission_index is not None:
            steps = _sum_by_row(steps, trellis.emission_index, len(trellis.emissions))
        return Counts(
            log_likelihood,
            first if trellis.start.dim() == 2 else first.sum(0),
            pairs.to(first.dtype),
            steps.to(first.dtype),
            last if trellis.end is not None and trellis.end.dim() == 2 else last.sum(0),
        )

    def viterbi(self) -> Paths:
        filtered, last, totals = self.conclude("filtered", best=True)
        messages = self.trellis._replace(emissions=filtered, emission_index=None)
        return Paths(type(self)(messages).trace(last.argmax(1)), totals)

    def backtrack(self) -> Tensor:
        """`trace` from the best last states."""
        trellis = self.trellis
        return self.trace(self._close(trellis.emissions[trellis.upload(trellis.lasts)]).argmax(1))

    def _close(self, last: Tensor) -> Tensor:
        return last if self.trellis.end is None else last + self.trellis.end
