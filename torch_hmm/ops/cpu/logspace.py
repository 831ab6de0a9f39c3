"""The sweep and the pull-back on log weights: slower than the scaled path, but always exact."""

import math
from typing import Any

import numpy as np

from latentfit.cpu import kernel
from torch_hmm.ops.cpu.arrays import (
    Arrays,
    Record,
    Tallies,
    add_end,
    copy_scores,
    emission_row,
    matrix_number,
    own_row,
    peak,
    record_row,
    step_at,
    tally_step,
)
from torch_hmm.ops.cpu.elementary import exp, log
from torch_hmm.ops.cpu.matrices import Matrices, band, fetch, new_matrices
from torch_hmm.ops.cpu.simd import (
    add_to,
    filled,
    helper,
    if_below,
    inlined,
    lanes,
    load,
    maximum,
    read,
    spread,
    store,
    total,
    work_matrix,
    write,
)

# The rows of the work matrix. A pull-back keeps the terms of a sum in K more.
_MESSAGE, _PREDICTED, _ARRIVED, _LEAVING, _TERMS = range(5)


@inlined
def _peaks(messages: np.ndarray, row: int, matrices: Matrices, slot: int, column: int) -> Any:
    """max over i of messages[row, i] + transitions[i, column:]."""
    low, high = band(matrices, slot, column)
    top, peaks = slot * matrices.states, filled(messages, -math.inf)
    for i in range(low, high):
        peaks = maximum(spread(messages, row, i) + load(matrices.values, top + i, column), peaks)
    return peaks


@inlined
def _sum_terms(
    messages: np.ndarray, row: int, matrices: Matrices, slot: int, column: int, work: np.ndarray
) -> tuple[Any, Any]:
    """The same with a sum of exponentials, as (log scale, sum). Leaves the terms in `work`."""
    peaks = _peaks(messages, row, matrices, slot, column)
    peaks = if_below(peaks * -1, math.inf, peaks, 0)
    low, high = band(matrices, slot, column)
    top, sums = slot * matrices.states, filled(work, 0)
    for i in range(low, high):
        term = exp(spread(messages, row, i) + load(matrices.values, top + i, column) - peaks)
        store(work, _TERMS + i, 0, term)
        sums = sums + term
    return peaks, sums


@inlined
def _normalize(work: np.ndarray, row: int, states: int, best: bool) -> float:
    """Subtract a row's log-sum, or its maximum, and return that."""
    top, sums = peak(work, row, states), filled(work, 0)
    for j in range(0, states, lanes(work)):
        sums = sums + exp(load(work, row, j) - top)
    if total(sums) == 0:
        return -math.inf
    rest = 0.0 if best and total(sums) > 0 else math.log(total(sums))
    for j in range(0, states, lanes(work)):
        store(work, row, j, load(work, row, j) - top - rest)
    return top + rest


@helper
def _sweep_run(
    arrays: Arrays,
    matrices: Matrices,
    work: np.ndarray,
    run: int,
    best: bool,
    record: Record,
    origin: int,
) -> float:
    """The run's log-likelihood. `origin` is subtracted from the rows of the record."""
    states, log_likelihood = matrices.states, 0.0
    copy_scores(arrays.start, own_row(arrays.start, run), work, _PREDICTED)
    for time in range(arrays.lengths[run]):
        step, shift = step_at(arrays, run, time), 0.0
        if time:
            slot = fetch(arrays, matrices, matrix_number(arrays, step))
            shift = matrices.peaks[slot]
            for j in range(0, states, lanes(work)):
                if best:
                    store(work, _PREDICTED, j, _peaks(work, _MESSAGE, matrices, slot, j))
                else:
                    peaks, sums = _sum_terms(work, _MESSAGE, matrices, slot, j, work)
                    store(work, _PREDICTED, j, peaks + log(sums))

        source = emission_row(arrays, step)
        top = peak(arrays.emissions, source, states)
        for j in range(0, states, lanes(work)):
            emitted = read(arrays.emissions, source, j, filled(work, -math.inf)) - top
            store(work, _MESSAGE, j, load(work, _PREDICTED, j) + emitted)
        log_scale = shift + top + _normalize(work, _MESSAGE, states, best)
        log_likelihood += log_scale

        target = record_row(arrays, record, run, time) if len(record.log_probs) else -1
        if target >= 0:
            for j in range(0, states, lanes(work)):
                predicted = load(work, _PREDICTED, j) + shift
                message = load(work, _MESSAGE, j) if record.filtered else predicted
                write(record.log_probs, target - origin, j, message)
        if len(record.log_scales):
            record.log_scales[step] = log_scale

    add_end(arrays, run, work, _MESSAGE)
    closing = _normalize(work, _MESSAGE, states, best)
    return log_likelihood + closing if len(arrays.end) else log_likelihood


