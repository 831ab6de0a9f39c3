"""Launching the Triton kernels on a trellis. Nothing here waits for the device."""

import math
from typing import Any, Literal

import torch
from torch import Tensor

from torch_hmm.ops.cuda import kernels
from torch_hmm.ops.cuda.tiles import MANY_RUNS, MOST_STATES, Step, tiles_for
from torch_hmm.ops.scan import ScanSolver
from torch_hmm.ops.solver import Conclusion, Flow, Keep, Sweep
from torch_hmm.ops.tensor import TensorSolver, moves_into
from torch_hmm.ops.trellis import Trellis

_LONGEST_UNCUT = 1024
# With more runs than this, programs queue for the GPU, and sorting by length saves idle lanes.
_RUNS_WORTH_SORTING = 2**15
_MOVES_AT_ONCE = 2**26
_STEPS_A_PRODUCT = 512  # Few enough for float32 to add them accurately.


class TritonSolver(ScanSolver):
    def longest_uncut(self) -> int:
        return _LONGEST_UNCUT

    def idle_work(self) -> int:
        return 2**20

    def conclude(self, keep: Literal["filtered", "last"], best: bool = False) -> Conclusion:
        if self.cuts or self.trellis.n_states > MOST_STATES:
            return super().conclude(keep, best)
        (log_probs, _, totals), last = _sweep(self.trellis, keep, best, self.trellis.end)
        return Conclusion(log_probs, last, totals.to(last.dtype))

    @staticmethod
    def sweep_runs(trellis: Trellis, keep: Keep, best: bool) -> Sweep:
        if trellis.n_states > MOST_STATES:
            return TensorSolver.sweep_runs(trellis, keep, best)
        return _sweep(trellis, keep, best, None)[0]

    @staticmethod
    def pull_runs(
        trellis: Trellis, filtered: Tensor, last: Tensor, sources: Tensor | None, pairs: bool
    ) -> Flow:
        if trellis.n_states > MOST_STATES:
            return TensorSolver.pull_runs(trellis, filtered, last, sources, pairs)
        filtered = filtered.contiguous()
        if not (pairs and torch.are_deterministic_algorithms_enabled()):
            return _pull_back(trellis, filtered, last, sources, pairs)
        flow = _pull_back(trellis, filtered, last, sources, False)
        _count_pairs_in_order(trellis, filtered, flow)
        return flow

    @staticmethod
    def trace_runs(trellis: Trellis, last: Tensor, first_only: bool) -> Tensor:
        if trellis.n_states > MOST_STATES:
            return TensorSolver.trace_runs(trellis, last, first_only)
        first = last.new_empty(len(last))
        path = first if first_only else last.new_empty(trellis.n_steps)
        _launch(
            kernels.trace,
            trellis,
            "column",
            transposed=trellis.transitions.mT.contiguous(),
            messages=trellis.emissions.contiguous(),
            last=last.contiguous(),
            path=path,
            has_path=int(not first_only),
            first=first,
            SHARED=trellis.shares_transitions,
        )
        return path


def _optional(name: str, tensor: Tensor | None, stand_in: Tensor) -> dict[str, Any]:
    given = stand_in if tensor is None else tensor.contiguous()
    return {name: given, f"has_{name}": int(tensor is not None)}


def _launch(kernel: Any, trellis: Trellis, step: Step, **arguments: Any) -> None:
    """Run a kernel on all the runs. It gets whichever of the common arguments it names."""
    n_runs, like = len(trellis.firsts), trellis.emissions
    tiles = tiles_for(trellis.n_states, like.itemsize, n_runs >= MANY_RUNS, step)
    lengths = trellis.upload(trellis.lengths)
    order = lengths.argsort(descending=True, stable=True) if n_runs > _RUNS_WORTH_SORTING else None
    common = {
        "firsts": trellis.upload(trellis.firsts),
        "lengths": lengths,
        "n_runs": n_runs,
        "direction": trellis.direction,
        "states": trellis.n_states,
        **_optional("order", order, lengths),
        **_optional("transition_index", trellis.transition_index, lengths),
        **_optional("emission_index", trellis.emission_index, lengths),
        **tiles._asdict(),
    }
    arguments |= {name: value for name, value in common.items() if name in kernel.arg_names}
    _run(kernel, (math.ceil(n_runs / tiles.LANES),), like, num_warps=tiles.num_warps, **arguments)


