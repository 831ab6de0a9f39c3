"""The passes in batched tensor operations: for any device, and the oracle for the kernels."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from torch_hmm.ops.logmath import advance, log_divide, normalize
from torch_hmm.ops.scan import ScanSolver
from torch_hmm.ops.solver import Flow, Keep, Sweep
from torch_hmm.ops.trellis import Trellis

# If no transition is more than this many nats below the largest, none of the sums of a float64
# matrix product is small enough to be changed by a term that underflowed.
_SAFE_SPREAD = 600.0
_MANY_STATES = 32


class Lockstep:
    """Runs that advance together, longest first, so that those still going come first."""

    def __init__(self, trellis: Trellis, runs: np.ndarray) -> None:
        self.runs = trellis.upload(runs)
        self.firsts = trellis.upload(trellis.firsts[runs])
        self.direction = trellis.direction
        lengths = trellis.lengths[runs]
        self.going: list[int] = np.searchsorted(-lengths, -np.arange(lengths[0])).tolist()

    def steps(self, time: int) -> Tensor:
        return self.firsts[: self.going[time]] + self.direction * time


def _locksteps(trellis: Trellis, by_products: bool = False) -> Iterator[Lockstep]:
    """All the runs, in groups whose temporary tensors stay small."""
    elements = 2**21 if trellis.emissions.is_cpu else 2**27
    size = max(1, elements // trellis.n_states ** (1 if by_products else 2))
    order = np.argsort(-trellis.lengths, kind="stable")
    for first in range(0, len(order), size):
        yield Lockstep(trellis, order[first : first + size])


def _product_form(trellis: Trellis) -> tuple[Tensor, Tensor] | None:
    """The transitions as (float64 weights, log scale), if products with them are exact."""
    scores = trellis.transitions
    # Asking makes the host wait for a GPU, which only pays with many states.
    if not trellis.shares_transitions or not (scores.is_cpu or trellis.n_states >= _MANY_STATES):
        return None
    low, high = scores.double().aminmax()
    return ((scores.double() - high).exp(), high) if high - low < _SAFE_SPREAD else None


def moves_into(trellis: Trellis, steps: Tensor, before: Tensor, arrived: Tensor) -> Tensor:
    """How the weights [n, K] at some steps came, [n, K, K], given the log messages `before`."""
    return normalize(before[..., None] + trellis.transitions_at(steps), 1) * arrived[:, None, :]


class TensorSolver(ScanSolver):
    def longest_uncut(self) -> int:
        return 64

    def idle_work(self) -> int:
        return 2**15 if self.trellis.emissions.is_cpu else 2**24

    @staticmethod
    def sweep_runs(trellis: Trellis, keep: Keep, best: bool) -> Sweep:
        runs, states, new = len(trellis.firsts), trellis.n_states, trellis.emissions.new_empty
        kept = new(runs if keep == "last" else trellis.n_steps, states)
        log_scales = new(0 if keep == "last" else trellis.n_steps)
        totals = new(runs, dtype=torch.float64)
        products = None if best else _product_form(trellis)

        def predict(filtered: Tensor, steps: Tensor) -> Tensor:
            if products is not None:
                weights, log_scale = products
                return ((filtered.double().exp() @ weights).log() + log_scale).to(filtered.dtype)
            matrices = trellis.transitions_at(steps)
            return (filtered[..., None] + matrices).amax(1) if best else advance(filtered, matrices)

        for group in _locksteps(trellis, products is not None):
            latest = trellis.start.expand(runs, states)[group.runs]
            total = totals.new_zeros(len(latest))
            for time, going in enumerate(group.going):
                steps = group.steps(time)
                predicted = predict(latest[:going], steps) if time else latest.clone()
                scores = predicted + trellis.emissions_at(steps)
                log_scale = scores.amax(1) if best else scores.logsumexp(1)
                latest[:going] = log_divide(scores, log_scale[:, None])
                total[:going] += log_scale
                if keep != "last":
                    kept[steps] = predicted if keep == "predicted" else latest[:going]
                    log_scales[steps] = log_scale
            totals[group.runs] = total
            if keep == "last":
                kept[group.runs] = latest
        return Sweep(kept, log_scales, totals)

    @staticmethod
    def pull_runs(
        trellis: Trellis, filtered: Tensor, last: Tensor, sources: Tensor | None, pairs: bool
    ) -> Flow:
        flow = Flow(torch.empty_like(filtered), trellis.new_pairs())
        products = _product_form(trellis)

        def pull(arrived: Tensor, steps: Tensor) -> Tensor:
            before = filtered[steps - trellis.direction]
            if products is not None:
                weights, probs = products[0], before.double().exp()
                ratios = arrived / (probs @ weights).clamp(min=1e-290)
                if pairs:
                    flow.pairs.addcmul_(probs.mT @ ratios, weights)
                return probs * (ratios @ weights.mT)
            moves = moves_into(trellis, steps, before, arrived)
            if pairs:
                trellis.add_pairs(flow.pairs, steps, moves)
            return moves.sum(2)

        for group in _locksteps(trellis, products is not None):
            carried = last[group.runs]
            for time in reversed(range(len(group.going))):
                steps, arrived = group.steps(time), carried[: group.going[time]]
                if sources is not None:
                    arrived += sources[steps]
                flow.steps[steps] = arrived
                if time:
                    arrived.copy_(pull(arrived, steps))
        return flow

    @staticmethod
    def trace_runs(trellis: Trellis, last: Tensor, first_only: bool) -> Tensor:
        states = last.new_empty(len(last) if first_only else trellis.n_steps)
        for group in _locksteps(trellis, trellis.shares_transitions):
            carried = last[group.runs]
            for time in reversed(range(len(group.going))):
                steps, current = group.steps(time), carried[: group.going[time]]
                if not first_only:
                    states[steps] = current
                if time:
                    matrices = trellis.transitions_at(steps).expand(len(steps), -1, -1)
                    entering = matrices[torch.arange(len(steps), device=last.device), :, current]
                    scores = trellis.emissions_at(steps - trellis.direction) + entering
                    current.copy_(scores.argmax(1))
            if first_only:
                states[group.runs] = carried
        return states
