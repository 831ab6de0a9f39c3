"""The fast path for a few states: one run at a time, its probabilities in one float64 register.

Nothing but the product lies between one step and the next: α is rescaled only when it drifts out of
a wide range. Posteriors are carried backwards by P(previous state | state, past), which needs
neither the emissions nor the scales.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from latentfit.cpu import kernel
from torch_hmm.ops.cpu.arrays import (
    Arrays,
    Record,
    Tallies,
    emission_row,
    matrix_number,
    no_record,
    own_row,
    record_row,
    shares_transitions,
    step_at,
    tally_step,
)
from torch_hmm.ops.cpu.bounds import Bounds, is_safe, negligible
from torch_hmm.ops.cpu.elementary import exp, log
from torch_hmm.ops.cpu.matrices import Matrices, fetch, new_matrices
from torch_hmm.ops.cpu.simd import (
    REGISTER_BYTES,
    add_to,
    allocating,
    any_below,
    element,
    filled,
    first_lanes,
    helper,
    if_below,
    inlined,
    largest,
    load,
    maximum,
    minimum,
    multiply_add,
    read,
    smallest,
    spread,
    store,
    total,
    work_matrix,
    write,
)

MOST_STATES = REGISTER_BYTES // 8

# The range of the largest α, and the sum that rescaling restores.
_LEAST, _MOST, _FRESH_SUM = 1e-40, 1e3, 1e-15


class Work(NamedTuple):
    matrices: Matrices
    table: np.ndarray  # The emission table's likelihoods, if it pays to make them beforehand.
    table_peaks: np.ndarray
    rows: np.ndarray  # [1 + K, lanes]: a spare row, and the counts of the present matrix.


@inlined
def _exponentiate(scores: Any) -> tuple[Any, float]:
    """A register of log scores as weights that peak at 1, and their log scale."""
    top = largest(scores)
    top = top if top > -math.inf else 0.0
    return exp(scores - top), top


@allocating
def _new_work(arrays: Arrays, runs: np.ndarray) -> Work:
    scores, steps = arrays.emissions, 0
    for run in runs:
        steps += arrays.lengths[run]
    peaks = np.empty(len(scores) if len(arrays.emission_index) and 2 * len(scores) < steps else 0)
    table = work_matrix(len(peaks), scores.shape[1], peaks)
    for row in range(len(peaks)):
        likelihoods, peaks[row] = _exponentiate(read(scores, row, 0, filled(table, -math.inf)))
        store(table, row, 0, likelihoods)
    rows = work_matrix(1 + scores.shape[1], scores.shape[1], peaks)
    return Work(new_matrices(arrays, peaks, False, True), table, peaks, rows)


@inlined
def _product(values: Any, matrix: np.ndarray, top: int, states: int) -> Any:
    """A register times the matrix that begins at row `top`."""
    even, odd = load(matrix, top, 0) * element(values, 0), filled(matrix, -0.0)
    for i in range(1, MOST_STATES, 2):
        if i >= states:
            break
        odd = multiply_add(load(matrix, top + i, 0), element(values, i), odd)
        if i + 1 < min(states, MOST_STATES):
            even = multiply_add(load(matrix, top + i + 1, 0), element(values, i + 1), even)
    return even + odd


@helper
def _forward(
    arrays: Arrays,
    work: Work,
    run: int,
    floor: float,
    bounds: Bounds,
    record: Record,
    history: np.ndarray,
) -> None:
    """Bound a run's log-likelihood, and fill any `history` with each step's α."""
    matrices, states, length = work.matrices, arrays.emissions.shape[1], arrays.lengths[run]
    lowest, limit = filled(history, -math.inf), negligible(history)
    limits = first_lanes(filled(history, limit), states, 0)
    entering = read(arrays.start, own_row(arrays.start, run), 0, lowest)
    predicted, shift = _exponentiate(entering)
    alpha = least = filled(history, 1)
    subtracted, log_sum, least_sum, top = 0.0, 0.0, 1.0, 0
    step, closing = arrays.firsts[run], length - 1 if len(arrays.end) else -1
    for time in range(length):
        if time:
            if time == 1 or not shares_transitions(arrays):
                slot = fetch(arrays, matrices, matrix_number(arrays, step))
                shift, top = matrices.peaks[slot], slot * states
            predicted = _product(alpha, matrices.values, top, states)
            least = minimum(least, predicted)

        source = emission_row(arrays, step)
        if len(work.table) and time != closing:
            likelihoods, peak = load(work.table, source, 0), work.table_peaks[source]
        else:
            emitted = read(arrays.emissions, source, 0, lowest)
            if time == closing:
                emitted = emitted + read(arrays.end, own_row(arrays.end, run), 0, lowest)
            likelihoods, peak = _exponentiate(emitted)
        before, alpha = alpha, predicted * likelihoods
        subtracted += shift + peak

        target = record_row(arrays, record, run, time) if len(record.log_probs) else -1
        if target >= 0:
            sum_before = total(before) if time else 1.0
            message = log(predicted / sum_before) + shift if time else entering
            log_scale = math.log(total(alpha) / sum_before) + shift
            if record.filtered:
                message = message - log_scale + (read(arrays.emissions, source, 0, lowest) - peak)
            write(record.log_probs, target, 0, message)
            if len(record.log_scales):
                record.log_scales[step] = peak + log_scale

        drifted = not any_below(filled(history, _LEAST), alpha) or any_below(
            filled(history, _MOST), alpha
        )
        if drifted or any_below(alpha, limits):
            alpha = if_below(alpha, limits, floor, alpha)
            if drifted:
                divisor = total(alpha)
                least_sum, log_sum = (
                    min(least_sum, divisor),
                    log_sum + math.log(divisor / _FRESH_SUM),
                )
                alpha = alpha * (_FRESH_SUM / max(divisor, limit))
        if len(history):
            store(history, time, 0, alpha)
        step += arrays.direction

    bounds.log_sums[run] = log_sum + math.log(total(alpha))
    bounds.totals[run] = subtracted + bounds.log_sums[run]
    least_prediction = smallest(first_lanes(least, states, 1))
    bounds.safe[run] = is_safe(history, states, least_sum, least_prediction)


@kernel
def sweep(
    arrays: Arrays, runs: np.ndarray, from_above: bool, bounds: Bounds, record: Record
) -> None:
    """Bound the log-likelihoods of some runs, and record their messages."""
    work = _new_work(arrays, runs)
    floor = negligible(work.rows) if from_above else 0.0
    for run in runs:
        _forward(arrays, work, run, floor, bounds, record, work.rows[:0])


@helper
def _backward(
    arrays: Arrays,
    work: Work,
    transposed: Matrices,
    run: int,
    flow: Any,
    weight: float,
    history: np.ndarray,
    tallies: Tallies,
) -> None:
    """Tally a run, given the register `flow` of its last step's posteriors."""
    matrices, rows, states = work.matrices, work.rows, arrays.emissions.shape[1]
    last, nothing = arrays.lengths[run] - 1, filled(rows, 0)
    for i in range(states):
        store(rows, 1 + i, 0, nothing)
    step, number, top, changes = step_at(arrays, run, last), 0, 0, True
    for time in range(last, -1, -1):
        if time == 0 or time == last:
            store(rows, 0, 0, flow * weight)
            tally_step(arrays, tallies, run, time, rows, 0)
            if time == 0:
                break
        elif len(tallies.table):
            add_to(tallies.table, arrays.emission_index[step], 0, flow * weight)
        else:
            write(tallies.posteriors, step, 0, flow * weight)

        if changes:
            number = matrix_number(arrays, step)
            top = fetch(arrays, matrices, number) * states
            fetch(arrays, transposed, number)
        step -= arrays.direction
        changes = time == 1 or matrix_number(arrays, step) != number

        alpha = load(history, time - 1, 0)
        predicted = _product(alpha, matrices.values, top, states)
        ratios = flow * (filled(rows, 1) / maximum(predicted, negligible(rows)))
        flow = alpha * _product(ratios, transposed.values, top, states)
        if len(tallies.pairs):
            for i in range(states):
                sums = multiply_add(spread(history, time - 1, i), ratios, load(rows, 1 + i, 0))
                store(rows, 1 + i, 0, sums)
            for i in range(states if changes else 0):
                for j in range(states):
                    origin, target = (i, j) if arrays.direction > 0 else (j, i)
                    moves = rows[1 + i, j] * matrices.values[top + i, j]
                    tallies.pairs[number * states + origin, target] += moves * weight
                store(rows, 1 + i, 0, nothing)