@helper
def _pull_run(
    arrays: Arrays,
    matrices: Matrices,
    work: np.ndarray,
    run: int,
    filtered: np.ndarray,
    origin: int,
    sources: np.ndarray,
    tallies: Tallies,
) -> None:
    """Pull back the weights in `work[_ARRIVED]`. Step n's message is `filtered[n - origin]`."""
    states, nothing = matrices.states, filled(work, 0)
    for time in range(arrays.lengths[run] - 1, -1, -1):
        step = step_at(arrays, run, time)
        for j in range(0, states, lanes(work)):
            added = read(sources, step, j, nothing) if len(sources) else nothing
            store(work, _ARRIVED, j, load(work, _ARRIVED, j) + added)
            store(work, _LEAVING, j, nothing)
        tally_step(arrays, tallies, run, time, work, _ARRIVED)
        if time == 0:
            break

        number = matrix_number(arrays, step)
        slot, before = fetch(arrays, matrices, number), step - arrays.direction - origin
        for j in range(0, states, lanes(work)):
            _, sums = _sum_terms(filtered, before, matrices, slot, j, work)
            shares = load(work, _ARRIVED, j) / maximum(sums, 1)  # A sum is 0, or at least 1.
            low, high = band(matrices, slot, j)
            for i in range(low, high):
                moves = load(work, _TERMS + i, 0) * shares
                work[_LEAVING, i] += total(moves)
                if len(tallies.pairs):
                    add_to(tallies.pairs, number * states + i, j, moves)
        for j in range(0, states, lanes(work)):
            store(work, _ARRIVED, j, load(work, _LEAVING, j))


@kernel
def sweep(arrays: Arrays, runs: np.ndarray, best: bool, totals: np.ndarray, record: Record) -> None:
    """Find the log-likelihoods of some runs, and record their messages."""
    matrices = new_matrices(arrays, arrays.emissions, False, False)
    work = work_matrix(_TERMS + matrices.states, matrices.states, arrays.emissions)
    for run in runs:
        totals[run] = _sweep_run(arrays, matrices, work, run, best, record, 0)


@kernel
def pull_back(
    arrays: Arrays,
    runs: np.ndarray,
    filtered: np.ndarray,
    last: np.ndarray,
    sources: np.ndarray,
    tallies: Tallies,
) -> None:
    matrices = new_matrices(arrays, arrays.emissions, False, False)
    work = work_matrix(_TERMS + matrices.states, matrices.states, filtered)
    for run in runs:
        for j in range(0, matrices.states, lanes(work)):
            store(work, _ARRIVED, j, read(last, run, j, filled(work, 0)))
        _pull_run(arrays, matrices, work, run, filtered, 0, sources, tallies)


@kernel
def count(
    arrays: Arrays, runs: np.ndarray, weights: np.ndarray, totals: np.ndarray, tallies: Tallies
) -> None:
    """Forward-backward on some runs in the forward direction, given longest first."""
    like, matrices = arrays.emissions, new_matrices(arrays, arrays.emissions, False, False)
    work = work_matrix(_TERMS + matrices.states, matrices.states, like)
    filtered = work_matrix(arrays.lengths[runs[0]], matrices.states, like)
    record = Record(filtered, np.empty(0, like.dtype), 1, True)
    for run in runs:
        origin = arrays.firsts[run]
        totals[run] = _sweep_run(arrays, matrices, work, run, False, record, origin)
        weight = weights[run] if len(weights) else 1.0
        for j in range(0, matrices.states, lanes(work)):
            store(work, _ARRIVED, j, exp(load(work, _MESSAGE, j)) * weight)
        _pull_run(arrays, matrices, work, run, filtered, origin, like[:0], tallies)
