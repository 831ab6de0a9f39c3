"""Exact sweeps and counts: the fast kernels first, then log space for the runs that need it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from latentfit.cpu import run_threads, split_evenly, thread_count
from torch_hmm.ops.cpu import logspace, narrow, scaled
from torch_hmm.ops.cpu.arrays import Arrays, Record, Tallies
from torch_hmm.ops.cpu.bounds import Bounds
from torch_hmm.ops.cpu.simd import REGISTER_BYTES
from torch_hmm.ops.cpu.tallies import ThreadTallies

CYCLES_WORTH_A_THREAD = 1_000_000

ONLY_RUN = np.zeros(1, np.int64)


def _aligned(rows: int, width: int, dtype: np.dtype) -> np.ndarray:
    """NumPy asks for huge pages, which a kernel's own allocation would not."""
    size = rows * width * dtype.itemsize
    memory = np.empty(size + REGISTER_BYTES, np.uint8)
    skip = -memory.__array_interface__["data"][0] % REGISTER_BYTES
    return np.ndarray((rows, width), dtype, memory, skip)


class Passes:
    """The runs of a trellis, longest first, shared among as many threads as they are worth."""

    def __init__(self, arrays: Arrays) -> None:
        self.arrays, emissions, lengths = arrays, arrays.emissions, arrays.lengths
        self.dtype, self.states = emissions.dtype, emissions.shape[1]
        self.registers = -(-self.states * emissions.itemsize // REGISTER_BYTES)
        self.step_cycles = 30 + self.states * self.registers
        self.runs = ONLY_RUN if len(lengths) == 1 else np.argsort(-lengths, kind="stable")
        self._fast = narrow if self.states <= narrow.MOST_STATES else scaled

    def history_bytes(self) -> int:
        """What a thread of `count` holds for its backward pass."""
        rows, width, dtype = self._history_layout(self.runs)
        return rows * width * dtype.itemsize

    def share(self, runs: np.ndarray, work: Callable[[np.ndarray], Any], setup: int = 0) -> None:
        """Call `work` on consecutive parts of some runs. Each call costs `setup` more cycles."""
        if len(runs) == 1:
            work(runs)
        elif len(runs):
            lengths = self.arrays.lengths[runs]
            worth = int(lengths.sum()) * self.step_cycles // (CYCLES_WORTH_A_THREAD + setup)
            if (threads := min(worth, thread_count(), len(runs))) < 2:
                work(runs)
                return
            parts = split_evenly(lengths, threads)
            run_threads(work, [runs[part] for part in parts if part.start < part.stop])

    def record(self, rows: int, every: int = 0, filtered: bool = False, scales: int = 0) -> Record:
        log_probs = np.empty((rows, self.states), self.dtype)
        return Record(log_probs, np.empty(scales, self.dtype), every, filtered)

    def log_likelihoods(self) -> np.ndarray:
        record = self.record(0)
        bounds = self._bound(self.runs, False, record)
        if np.count_nonzero(bounds.safe) < len(self.runs):
            self._sweep_exactly(self._compare_bounds(bounds)[1], False, bounds, record)
        return bounds.totals

    def sweep(self, record: Record, best: bool = False) -> np.ndarray:
        """A message must be right in its smallest entries too, so only safe runs will do."""
        bounds = self._new_bounds() if best else self._bound(self.runs, False, record)
        self._sweep_exactly(self.runs[~bounds.safe[self.runs]], best, bounds, record)
        return bounds.totals

    def remember(self, record: Record) -> tuple[np.ndarray, np.ndarray | None]:
        """`sweep` on the only run, with its history if `narrow.finish` can go on from that."""
        if self._fast is narrow:
            bounds, history = self._new_bounds(), _aligned(*self._history_layout(self.runs))
            narrow.remember(self.arrays, self.runs, bounds, record, history)
            if bounds.safe[0]:
                return bounds.totals, history
        return self.sweep(record), None

    def count(self, weights: np.ndarray, whole: bool) -> tuple[np.ndarray, Tallies]:
        """The log-likelihoods and all the counts, or if not `whole` only the posteriors."""
        arrays, bounds = self.arrays, self._new_bounds()
        tallies = ThreadTallies(arrays, table=whole, pairs=whole)

        def count(runs: np.ndarray, accepted: bool = False) -> None:
            history = _aligned(*self._history_layout(runs))
            self._fast.count(arrays, runs, weights, accepted, bounds, tallies.new(runs), history)

        def count_exactly(runs: np.ndarray) -> None:
            logspace.count(arrays, runs, weights, bounds.totals, tallies.new(runs))

        setup = 2 * tallies.private_size()
        self.share(self.runs, count, setup)
        if np.count_nonzero(bounds.safe) < len(self.runs):
            confirmed, doubtful = self._compare_bounds(bounds)
            self.share(confirmed, lambda runs: count(runs, accepted=True), setup)
            self.share(doubtful, count_exactly, setup)
        return bounds.totals, tallies.total()

    def _history_layout(self, runs: np.ndarray) -> tuple[int, int, np.dtype]:
        longest = int(self.arrays.lengths[runs[0]])
        return self._fast.history_layout(self.arrays.emissions, longest, len(runs))

    def _new_bounds(self) -> Bounds:
        runs = len(self.runs)
        return Bounds(np.empty(runs), np.empty(runs), np.zeros(runs, np.bool_))

    def _bound(self, runs: np.ndarray, from_above: bool, record: Record) -> Bounds:
        arrays, bounds = self.arrays, self._new_bounds()
        self.share(runs, lambda part: self._fast.sweep(arrays, part, from_above, bounds, record))
        return bounds

    def _sweep_exactly(self, runs: np.ndarray, best: bool, bounds: Bounds, record: Record) -> None:
        arrays = self.arrays
        self.share(runs, lambda part: logspace.sweep(arrays, part, best, bounds.totals, record))

    def _compare_bounds(self, lower: Bounds) -> tuple[np.ndarray, np.ndarray]:
        """Split the unsafe runs into those that their upper bound confirms, and the rest."""
        unsafe = self.runs[~lower.safe[self.runs]]
        upper = self._bound(unsafe, True, self.record(0))
        high, low = upper.log_sums[unsafe], lower.log_sums[unsafe]
        agree = abs(high - low) <= 16 * np.finfo(self.dtype).eps + 2 * np.spacing(abs(high))
        return unsafe[agree], unsafe[~agree]
