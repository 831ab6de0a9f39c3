"""The fast path for many states: rescaled probabilities, several runs in lockstep.

A step is divided by the sum of the step before, which keeps the division off the critical path.
"""

import math
from typing import NamedTuple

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
    shares_transitions,
    step_at,
    tally_step,
)
from torch_hmm.ops.cpu.bounds import Bounds, is_safe, negligible
from torch_hmm.ops.cpu.elementary import exp, log
from torch_hmm.ops.cpu.matrices import Matrices, band, fetch, new_matrices
from torch_hmm.ops.cpu.products import TILE, add_pair_counts, row_product, tile_product
from torch_hmm.ops.cpu.simd import (
    allocating,
    filled,
    first_lanes,
    helper,
    if_below,
    inlined,
    lanes,
    load,
    minimum,
    read,
    row_width,
    smallest,
    store,
    total,
    work_matrix,
    write,
)

_WINDOW = 32  # Steps held at once by a pass that needs no history.
_STEPS_BETWEEN_CORRECTIONS = 64  # Of the rounding errors that gather in β.


class Work(NamedTuple):
    """Lane r holds one run, in rows r·span onwards: first the message before, then its steps."""

    span: int
    alphas: np.ndarray
    gains: np.ndarray  # A step's likelihoods; then what its prediction was multiplied by.
    predicted: np.ndarray  # Before the emission and the division. May be `alphas` itself.
    sums: np.ndarray  # Of each row of `alphas`.
    peaks: np.ndarray  # What was subtracted from each step's emission scores,
    shifts: np.ndarray  # and from its transition or start scores.
    least: np.ndarray  # [TILE, lanes]: each lane's smallest prediction.
    least_sums: np.ndarray  # [TILE]
    table: np.ndarray  # The emission table's likelihoods, if it pays to make them beforehand.
    table_peaks: np.ndarray


@inlined
def _exponentiate(scores: np.ndarray, row: int, states: int, out: np.ndarray, at: int) -> float:
    top = peak(scores, row, states)
    for j in range(0, states, lanes(out)):
        store(out, at, j, exp(read(scores, row, j, filled(out, -math.inf)) - top))
    return top


@allocating
def _new_work(arrays: Arrays, runs: np.ndarray, history: np.ndarray, parts: int) -> Work:
    """`history` is cut into alphas, gains and, if there are three `parts`, predictions."""
    like, states, steps = arrays.emissions, arrays.emissions.shape[1], 0
    for run in runs:
        steps += arrays.lengths[run]
    symbols = len(like) if len(arrays.emission_index) and 2 * len(like) < steps else 0
    table, table_peaks = work_matrix(symbols, states, like), np.empty(symbols)
    for row in range(symbols):
        table_peaks[row] = _exponentiate(like, row, states, table, row)

    width, rows = min(len(runs), TILE), len(history) // parts
    span, alphas, gains = rows // width, history[:rows], history[rows : 2 * rows]
    predicted = history[2 * rows :] if parts == 3 else alphas
    least = work_matrix(width, lanes(like), like)
    by_row = np.empty(rows, like.dtype), np.empty(rows), np.empty(rows)
    return Work(span, alphas, gains, predicted, *by_row, least, np.empty(width), table, table_peaks)


