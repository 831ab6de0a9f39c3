"""Transition matrices made ready for the kernels when first met, and kept in a small cache."""

import math
from typing import NamedTuple

import numpy as np

from torch_hmm.ops.cpu.arrays import Arrays, copy_scores
from torch_hmm.ops.cpu.elementary import exp
from torch_hmm.ops.cpu.simd import (
    allocating,
    filled,
    helper,
    inlined,
    lanes,
    largest,
    load,
    maximum,
    padded,
    store,
    total,
    work_matrix,
)

_MOST_SLOTS = 64


class Matrices(NamedTuple):
    states: int
    values: np.ndarray  # [slots K, padded K], less the matrix's peak
    peaks: np.ndarray  # [slots]: each matrix's largest log score, or NaN if it holds one
    bands: np.ndarray  # [slots, 2 registers]: the rows with any weight in a register of columns
    numbers: np.ndarray  # [slots]: the matrix that each slot holds
    transposed: bool
    exponentiated: bool


@allocating
def new_matrices(
    arrays: Arrays, like: np.ndarray, transposed: bool, exponentiated: bool
) -> Matrices:
    """An empty cache in the dtype of `like`."""
    states, slots = arrays.transitions.shape[1], 1
    while slots < min(len(arrays.transitions) // states, _MOST_SLOTS):
        slots *= 2
    numbers = np.empty(slots, np.int64)
    for slot in range(slots):
        numbers[slot] = -1
    bands = np.empty((slots, 2 * padded(states, like) // lanes(like)), np.int64)
    values = work_matrix(slots * states, states, like)
    return Matrices(states, values, np.empty(slots), bands, numbers, transposed, exponentiated)


@inlined
def fetch(arrays: Arrays, matrices: Matrices, number: int) -> int:
    """The slot of a matrix, which is good until the next call."""
    slot = number & (len(matrices.numbers) - 1)
    if matrices.numbers[slot] != number:
        _prepare(arrays.transitions, matrices, number, slot)
    return slot


@inlined
def band(matrices: Matrices, slot: int, column: int) -> tuple[int, int]:
    """The rows [low, high) that matter to a register of columns. They make sparse chains cheap."""
    at = 2 * (column // lanes(matrices.values))
    return matrices.bands[slot, at], matrices.bands[slot, at + 1]


@helper
def _prepare(transitions: np.ndarray, matrices: Matrices, number: int, slot: int) -> None:
    values, states = matrices.values, transitions.shape[1]
    top, width = slot * states, lanes(values)
    for i in range(states):
        copy_scores(transitions, number * states + i, values, top + i)
        if matrices.transposed:
            for j in range(states):
                values[top + i, j] = transitions[number * states + j, i]

    tops, sums = filled(values, -math.inf), filled(values, 0)
    for j in range(0, states, width):
        low, high = 0, states
        while low < high and largest(load(values, top + low, j)) == -math.inf:
            low += 1
        while low < high and largest(load(values, top + high - 1, j)) == -math.inf:
            high -= 1
        matrices.bands[slot, 2 * (j // width)] = low
        matrices.bands[slot, 2 * (j // width) + 1] = high
        for i in range(top, top + states):
            tops, sums = maximum(tops, load(values, i, j)), sums + load(values, i, j)
    peak = largest(tops) if largest(tops) > -math.inf else 0.0

    for i in range(top, top + states):
        for j in range(0, states, width):
            scores = load(values, i, j) - peak
            store(values, i, j, exp(scores) if matrices.exponentiated else scores)
    matrices.peaks[slot] = math.nan if math.isnan(total(sums)) else peak
    matrices.numbers[slot] = number
