"""Viterbi's recursion, and backtracking."""

import math

import numpy as np

from latentfit.cpu import kernel
from torch_hmm.ops.cpu.arrays import (
    Arrays,
    add_end,
    copy_scores,
    emission_row,
    matrix_number,
    own_row,
    step_at,
)
from torch_hmm.ops.cpu.matrices import Matrices, band, fetch, new_matrices
from torch_hmm.ops.cpu.simd import (
    filled,
    helper,
    if_below,
    inlined,
    lanes,
    largest,
    load,
    maximum,
    read,
    spread,
    store,
    total,
    work_matrix,
    write,
)


@helper
def _best_scores(
    arrays: Arrays, matrices: Matrices, work: np.ndarray, run: int, pointers: np.ndarray
) -> float:
    """Fill in a run's pointers, leave its last scores in `work[0]`, and return their offset."""
    states, length, lowest = matrices.states, arrays.lengths[run], filled(work, -math.inf)
    offset, sums, tops = 0.0, filled(work, 0), lowest
    for time in range(length):
        step, row = step_at(arrays, run, time), (length - 1 - time) % 2
        source = emission_row(arrays, step)
        if time == 0:
            copy_scores(arrays.start, own_row(arrays.start, run), work, row)
            for j in range(0, states, lanes(work)):
                store(work, row, j, load(work, row, j) + read(arrays.emissions, source, j, lowest))
                sums, tops = sums + load(work, row, j), maximum(tops, load(work, row, j))
            continue
        slot = fetch(arrays, matrices, matrix_number(arrays, step))
        shift, tops = largest(tops), lowest
        shift = shift if shift > -math.inf else work.dtype.type(0)
        offset += matrices.peaks[slot] + shift
        for j in range(0, states, lanes(work)):
            low, high = band(matrices, slot, j)
            best, origins, origin = lowest, filled(work, 0), filled(work, low)
            for i in range(low, high):
                scores = spread(work, 1 - row, i) + load(matrices.values, slot * states + i, j)
                origins = if_below(best, scores, origin, origins)
                best, origin = maximum(scores, best), origin + 1
            emitted = read(arrays.emissions, source, j, lowest)
            best = (best - shift) + emitted
            store(work, row, j, best)
            store(pointers, step, j, origins)
            sums, tops = sums + emitted, maximum(tops, best)
    # A maximum can pass over a NaN, and a sum cannot.
    return math.nan if math.isnan(total(sums)) else offset


@inlined
def _follow(arrays: Arrays, run: int, state: int, pointers: np.ndarray, states: np.ndarray) -> None:
    for time in range(arrays.lengths[run] - 1, 0, -1):
        step = step_at(arrays, run, time)
        states[step] = state
        state = int(pointers[step, np.uintp(state)])
    states[arrays.firsts[run]] = state


@kernel
def viterbi(
    arrays: Arrays,
    runs: np.ndarray,
    pointers: np.ndarray,
    totals: np.ndarray,
    last: np.ndarray,
    states: np.ndarray,
) -> None:
    """Decode some runs. With no `states`, stop at the `last` scores, to which `totals` add."""
    matrices = new_matrices(arrays, arrays.emissions, False, False)
    work = work_matrix(2, matrices.states, arrays.emissions)
    for run in runs:
        totals[run] = _best_scores(arrays, matrices, work, run, pointers)
        if len(states) == 0:
            for j in range(0, matrices.states, lanes(work)):
                write(last, run, j, load(work, 0, j))
            continue
        add_end(arrays, run, work, 0)
        state = 0
        for j in range(matrices.states):
            state = j if work[0, j] > work[0, state] or math.isnan(work[0, j]) else state
        totals[run] += work[0, state]
        _follow(arrays, run, state, pointers, states)


@kernel
def follow(arrays: Arrays, state: int, pointers: np.ndarray, states: np.ndarray) -> None:
    """Backtrack along the pointers of the only run, from its last state."""
    _follow(arrays, 0, state, pointers, states)


@kernel
def trace(arrays: Arrays, runs: np.ndarray, last: np.ndarray, states: np.ndarray) -> None:
    """Backtrack without pointers, reading the emissions as messages."""
    count = arrays.emissions.shape[1]
    for run in runs:
        state = last[run]
        for time in range(arrays.lengths[run] - 1, 0, -1):
            step = step_at(arrays, run, time)
            states[step], later = state, state
            top, before = matrix_number(arrays, step) * count, step - arrays.direction
            state, best = 0, -math.inf
            for i in range(count):
                score = arrays.emissions[before, i] + arrays.transitions[top + i, later]
                if score > best:
                    state, best = i, score
        states[arrays.firsts[run]] = state