def history_layout(emissions: np.ndarray, longest: int, runs: int) -> tuple[int, int, np.dtype]:
    """Its rows are not padded: a register runs on into later rows, which are written after it."""
    return longest + MOST_STATES, emissions.shape[1], np.dtype(np.float64)


@kernel
def count(
    arrays: Arrays,
    runs: np.ndarray,
    weights: np.ndarray,
    accepted: bool,
    bounds: Bounds,
    tallies: Tallies,
    history: np.ndarray,
) -> None:
    """Forward-backward on some runs. Counts those that are safe, or `accepted`."""
    work = _new_work(arrays, runs)
    transposed = new_matrices(arrays, work.table_peaks, True, True)
    record = no_record(arrays)
    for run in runs:
        _forward(arrays, work, run, 0.0, bounds, record, history)
        if accepted or bounds.safe[run]:
            weight = weights[run] if len(weights) else 1.0
            last = first_lanes(load(history, arrays.lengths[run] - 1, 0), history.shape[1], 0)
            _backward(arrays, work, transposed, run, last / total(last), weight, history, tallies)


@kernel
def remember(
    arrays: Arrays, runs: np.ndarray, bounds: Bounds, record: Record, history: np.ndarray
) -> None:
    """The first half of `count`, for one run."""
    _forward(arrays, _new_work(arrays, runs), runs[0], 0.0, bounds, record, history)


@kernel
def finish(
    arrays: Arrays,
    runs: np.ndarray,
    last: np.ndarray,
    weight: float,
    history: np.ndarray,
    tallies: Tallies,
) -> None:
    """The second half, once the run's last posteriors [1, K] are known."""
    work = _new_work(arrays, runs[:0])
    transposed = new_matrices(arrays, work.table_peaks, True, True)
    flow = read(last, 0, 0, filled(history, 0))
    _backward(arrays, work, transposed, runs[0], flow, weight, history, tallies)