def _run(kernel: Any, grid: tuple[int, ...], like: Tensor, **arguments: Any) -> None:
    with torch.cuda.device_of(like):
        kernel[grid](**arguments, enable_fp_fusion=True)


def _product_form(transitions: Tensor) -> tuple[Tensor, Tensor]:
    """A matrix as weights [K, K] whose columns peak at 1, and the columns' log scales [K]."""
    peaks = transitions.amax(0)
    return (transitions - peaks).exp_().nan_to_num_(0), peaks


def _sweep(trellis: Trellis, keep: Keep, best: bool, end: Tensor | None) -> tuple[Sweep, Tensor]:
    """A sweep whose totals take in `end`, and its last messages [B, K], which do so too."""
    runs, states, new = len(trellis.firsts), trellis.n_states, trellis.emissions.new_empty
    last, totals = new(runs, states), new(runs, dtype=torch.float64)
    kept = last if keep == "last" else new(trellis.n_steps, states)
    log_scales = new(1 if keep == "last" else trellis.n_steps)
    start, transitions = trellis.start.contiguous(), trellis.transitions.contiguous()
    by_products = trellis.shares_transitions and not best
    weights, peaks = _product_form(transitions) if by_products else (None, None)
    _launch(
        kernels.sweep,
        trellis,
        "product" if by_products else "log space",
        transitions=transitions.nan_to_num(math.inf, math.inf, -math.inf) if best else transitions,
        weights=weights,
        peaks=peaks,
        emissions=trellis.emissions.contiguous(),
        start=start,
        n_starts=start.numel() // states,
        end=start if end is None else end.contiguous(),
        n_ends=0 if end is None else end.numel() // states,
        kept=kept,
        has_kept=int(keep != "last"),
        has_emitted=int(keep == "filtered"),
        log_scales=log_scales,
        last=last,
        totals=totals,
        BEST=best,
        SHARED=trellis.shares_transitions,
    )
    return Sweep(kept, log_scales[:0] if keep == "last" else log_scales, totals), last


def _pull_back(
    trellis: Trellis, filtered: Tensor, last: Tensor, sources: Tensor | None, pairs: bool
) -> Flow:
    flow = Flow(torch.empty_like(filtered), trellis.new_pairs())
    transitions, shared = trellis.transitions.contiguous(), trellis.shares_transitions
    weights = _product_form(transitions)[0] if shared else None
    ratios = torch.empty_like(filtered) if pairs and shared else flow.steps
    _launch(
        kernels.pull_back,
        trellis,
        "product" if shared else "log space",
        transitions=transitions,
        weights=weights,
        transposed=None if weights is None else weights.T.contiguous(),
        filtered=filtered,
        last=last.contiguous(),
        **_optional("sources", sources, filtered),
        flow=flow.steps,
        ratios=ratios,
        pairs=flow.pairs,
        has_pairs=int(pairs),
    )
    if pairs and shared:
        steps, states = filtered.shape
        side = 16 if states <= 16 else 32 if states <= 32 else 64
        squares = math.ceil(states / side)
        _run(
            kernels.add_products,
            (math.ceil(steps / _STEPS_A_PRODUCT), squares, squares),
            filtered,
            filtered=filtered,
            ratios=ratios,
            weights=weights,
            pairs=flow.pairs,
            n_steps=steps,
            states=states,
            STEPS=_STEPS_A_PRODUCT,
            DEPTH=32,
            SIDE=side,
        )
    return flow


def _count_pairs_in_order(trellis: Trellis, filtered: Tensor, flow: Flow) -> None:
    """Count the transitions by tensor ops, whose sums repeat exactly where atomic ones do not."""
    entered = filtered.new_ones(len(filtered), 1).index_fill_(0, trellis.upload(trellis.firsts), 0)
    every = torch.arange(len(filtered), device=filtered.device)
    for steps in every.split(max(1, _MOVES_AT_ONCE // trellis.n_states**2)):
        before = filtered[(steps - trellis.direction) % len(filtered)]
        moves = moves_into(trellis, steps, before, flow.steps[steps] * entered[steps])
        trellis.add_pairs(flow.pairs, steps, moves)
