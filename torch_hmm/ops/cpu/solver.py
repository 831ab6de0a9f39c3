"""The Numba back end's passes, between tensors and arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from latentfit.cpu import run_threads, thread_count
from torch_hmm.ops.cpu import decoding, halves, logspace
from torch_hmm.ops.cpu.arrays import Tallies, as_arrays, contiguous
from torch_hmm.ops.cpu.chunks import Overlapping
from torch_hmm.ops.cpu.passes import CYCLES_WORTH_A_THREAD, Passes
from torch_hmm.ops.cpu.simd import REGISTER_BYTES
from torch_hmm.ops.cpu.tallies import ThreadTallies
from torch_hmm.ops.results import Counts, Paths, Posteriors
from torch_hmm.ops.solver import Flow, Keep, Solver, Sweep
from torch_hmm.ops.trellis import Trellis

_MOST_HISTORY_BYTES = 2**27  # A thread's forward messages; longer runs are cut.
_CHUNK_STEPS = 256

_NO_WEIGHTS = np.empty(0)


class CpuSolver(Solver):
    def __init__(self, trellis: Trellis) -> None:
        self.trellis, self.arrays = trellis, as_arrays(trellis)
        self.passes = Passes(self.arrays)

    def log_likelihood(self) -> Tensor:
        return self._tensor(
            halves.log_likelihood(self.trellis)
            if self._is_long()
            else self.passes.log_likelihoods()
        )

    def sweep(self, keep: Keep, best: bool = False) -> Sweep:
        passes, steps = Passes(self.arrays._replace(end=self.arrays.end[:0])), self.trellis.n_steps
        if keep == "last":
            record = passes.record(len(passes.runs), filtered=True)
        else:
            record = passes.record(steps, 1, keep == "filtered", scales=steps)
        totals = passes.sweep(record, best)
        return Sweep(*map(torch.from_numpy, (record.log_probs, record.log_scales, totals)))

    def pull_back(
        self, filtered: Tensor, last: Tensor, sources: Tensor | None, pairs: bool = True
    ) -> Flow:
        arrays, tallies = self.arrays, ThreadTallies(self.arrays, table=False, pairs=True)
        given = (
            contiguous(filtered),
            contiguous(last),
            contiguous(last[:0] if sources is None else sources),
        )
        self._share(lambda runs: logspace.pull_back(arrays, runs, *given, tallies.new(runs)))
        sums = tallies.total()
        moves = torch.from_numpy(sums.pairs).view(self.trellis.transitions.shape)
        return Flow(torch.from_numpy(sums.posteriors), moves)

    def trace(self, last: Tensor) -> Tensor:
        states, ends = np.empty(self.trellis.n_steps, np.int64), contiguous(last)
        self._share(lambda runs: decoding.trace(self.arrays, runs, ends, states))
        return torch.from_numpy(states)

    def posteriors(self) -> Posteriors:
        totals, sums = self._count(_NO_WEIGHTS, whole=False)
        return Posteriors(torch.from_numpy(sums.posteriors), self._tensor(totals))

    def counts(self, weights: Tensor | None) -> Counts:
        trellis = self.trellis
        totals, sums = self._count(
            _NO_WEIGHTS if weights is None else contiguous(weights.double()), True
        )
        end = sums.end[0] if trellis.end is None else sums.end.reshape(trellis.end.shape)
        return Counts(
            self._tensor(totals),
            self._tensor(sums.start.reshape(trellis.start.shape)),
            self._tensor(sums.pairs.reshape(trellis.transitions.shape)),
            self._tensor(sums.posteriors if trellis.emission_index is None else sums.table),
            self._tensor(end),
        )

    def viterbi(self) -> Paths:
        arrays, passes, steps = self.arrays, self.passes, self.trellis.n_steps
        width = passes.registers * REGISTER_BYTES // passes.dtype.itemsize
        pointers = np.empty((steps, width), np.uint8 if passes.states <= 256 else np.int32)
        states = np.empty(steps, np.int64)
        if self._is_long():
            totals = halves.viterbi(self.trellis, pointers, states)
        else:
            totals, none = np.empty(len(passes.runs)), arrays.emissions[:0]
            self._share(lambda runs: decoding.viterbi(arrays, runs, pointers, totals, none, states))
        return Paths(torch.from_numpy(states), self._tensor(totals))

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(values, self.passes.dtype))

    def _share(self, work: Callable[[np.ndarray], Any]) -> None:
        self.passes.share(self.passes.runs, work)

    def _is_long(self) -> bool:
        """Whether this is one run, and worth two threads."""
        steps, passes = self.trellis.n_steps, self.passes
        long = steps * passes.step_cycles > 3 * CYCLES_WORTH_A_THREAD
        return long and len(passes.runs) == 1 < steps and thread_count() > 1

    def _count(self, weights: np.ndarray, whole: bool) -> tuple[np.ndarray, Tallies]:
        if self.passes.history_bytes() > _MOST_HISTORY_BYTES:
            return self._count_in_chunks(weights, whole)
        if self._is_long():
            return halves.count(self.trellis, weights, whole)
        return self.passes.count(weights, whole)

    def _count_in_chunks(self, weights: np.ndarray, whole: bool) -> tuple[np.ndarray, Tallies]:
        def sweep(passes: Passes) -> tuple[np.ndarray, Tensor]:
            record = passes.record(self.trellis.n_steps // _CHUNK_STEPS + 1, _CHUNK_STEPS)
            return passes.sweep(record), torch.from_numpy(record.log_probs)

        both = (self.passes, Passes(as_arrays(self.trellis.reversed())))
        (totals, ahead), (_, behind) = run_threads(sweep, both)
        chunks = Overlapping(self.trellis, _CHUNK_STEPS)
        weights = weights[chunks.owners] if len(weights) else weights
        _, sums = Passes(as_arrays(chunks.between(ahead, behind))).count(weights, whole)
        start, end = sums.start[chunks.leading], sums.end[chunks.trailing]
        return totals, sums._replace(
            start=start if len(self.arrays.start) > 1 else start.sum(0, keepdims=True),
            end=end if len(self.arrays.end) > 1 else end.sum(0, keepdims=True),
        )