@inlined
def _multiply(
    arrays: Arrays,
    matrices: Matrices,
    group: np.ndarray,
    going: int,
    time: int,
    left: np.ndarray,
    row: int,
    span: int,
    out: np.ndarray,
    out_row: int,
    out_span: int,
    shifts: np.ndarray,
) -> None:
    """Multiply each lane's row by the matrix that its run crosses at this time.

    `shifts` gets the matrices' peaks, at the same rows as `out`.
    """
    states, width, lane = arrays.emissions.shape[1], left.shape[1], 0
    while lane < going:
        number = matrix_number(arrays, step_at(arrays, group[lane], time))
        stop = going if shares_transitions(arrays) else lane + 1
        while stop < going and matrix_number(arrays, step_at(arrays, group[stop], time)) == number:
            stop += 1
        count = stop - lane if stop - lane > 2 else 1
        slot = fetch(arrays, matrices, number)
        source, target, top = row + lane * span, out_row + lane * out_span, slot * states
        for r in range(count):
            shifts[target + r * out_span] = matrices.peaks[slot]
        for j in range(0, states, lanes(left)):
            low, high = band(matrices, slot, j)
            if count == 1:
                store(out, target, j, row_product(left, source, matrices.values, top, j, low, high))
                continue
            origin, across = source * width + low, span * width
            sums = tile_product(
                left, origin, across, count, 1, matrices.values, top + low, j, high - low
            )
            for r in range(TILE):
                if r < count:
                    store(out, target + r * out_span, j, sums[r])
        lane += count


@inlined
def _fill(arrays: Arrays, work: Work, run: int, base: int, begin: int, stop: int) -> None:
    """Put the likelihoods of a run's steps [begin, stop) into the rows after `base`."""
    states, gains, length = arrays.emissions.shape[1], work.gains, arrays.lengths[run]
    for time in range(begin, min(stop, length)):
        step, row = step_at(arrays, run, time), base + 1 + time - begin
        source = emission_row(arrays, step)
        if time == length - 1 and len(arrays.end):
            copy_scores(arrays.emissions, source, gains, row)
            add_end(arrays, run, gains, row)
            top = _exponentiate(gains, row, states, gains, row)
        elif len(work.table):
            top = work.table_peaks[source]
            for j in range(0, states, lanes(gains)):
                store(gains, row, j, load(work.table, source, j))
        else:
            top = _exponentiate(arrays.emissions, source, states, gains, row)
        work.peaks[row] = top


@inlined
def _absorb(work: Work, states: int, lane: int, row: int, time: int, floor: float) -> None:
    """Multiply a step's prediction by its likelihoods."""
    alphas, limit = work.alphas, negligible(work.alphas)
    inverse = filled(alphas, 1) / max(work.sums[row - 1], limit)
    sums, least = filled(alphas, 0), load(work.least, lane, 0)
    for j in range(0, states, lanes(alphas)):
        predicted, likelihoods = load(work.predicted, row, j), load(work.gains, row, j)
        weights = predicted * likelihoods
        alpha = if_below(weights, limit, floor, weights) * inverse
        store(alphas, row, j, alpha)
        store(work.gains, row, j, if_below(weights, limit, 0, likelihoods * inverse))
        sums, least = sums + alpha, minimum(least, first_lanes(predicted, states - j, least))
    work.sums[row] = total(sums)
    if time:
        store(work.least, lane, 0, least)


@inlined
def _update_bounds(
    work: Work, states: int, lane: int, steps: int, bounds: Bounds, run: int
) -> None:
    subtracted, log_sum, product, least_sum = 0.0, 0.0, 1.0, work.least_sums[lane]
    for row in range(lane * work.span + 1, lane * work.span + 1 + steps):
        scale = np.float64(work.sums[row])
        subtracted += work.peaks[row] + work.shifts[row]
        least_sum = min(least_sum, scale)
        if 1e-200 < product * scale < 1e200:
            product *= scale
        else:
            log_sum, product = log_sum + math.log(product) + math.log(scale), 1.0
    log_sum += math.log(product)
    bounds.totals[run] += subtracted + log_sum
    bounds.log_sums[run] += log_sum
    work.least_sums[lane] = least_sum
    bounds.safe[run] = is_safe(work.alphas, states, least_sum, smallest(load(work.least, lane, 0)))


