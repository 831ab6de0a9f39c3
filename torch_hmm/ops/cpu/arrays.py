"""A trellis and its counts as the kernels see them. An empty array stands for an absent one."""

import math
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from torch_hmm.ops.cpu.simd import (
    add_to,
    allocating,
    filled,
    inlined,
    lanes,
    largest,
    load,
    maximum,
    read,
    store,
    write,
)
from torch_hmm.ops.trellis import Trellis

NO_INDEX = np.empty(0, np.int64)


class Arrays(NamedTuple):
    start: np.ndarray  # [1 or B, K]
    transitions: np.ndarray  # [G K, K]
    emissions: np.ndarray  # [N or V, K]
    end: np.ndarray  # [0, 1 or B, K]
    emission_index: np.ndarray
    transition_index: np.ndarray
    firsts: np.ndarray
    lengths: np.ndarray
    direction: int


def contiguous(tensor: Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy())


def as_arrays(trellis: Trellis) -> Arrays:
    start, transitions, emissions, end, rows, matrices, firsts, lengths, _, direction = trellis
    scores = contiguous(emissions)
    shape = (-1, scores.shape[1])
    return Arrays(
        contiguous(start).reshape(shape),
        contiguous(transitions).reshape(shape),
        scores,
        scores[:0] if end is None else contiguous(end).reshape(shape),
        NO_INDEX if rows is None else contiguous(rows),
        NO_INDEX if matrices is None else contiguous(matrices),
        firsts,
        lengths,
        direction,
    )


class Record(NamedTuple):
    """Where a sweep puts its log messages."""

    log_probs: np.ndarray
    log_scales: np.ndarray  # [N]
    every: int  # A power of 2: step n goes to row n / every. With 0, only each run's last step.
    filtered: bool  # Whether a message includes its own step's emission.


class Tallies(NamedTuple):
    """Where a backward pass puts its results. All but `posteriors` are float64 sums."""

    posteriors: np.ndarray  # [N, K], if there is no table
    table: np.ndarray  # [V, K]
    pairs: np.ndarray  # [G K, K]
    start: np.ndarray  # [1 or B, K]
    end: np.ndarray  # [1 or B, K]


@allocating
def no_record(arrays: Arrays) -> Record:
    """Typed like any other record: with literals in it, Numba would compile its users again."""
    flags: Any = np.intp(0), np.bool_(False)
    return Record(arrays.emissions[:0], arrays.emissions[0, :0], flags[0], flags[1])


@inlined
def step_at(arrays: Arrays, run: int, time: int) -> int:
    return arrays.firsts[run] + arrays.direction * time


@inlined
def emission_row(arrays: Arrays, step: int) -> int:
    return arrays.emission_index[step] if len(arrays.emission_index) else step


@inlined
def shares_transitions(arrays: Arrays) -> bool:
    return len(arrays.transitions) == arrays.transitions.shape[1]


@inlined
def matrix_number(arrays: Arrays, step: int) -> int:
    """Which matrix a run crosses to reach a step."""
    if shares_transitions(arrays):
        return 0
    later = step + (arrays.direction < 0)
    return arrays.transition_index[later] if len(arrays.transition_index) else later


@inlined
def own_row(boundaries: np.ndarray, run: int) -> int:
    return run if len(boundaries) > 1 else 0


@inlined
def continues(arrays: Arrays, run: int) -> bool:
    """Whether a run begins on the last step of the run before, which then counts that step."""
    return run > 0 and arrays.firsts[run] == step_at(arrays, run - 1, arrays.lengths[run - 1] - 1)


@inlined
def record_row(arrays: Arrays, record: Record, run: int, time: int) -> int:
    """The row for a step's message, or -1."""
    if record.every == 0:
        return run if time == arrays.lengths[run] - 1 else -1
    step = step_at(arrays, run, time)
    return -1 if step & (record.every - 1) else step // record.every


@inlined
def copy_scores(scores: np.ndarray, row: int, work: np.ndarray, work_row: int) -> None:
    """Copy a row of log scores into a work matrix, padding it with -inf."""
    for j in range(0, scores.shape[1], lanes(work)):
        store(work, work_row, j, read(scores, row, j, filled(work, -math.inf)))


@inlined
def add_end(arrays: Arrays, run: int, work: np.ndarray, row: int) -> None:
    if len(arrays.end):
        for j in range(0, arrays.end.shape[1], lanes(work)):
            end = read(arrays.end, own_row(arrays.end, run), j, filled(work, 0))
            store(work, row, j, load(work, row, j) + end)


@inlined
def peak(scores: np.ndarray, row: int, states: int) -> float:
    """A row's largest log score, to be subtracted from it: so 0 in place of -inf."""
    lowest = tops = filled(scores, -math.inf)
    for j in range(0, states, lanes(scores)):
        tops = maximum(tops, read(scores, row, j, lowest))
    top = largest(tops)
    return top if top > -math.inf else scores.dtype.type(0)


@inlined
def tally_step(
    arrays: Arrays, tallies: Tallies, run: int, time: int, flow: np.ndarray, row: int
) -> None:
    """Record the weight `flow[row]` that passes through the states of one step."""
    step, states = step_at(arrays, run, time), arrays.emissions.shape[1]
    counted = time > 0 or not continues(arrays, run)
    for j in range(0, states, lanes(flow)):
        weights = load(flow, row, j)
        if counted and len(tallies.table):
            add_to(tallies.table, arrays.emission_index[step], j, weights)
        elif counted:
            write(tallies.posteriors, step, j, weights)
        if time == 0:
            add_to(tallies.start, own_row(tallies.start, run), j, weights)
        if time == arrays.lengths[run] - 1:
            add_to(tallies.end, own_row(tallies.end, run), j, weights)
