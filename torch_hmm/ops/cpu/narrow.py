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
    step_at,
    tally_step,
)
from torch_hmm.ops.cpu.bounds import Bounds, is_safe, negligible
from torch_hmm.ops.cpu.elementary import exp, log
from torch_hmm.ops.cpu.matrices import Matrices, fetch, new_matrices
from torch_hmm.ops.cpu.products import row_product
from torch_hmm.ops.cpu.simd import (
    REGISTER_BYTES,
    add_to,
    allocating,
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

_LEAST_SUM, _FRESH_SUM, _LARGEST_SUM = 1e-40, 1e-15, 1e3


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
    """Bound a run's log-likelihood. `history` gets each step's α, or if it has one row the last."""
    matrices, states, length = work.matrices, arrays.emissions.shape[1], arrays.lengths[run]
    lowest, limit, advance = filled(history, -math.inf), negligible(history), len(history) > 1
    entering = read(arrays.start, own_row(arrays.start, run), 0, lowest)
    predicted, shift = _exponentiate(entering)
    least, least_sum = filled(history, 1), 1.0
    subtracted, log_sum, sum_before = 0.0, 0.0, 1.0
    for time in range(length):
        step, row = step_at(arrays, run, time), time * advance
        if time:
            slot = fetch(arrays, matrices, matrix_number(arrays, step))
            shift, top = matrices.peaks[slot], slot * states
            predicted = row_product(history, row - advance, matrices.values, top, 0, 0, states)
            least = minimum(least, predicted)

        source, closes = emission_row(arrays, step), time == length - 1 and len(arrays.end) > 0
        if len(work.table) and not closes:
            likelihoods, peak = load(work.table, source, 0), work.table_peaks[source]
        else:
            emitted = read(arrays.emissions, source, 0, lowest)
            if closes:
                emitted = emitted + read(arrays.end, own_row(arrays.end, run), 0, lowest)
            likelihoods, peak = _exponentiate(emitted)
        alpha = predicted * likelihoods
        alpha = if_below(alpha, limit, floor, alpha)
        subtracted, alpha_sum = subtracted + (shift + peak), total(alpha)

        target = record_row(arrays, record, run, time) if len(record.log_probs) else -1
        if target >= 0:
            message = log(predicted / sum_before) + shift if time else entering
            log_scale = math.log(alpha_sum / sum_before) + shift
            if record.filtered:
                message = message - log_scale + (read(arrays.emissions, source, 0, lowest) - peak)
            write(record.log_probs, target, 0, message)
            if len(record.log_scales):
                record.log_scales[step] = peak + log_scale

        if not _LEAST_SUM < alpha_sum < _LARGEST_SUM:
            least_sum, log_sum = (
                min(least_sum, alpha_sum),
                log_sum + math.log(alpha_sum / _FRESH_SUM),
            )
            alpha, alpha_sum = alpha * (_FRESH_SUM / max(alpha_sum, limit)), _FRESH_SUM
        store(history, row, 0, alpha)
        sum_before = alpha_sum

    bounds.log_sums[run] = log_sum + math.log(sum_before)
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
        _forward(arrays, work, run, floor, bounds, record, work.rows[:1])


@helper
def _backward(
    arrays: Arrays,
    work: Work,
    transposed: Matrices,
    run: int,
    weight: float,
    history: np.ndarray,
    tallies: Tallies,
) -> None:
    matrices, rows, states = work.matrices, work.rows, arrays.emissions.shape[1]
    length, nothing = arrays.lengths[run], filled(rows, 0)
    alpha = first_lanes(load(history, length - 1, 0), states, 0)
    flow = alpha / total(alpha)
    for i in range(states):
        store(rows, 1 + i, 0, nothing)
    for time in range(length - 1, -1, -1):
        store(rows, 0, 0, flow * weight)
        tally_step(arrays, tallies, run, time, rows, 0)
        if time == 0:
            break
        step = step_at(arrays, run, time)
        number = matrix_number(arrays, step)
        top = fetch(arrays, matrices, number) * states
        fetch(arrays, transposed, number)
        predicted = row_product(history, time - 1, matrices.values, top, 0, 0, states)
        ratios = flow * (filled(rows, 1) / maximum(predicted, negligible(rows)))
        store(rows, 0, 0, ratios)
        flow = load(history, time - 1, 0) * row_product(
            rows, 0, transposed.values, top, 0, 0, states
        )
        if len(tallies.pairs):
            for i in range(states):
                sums = multiply_add(spread(history, time - 1, i), ratios, load(rows, 1 + i, 0))
                store(rows, 1 + i, 0, sums)
            if time == 1 or matrix_number(arrays, step - arrays.direction) != number:
                for i in range(states):
                    moves = load(rows, 1 + i, 0) * load(matrices.values, top + i, 0)
                    add_to(tallies.pairs, number * states + i, 0, moves * weight)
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
            _backward(arrays, work, transposed, run, weight, history, tallies)