@helper
def _forward(
    arrays: Arrays,
    matrices: Matrices,
    work: Work,
    group: np.ndarray,
    begin: int,
    stop: int,
    floor: float,
    bounds: Bounds,
) -> None:
    """Take a group of runs, longest first, over the times [begin, stop); update their totals."""
    states, span, going = arrays.emissions.shape[1], work.span, len(group)
    for lane in range(going):
        run, base = group[lane], lane * span
        _fill(arrays, work, run, base, begin, stop)
        if begin == 0:
            start = own_row(arrays.start, run)
            shift = _exponentiate(arrays.start, start, states, work.predicted, base + 1)
            work.shifts[base + 1], work.sums[base], work.least_sums[lane] = shift, 1, 1
            bounds.totals[run] = bounds.log_sums[run] = 0
            store(work.least, lane, 0, filled(work.least, 1))

    for time in range(begin, stop):
        while arrays.lengths[group[going - 1]] <= time:
            going -= 1
        row = 1 + time - begin
        if time:
            before, after = work.alphas, work.predicted
            _multiply(
                arrays,
                matrices,
                group,
                going,
                time,
                before,
                row - 1,
                span,
                after,
                row,
                span,
                work.shifts,
            )
        for lane in range(going):
            _absorb(work, states, lane, row + lane * span, time, floor)

    for lane in range(len(group)):
        steps = min(stop, arrays.lengths[group[lane]]) - begin
        _update_bounds(work, states, lane, steps, bounds, group[lane])


@inlined
def _record(
    arrays: Arrays, work: Work, run: int, base: int, begin: int, stop: int, record: Record
) -> None:
    """Write out the log messages of a run's steps [begin, stop), from the rows after `base`."""
    states, nothing = arrays.emissions.shape[1], filled(work.alphas, 0)
    for time in range(begin, min(stop, arrays.lengths[run])):
        step, row = step_at(arrays, run, time), base + 1 + time - begin
        target = record_row(arrays, record, run, time)
        if target < 0:
            continue
        log_sum = math.log(np.float64(work.sums[row])) + work.shifts[row]
        if len(record.log_scales):
            record.log_scales[step] = work.peaks[row] + log_sum
        for j in range(0, states, lanes(work.alphas)):
            if time:
                message = log(load(work.predicted, row, j) / work.sums[row - 1]) + work.shifts[row]
            else:
                message = read(arrays.start, own_row(arrays.start, run), j, nothing)
            if record.filtered:
                emitted = read(arrays.emissions, emission_row(arrays, step), j, nothing)
                message = (message - log_sum) + (emitted - work.peaks[row])
            write(record.log_probs, target, j, message)


@helper
def _end_window(
    arrays: Arrays, work: Work, group: np.ndarray, begin: int, stop: int, record: Record
) -> None:
    """Record the window's messages, and make its last the one before the next window."""
    for lane in range(len(group)):
        base = lane * work.span
        if len(record.log_probs):
            _record(arrays, work, group[lane], base, begin, stop, record)
        work.sums[base] = work.sums[base + _WINDOW]
        for j in range(0, arrays.emissions.shape[1], lanes(work.alphas)):
            store(work.alphas, base, j, load(work.alphas, base + _WINDOW, j))


@kernel
def sweep(
    arrays: Arrays, runs: np.ndarray, from_above: bool, bounds: Bounds, record: Record
) -> None:
    """Bound the log-likelihoods of some runs, given longest first, and record their messages."""
    like, states = arrays.emissions, arrays.emissions.shape[1]
    history = work_matrix(3 * (_WINDOW + 1) * min(len(runs), TILE), states, like)
    work = _new_work(arrays, runs, history, np.intp(3))
    matrices = new_matrices(arrays, like, False, True)
    floor = negligible(like) if from_above else 0.0
    for first in range(0, len(runs), TILE):
        group = runs[first : first + TILE]
        for begin in range(0, arrays.lengths[group[0]], _WINDOW):
            stop = min(begin + _WINDOW, arrays.lengths[group[0]])
            _forward(arrays, matrices, work, group, begin, stop, floor, bounds)
            _end_window(arrays, work, group, begin, stop, record)


