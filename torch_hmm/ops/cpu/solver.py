"""Choosing the kernels for a trellis, and sharing its runs among threads."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from latentfit.cpu import run_threads, split_evenly, thread_count
from torch_hmm.ops.cpu import decoding, logspace, scaled
from torch_hmm.ops.cpu.arrays import Arrays, Record, Tallies
from torch_hmm.ops.cpu.products import TILE
from torch_hmm.ops.cpu.simd import REGISTER_BYTES
from torch_hmm.ops.cpu.splits import Overlapping, halves, join
from torch_hmm.ops.cpu.tallies import ThreadTallies
from torch_hmm.ops.results import Counts, Paths, Posteriors
from torch_hmm.ops.solver import Flow, Keep, Solver, Sweep
from torch_hmm.ops.trellis import Trellis

_CYCLES_WORTH_A_THREAD = 1_000_000
_MOST_HISTORY_BYTES = 2**26  # A thread's forward messages; longer runs are cut.
_CHUNK_STEPS = 256

_NO_INDEX = np.empty(0, np.int64)
_NO_WEIGHTS = np.empty(0)
_ONLY_RUN = np.zeros(1, np.int64)


def _numpy(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy())


def _as_arrays(trellis: Trellis) -> Arrays:
    emissions = _numpy(trellis.emissions)
    rows = (-1, emissions.shape[1])
    return Arrays(
        _numpy(trellis.start).reshape(rows),
        _numpy(trellis.transitions).reshape(rows),
        emissions,
        emissions[:0] if trellis.end is None else _numpy(trellis.end).reshape(rows),
        _NO_INDEX if trellis.emission_index is None else _numpy(trellis.emission_index),
        _NO_INDEX if trellis.transition_index is None else _numpy(trellis.transition_index),
        trellis.firsts,
        trellis.lengths,
        trellis.direction,
    )


def _at_once(function: Callable[[Any], Any], pieces: Sequence[Any]) -> list[Any]:
    if thread_count() == 1:
        return [function(piece) for piece in pieces]
    return run_threads(function, pieces)


class CpuSolver(Solver):
    def __init__(self, trellis: Trellis) -> None:
        super().__init__(trellis)
        self.arrays = _as_arrays(trellis)
        emissions, lengths = self.arrays.emissions, trellis.lengths
        self.dtype, self.states = emissions.dtype, emissions.shape[1]
        self.registers = -(-self.states * emissions.itemsize // REGISTER_BYTES)
        self.step_cycles = 30 + self.states * self.registers
        self.runs = _ONLY_RUN if len(lengths) == 1 else np.argsort(-lengths, kind="stable")

    def log_likelihood(self) -> Tensor:
        if self._is_one_long_run():
            both = [CpuSolver(half) for half in halves(self.trellis)]
            left, right = _at_once(lambda half: half.sweep("last"), both)
            seam = join(self.trellis, left.log_probs[0], right.log_probs[0])
            return (left.totals + right.totals + seam.logsumexp((0, 1))).to(seam.dtype)
        arrays, bounds, record = self.arrays, self._new_bounds(), self._record(0, 0, False)
        self._share(self.runs, lambda runs: scaled.sweep(arrays, runs, False, bounds, record))
        totals = bounds.totals
        if np.count_nonzero(bounds.safe) < len(totals):
            _, doubtful = self._compare_bounds(bounds)
            self._share(doubtful, lambda runs: logspace.sweep(arrays, runs, False, totals, record))
        return self._tensor(totals)

    def sweep(self, keep: Keep, best: bool = False) -> Sweep:
        if keep == "last":
            record = self._record(len(self.runs), 0, True)
        else:
            record = self._record(self.trellis.n_steps, 1, keep == "filtered")
            record = record._replace(log_scales=np.empty(self.trellis.n_steps, self.dtype))
        totals = self._sweep_into(record, best, closed=False)
        return Sweep(*map(torch.from_numpy, (record.log_probs, record.log_scales, totals)))

    def pull_back(
        self, filtered: Tensor, last: Tensor, sources: Tensor | None, pairs: bool = True
    ) -> Flow:
        arrays, tallies = self.arrays, ThreadTallies(self.arrays, table=False, pairs=True)
        given = _numpy(filtered), _numpy(last), _numpy(last[:0] if sources is None else sources)
        self._share(
            self.runs, lambda runs: logspace.pull_back(arrays, runs, *given, tallies.new(runs))
        )
        sums = tallies.total()
        moves = torch.from_numpy(sums.pairs).view(self.trellis.transitions.shape)
        return Flow(torch.from_numpy(sums.posteriors), moves)

    def trace(self, last: Tensor) -> Tensor:
        states, ends = np.empty(self.trellis.n_steps, np.int64), _numpy(last)
        self._share(self.runs, lambda runs: decoding.trace(self.arrays, runs, ends, states))
        return torch.from_numpy(states)

    def posteriors(self) -> Posteriors:
        totals, sums = self._count(_NO_WEIGHTS, whole=False)
        return Posteriors(torch.from_numpy(sums.posteriors), self._tensor(totals))

    def counts(self, weights: Tensor | None) -> Counts:
        trellis = self.trellis
        totals, sums = self._count(
            _NO_WEIGHTS if weights is None else _numpy(weights.double()), True
        )
        table = sums.posteriors if trellis.emission_index is None else sums.table
        return Counts(
            self._tensor(totals),
            self._tensor(sums.start.reshape(trellis.start.shape)),
            self._tensor(sums.pairs.reshape(trellis.transitions.shape)),
            self._tensor(table),
            self._tensor(
                sums.end[0] if trellis.end is None else sums.end.reshape(trellis.end.shape)
            ),
        )

    def viterbi(self) -> Paths:
        arrays, steps = self.arrays, self.trellis.n_steps
        width = self.registers * REGISTER_BYTES // self.dtype.itemsize
        pointers = np.empty((steps, width), np.uint8 if self.states <= 256 else np.int32)
        states = np.empty(steps, np.int64)
        if self._is_one_long_run():
            totals = self._viterbi_by_halves(pointers, states)
        else:
            totals, no_scores = np.empty(len(self.runs)), arrays.emissions[:0]
            self._share(
                self.runs,
                lambda runs: decoding.viterbi(arrays, runs, pointers, totals, no_scores, states),
            )
        return Paths(torch.from_numpy(states), self._tensor(totals))

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(values, self.dtype))

    def _share(self, runs: np.ndarray, work: Callable[[np.ndarray], Any]) -> None:
        """Call `work` on consecutive parts of some runs, on as many threads as it is worth."""
        if len(runs) == 1:
            work(runs)
        elif len(runs):
            lengths = self.arrays.lengths[runs]
            worth = int(lengths.sum()) * self.step_cycles // _CYCLES_WORTH_A_THREAD
            parts = split_evenly(lengths, max(1, min(worth, thread_count(), len(runs))))
            run_threads(work, [runs[part] for part in parts if part.start < part.stop])

    def _record(self, rows: int, every: int, filtered: bool) -> Record:
        log_probs = np.empty((rows, self.states), self.dtype)
        return Record(log_probs, np.empty(0, self.dtype), every, filtered)

    def _new_bounds(self) -> scaled.Bounds:
        runs = len(self.runs)
        return scaled.Bounds(np.empty(runs), np.empty(runs), np.zeros(runs, np.bool_))

    def _is_one_long_run(self) -> bool:
        steps = self.trellis.n_steps
        return len(self.runs) == 1 < steps and steps * self.step_cycles > 2 * _CYCLES_WORTH_A_THREAD

    def _sweep_into(self, record: Record, best: bool, closed: bool) -> np.ndarray:
        """A message must be right in its smallest entries too, so only safe runs will do."""
        arrays = self.arrays if closed else self.arrays._replace(end=self.arrays.end[:0])
        bounds = self._new_bounds()
        if not best:
            self._share(self.runs, lambda runs: scaled.sweep(arrays, runs, False, bounds, record))
        unsafe = self.runs[~bounds.safe[self.runs]]
        self._share(unsafe, lambda runs: logspace.sweep(arrays, runs, best, bounds.totals, record))
        return bounds.totals

    def _compare_bounds(self, lower: scaled.Bounds) -> tuple[np.ndarray, np.ndarray]:
        """Split the unsafe runs into those that their upper bound confirms, and the rest."""
        arrays, upper, record = self.arrays, self._new_bounds(), self._record(0, 0, False)
        unsafe = self.runs[~lower.safe[self.runs]]
        self._share(unsafe, lambda runs: scaled.sweep(arrays, runs, True, upper, record))
        high, low = upper.log_sums[unsafe], lower.log_sums[unsafe]
        agree = abs(high - low) <= 16 * np.finfo(self.dtype).eps + 2 * np.spacing(abs(high))
        return unsafe[agree], unsafe[~agree]

    def _count(self, weights: np.ndarray, whole: bool) -> tuple[np.ndarray, Tallies]:
        """The log-likelihoods and all the counts, or if not `whole` only the posteriors."""
        rows = 2 * int(self.arrays.lengths[self.runs[0]]) * min(len(self.runs), TILE)
        too_long = rows * self.registers * REGISTER_BYTES > _MOST_HISTORY_BYTES
        if not (too_long or self._is_one_long_run()):
            return self._count_runs(weights, whole)

        def sweep(solver: CpuSolver) -> tuple[np.ndarray, Tensor]:
            record = self._record(self.trellis.n_steps // _CHUNK_STEPS + 1, _CHUNK_STEPS, False)
            return solver._sweep_into(record, False, closed=True), torch.from_numpy(
                record.log_probs
            )

        (totals, ahead), (_, behind) = _at_once(sweep, (self, CpuSolver(self.trellis.reversed())))
        chunks = Overlapping(self.trellis, _CHUNK_STEPS)
        weights = weights[chunks.owners] if len(weights) else weights
        _, sums = CpuSolver(chunks.between(ahead, behind))._count_runs(weights, whole)
        start, end = sums.start[chunks.leading], sums.end[chunks.trailing]
        return totals, sums._replace(
            start=start if len(self.arrays.start) > 1 else start.sum(0, keepdims=True),
            end=end if len(self.arrays.end) > 1 else end.sum(0, keepdims=True),
        )

    def _count_runs(self, weights: np.ndarray, whole: bool) -> tuple[np.ndarray, Tallies]:
        arrays, bounds = self.arrays, self._new_bounds()
        tallies = ThreadTallies(arrays, table=whole, pairs=whole)

        def count(accepted: bool) -> Callable[[np.ndarray], None]:
            return lambda runs: scaled.count(
                arrays, runs, weights, accepted, bounds, tallies.new(runs)
            )

        def count_exactly(runs: np.ndarray) -> None:
            logspace.count(arrays, runs, weights, bounds.totals, tallies.new(runs))

        self._share(self.runs, count(False))
        if np.count_nonzero(bounds.safe) < len(self.runs):
            confirmed, doubtful = self._compare_bounds(bounds)
            self._share(confirmed, count(True))
            self._share(doubtful, count_exactly)
        return bounds.totals, tallies.total()

    def _viterbi_by_halves(self, pointers: np.ndarray, states: np.ndarray) -> np.ndarray:
        def advance(half: Arrays) -> tuple[np.ndarray, Tensor]:
            offset, last = np.empty(1), np.empty((1, self.states), self.dtype)
            decoding.viterbi(half, _ONLY_RUN, pointers, offset, last, _NO_INDEX)
            return offset, torch.from_numpy(last[0])

        both = [_as_arrays(half) for half in halves(self.trellis)]
        (left_offset, left), (right_offset, right) = _at_once(advance, both)
        seam = join(self.trellis, left, right).numpy()
        ends = zip(both, divmod(int(seam.argmax()), self.states), strict=True)
        _at_once(lambda pair: decoding.follow(*pair, pointers, states), list(ends))
        return left_offset + right_offset + seam.max()
