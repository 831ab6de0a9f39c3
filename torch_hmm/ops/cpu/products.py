"""The matrix products of the scaled recursions, one register of columns at a time."""

from typing import Any

import numpy as np

from torch_hmm.ops.cpu.simd import add_to, filled, inlined, load, multiply_add, spread

# Rows multiplied at once: enough independent sums to keep the multipliers busy.
TILE = 8
# Steps summed at once: few enough to stay in the cache, and for float32 to add them accurately.
_STEPS_AT_ONCE = 128


@inlined
def row_product(
    left: np.ndarray, row: int, right: np.ndarray, top: int, column: int, low: int, high: int
) -> Any:
    """Σ over i in [low, high) of left[row, i] · right[top + i, column:]."""
    a = b = c = d = filled(left, 0)
    i = low
    while i + 4 <= high:
        a = multiply_add(spread(left, row, i), load(right, top + i, column), a)
        b = multiply_add(spread(left, row, i + 1), load(right, top + i + 1, column), b)
        c = multiply_add(spread(left, row, i + 2), load(right, top + i + 2, column), c)
        d = multiply_add(spread(left, row, i + 3), load(right, top + i + 3, column), d)
        i += 4
    if i + 2 <= high:
        a = multiply_add(spread(left, row, i), load(right, top + i, column), a)
        b = multiply_add(spread(left, row, i + 1), load(right, top + i + 1, column), b)
        i += 2
    if i < high:
        c = multiply_add(spread(left, row, i), load(right, top + i, column), c)
    return (a + b) + (c + d)


@inlined
def tile_product(
    left: np.ndarray,
    origin: int,
    across: int,
    count: int,
    along: int,
    right: np.ndarray,
    top: int,
    column: int,
    depth: int,
) -> Any:
    """Σ over i < depth of left.flat[origin + r·across + i·along] · right[top + i, column:].

    Gives TILE registers, one for each r, of which the first `count` mean something.
    """
    last = (count - 1) * across
    a = b = c = d = e = f = g = h = filled(left, 0)
    for i in range(depth):
        at, weights = origin + i * along, load(right, top + i, column)
        a = multiply_add(spread(left, 0, at), weights, a)
        b = multiply_add(spread(left, 0, at + min(across, last)), weights, b)
        c = multiply_add(spread(left, 0, at + min(2 * across, last)), weights, c)
        d = multiply_add(spread(left, 0, at + min(3 * across, last)), weights, d)
        e = multiply_add(spread(left, 0, at + min(4 * across, last)), weights, e)
        f = multiply_add(spread(left, 0, at + min(5 * across, last)), weights, f)
        g = multiply_add(spread(left, 0, at + min(6 * across, last)), weights, g)
        h = multiply_add(spread(left, 0, at + last), weights, h)
    return a, b, c, d, e, f, g, h


@inlined
def add_pair_counts(
    before: np.ndarray,
    after: np.ndarray,
    row: int,
    steps: int,
    matrix: np.ndarray,
    top: int,
    column: int,
    low: int,
    high: int,
    counts: np.ndarray,
    counts_top: int,
) -> None:
    """counts[i, column:] += matrix[i, column:] · Σ before[t - 1, i] · after[t, column:].

    t covers `steps` rows from `row`, i covers [low, high), and the two tops offset i.
    """
    width = before.shape[1]
    for first in range(row, row + steps, _STEPS_AT_ONCE):
        depth = min(_STEPS_AT_ONCE, row + steps - first)
        for i in range(low, high, TILE):
            count, origin = min(TILE, high - i), (first - 1) * width + i
            sums = tile_product(before, origin, 1, count, width, after, first, column, depth)
            for r in range(TILE):
                if r < count:
                    weights = load(matrix, top + i + r, column)
                    add_to(counts, counts_top + i + r, column, sums[r] * weights)