@helper
def _backward(
    arrays: Arrays,
    transposed: Matrices,
    work: Work,
    group: np.ndarray,
    weights: np.ndarray,
    betas: np.ndarray,
    tallies: Tallies,
) -> None:
    """Tally the posteriors, and leave gain · β in `gains`. β carries each run's weight."""
    states, span, alphas, going = arrays.emissions.shape[1], work.span, work.alphas, 0
    for time in range(arrays.lengths[group[0]] - 1, -1, -1):
        known = going
        while going < len(group) and arrays.lengths[group[going]] > time:
            for j in range(0, states, lanes(betas)):
                store(betas, going, j, filled(betas, 1))
            going += 1
        for lane in range(going):
            row = lane * span + 1 + time
            if lane >= known or time % _STEPS_BETWEEN_CORRECTIONS == 0:
                sums = filled(betas, 0)
                for j in range(0, states, lanes(betas)):
                    sums = sums + load(alphas, row, j) * load(betas, lane, j)
                factor = weights[lane] / total(sums) if weights[lane] else 0.0
                for j in range(0, states, lanes(betas)):
                    store(betas, lane, j, load(betas, lane, j) * factor)
            for j in range(0, states, lanes(betas)):
                beta = load(betas, lane, j)
                store(work.gains, row, j, load(work.gains, row, j) * beta)
                store(betas, lane, j, load(alphas, row, j) * beta)
            tally_step(arrays, tallies, group[lane], time, betas, lane)
        if time:
            gains, row, top, apart = work.gains, 1 + time, np.intp(0), np.intp(1)
            _multiply(
                arrays,
                transposed,
                group,
                going,
                time,
                gains,
                row,
                span,
                betas,
                top,
                apart,
                work.shifts,
            )


@helper
def _count_pairs(
    arrays: Arrays, matrices: Matrices, work: Work, run: int, base: int, pairs: np.ndarray
) -> None:
    """Count a run's transitions, by one matrix product for each stretch that shares a matrix."""
    states, length, time = arrays.emissions.shape[1], arrays.lengths[run], 1
    while time < length:
        number = matrix_number(arrays, step_at(arrays, run, time))
        stop = length if shares_transitions(arrays) else time + 1
        while stop < length and matrix_number(arrays, step_at(arrays, run, stop)) == number:
            stop += 1
        slot = fetch(arrays, matrices, number)
        for j in range(0, states, lanes(work.alphas)):
            low, high = band(matrices, slot, j)
            add_pair_counts(
                work.alphas,
                work.gains,
                base + 1 + time,
                stop - time,
                matrices.values,
                slot * states,
                j,
                low,
                high,
                pairs,
                number * states,
            )
        time = stop


def history_layout(emissions: np.ndarray, longest: int, runs: int) -> tuple[int, int, np.dtype]:
    span = (longest + 1) | 1  # An odd span spreads the lanes over the cache.
    return (
        2 * span * min(runs, TILE),
        row_width(emissions.shape[1], emissions.itemsize),
        emissions.dtype,
    )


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
    """Forward-backward on some runs, longest first. Counts those that are safe, or `accepted`."""
    like, states = arrays.emissions, arrays.emissions.shape[1]
    matrices, transposed = (
        new_matrices(arrays, arrays.emissions, False, True),
        new_matrices(arrays, arrays.emissions, True, True),
    )
    work = _new_work(arrays, runs, history, np.intp(2))
    betas, lane_weights = work_matrix(TILE, states, like), np.empty(TILE)
    for first in range(0, len(runs), TILE):
        group = runs[first : first + TILE]
        _forward(arrays, matrices, work, group, np.intp(0), arrays.lengths[group[0]], 0.0, bounds)
        wanted = False
        for lane in range(len(group)):
            run = group[lane]
            counted = accepted or bounds.safe[run]
            lane_weights[lane] = counted * (weights[run] if len(weights) else 1)
            wanted |= counted
        if not wanted:
            continue
        _backward(arrays, transposed, work, group, lane_weights, betas, tallies)
        for lane in range(len(group)):
            if len(tallies.pairs) and lane_weights[lane]:
                _count_pairs(arrays, matrices, work, group[lane], lane * work.span, tallies.pairs)
