"""Numba kernels for Gaussian scores and sums, each in one pass over the rows.

A kernel turns a block of rows into columns, so that its inner loops run over steps and are long
enough to vectorise whatever the numbers of states and columns.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from latentfit.cpu import kernel, run_threads, thread_count
from torch_hmm.emissions.rows import Rows

_BLOCK = 256
_PRODUCTS_WORTH_A_THREAD = 2_000_000
_ALL_PRESENT = np.empty((0, 0), np.bool_)


@kernel(fastmath=True)
def _diagonal_scores(
    values: np.ndarray,
    present: np.ndarray,
    means: np.ndarray,
    heights: np.ndarray,
    curvatures: np.ndarray,
    scores: np.ndarray,
) -> None:
    n_states, width = means.shape
    cells, seen = np.empty((width, _BLOCK), values.dtype), np.empty((width, _BLOCK), values.dtype)
    totals = np.empty(_BLOCK, values.dtype)
    for first in range(0, len(values), _BLOCK):
        block, out = values[first : first + _BLOCK], scores[first : first + _BLOCK]
        known, size = present[first : first + _BLOCK], len(block)
        for column in range(width):
            for step in range(size):
                cells[column, step] = block[step, column]
            for step in range(len(known)):
                seen[column, step] = known[step, column]
        for state in range(n_states):
            for step in range(size):
                totals[step] = 0
            for column in range(width):
                mean, height = means[state, column], heights[state, column]
                curvature = curvatures[state, column]
                if len(known):
                    for step in range(size):
                        gap = (cells[column, step] - mean) * seen[column, step]
                        totals[step] += height * seen[column, step] + curvature * gap * gap
                else:
                    for step in range(size):
                        gap = cells[column, step] - mean
                        totals[step] += height + curvature * gap * gap
            for step in range(size):
                out[step, state] = totals[step]


@kernel(fastmath=True)
def _power_sums(
    values: np.ndarray,
    present: np.ndarray,
    weights: np.ndarray,
    centre: np.ndarray,
    sums: np.ndarray,
) -> None:
    _, n_states, width = sums.shape
    cells, seen = np.empty((width, _BLOCK)), np.ones((width, _BLOCK))
    shares = np.empty(_BLOCK)
    for first in range(0, len(values), _BLOCK):
        block, weighing = values[first : first + _BLOCK], weights[first : first + _BLOCK]
        known, size = present[first : first + _BLOCK], len(block)
        for column in range(width):
            for step in range(len(known)):
                seen[column, step] = known[step, column]
            for step in range(size):
                cells[column, step] = (block[step, column] - centre[column]) * seen[column, step]
        for state in range(n_states):
            for step in range(size):
                shares[step] = weighing[step, state]
            for column in range(width):
                mass = linear = square = 0.0
                for step in range(size):
                    mass += shares[step] * seen[column, step]
                    moment = shares[step] * cells[column, step]
                    linear += moment
                    square += moment * cells[column, step]
                sums[0, state, column] += mass
                sums[1, state, column] += linear
                sums[2, state, column] += square


@kernel(fastmath=True)
def _whitened_scores(
    values: np.ndarray,
    maps: np.ndarray,
    heights: np.ndarray,
    centre: np.ndarray,
    scores: np.ndarray,
) -> None:
    n_states, n_outputs, _ = maps.shape
    cells = np.empty((len(centre), _BLOCK))
    white, totals = np.empty(_BLOCK), np.empty(_BLOCK)
    for first in range(0, len(values), _BLOCK):
        block, out = values[first : first + _BLOCK], scores[first : first + _BLOCK]
        size = len(block)
        for column in range(len(centre)):
            for step in range(size):
                cells[column, step] = block[step, column] - centre[column]
        for state in range(n_states):
            for step in range(size):
                totals[step] = 0
            for output in range(n_outputs):
                shift = maps[state, output, 0]
                for step in range(size):
                    white[step] = shift
                for column in range(len(centre)):
                    slope = maps[state, output, 1 + column]
                    if slope != 0:
                        for step in range(size):
                            white[step] += slope * cells[column, step]
                for step in range(size):
                    totals[step] += white[step] * white[step]
            for step in range(size):
                out[step, state] = heights[state] - totals[step] / 2


@kernel(fastmath=True)
def _product_sums(
    values: np.ndarray, weights: np.ndarray, centre: np.ndarray, sums: np.ndarray
) -> None:
    n_states, width, _ = sums.shape
    cells, shares, moments = np.ones((width, _BLOCK)), np.empty(_BLOCK), np.empty(_BLOCK)
    for first in range(0, len(values), _BLOCK):
        block, weighing = values[first : first + _BLOCK], weights[first : first + _BLOCK]
        size = len(block)
        for column in range(len(centre)):
            for step in range(size):
                cells[1 + column, step] = block[step, column] - centre[column]
        for state in range(n_states):
            for step in range(size):
                shares[step] = weighing[step, state]
            for row in range(width):
                for step in range(size):
                    moments[step] = shares[step] * cells[row, step]
                for column in range(row + 1):
                    total = 0.0
                    for step in range(size):
                        total += moments[step] * cells[column, step]
                    sums[state, row, column] += total
                    sums[state, column, row] = sums[state, row, column]


def _array(tensor: Tensor, dtype: Any = None) -> np.ndarray:
    return np.ascontiguousarray(tensor.detach().numpy(), dtype)


def _mask(rows: Rows) -> np.ndarray:
    return _ALL_PRESENT if rows.present is None else _array(rows.present)


def _share(work: Callable[[slice], Any], n_rows: int, products: int) -> list[Any]:
    """`work` on parts of the rows, each of which takes so many `products`."""
    parts = max(1, min(thread_count(), n_rows * products // _PRODUCTS_WORTH_A_THREAD))
    size = max(-(-n_rows // parts), 1)
    return run_threads(work, [slice(at, at + size) for at in range(0, max(n_rows, 1), size)])


def _scores(fill: Callable[[slice, np.ndarray], None], values: np.ndarray, like: Tensor) -> Tensor:
    scores = np.empty((len(values), len(like)), values.dtype)
    _share(lambda part: fill(part, scores[part]), len(values), like.numel())
    return torch.from_numpy(scores)


def _sums(add: Callable[[slice, np.ndarray], None], n_rows: int, *shape: int) -> Tensor:
    def work(part: slice) -> np.ndarray:
        add(part, sums := np.zeros(shape))
        return sums

    first, *rest = _share(work, n_rows, shape[0] * shape[1] * shape[2] // 2)
    return torch.from_numpy(sum(rest, first))


def diagonal_scores(rows: Rows, means: Tensor, heights: Tensor, curvatures: Tensor) -> Tensor:
    values, present = _array(rows.values), _mask(rows)
    terms = [_array(term, values.dtype) for term in (means, heights, curvatures)]
    return _scores(
        lambda part, out: _diagonal_scores(values[part], present[part], *terms, out), values, means
    )


def power_sums(rows: Rows, weights: Tensor, centre: Tensor) -> Tensor:
    values, present, origin = _array(rows.values), _mask(rows), _array(centre, np.float64)[0]
    shares = _array(weights, values.dtype)

    def add(part: slice, sums: np.ndarray) -> None:
        _power_sums(values[part], present[part], shares[part], origin, sums)

    return _sums(add, len(values), 3, shares.shape[1], len(origin))


def whitened_scores(rows: Rows, maps: Tensor, heights: Tensor, centre: Tensor) -> Tensor:
    values = _array(rows.values)
    terms = [_array(term, np.float64) for term in (maps, heights, centre[0])]
    return _scores(lambda part, out: _whitened_scores(values[part], *terms, out), values, maps)


def product_sums(rows: Rows, weights: Tensor, centre: Tensor) -> Tensor:
    values, origin = _array(rows.values), _array(centre, np.float64)[0]
    shares, width = _array(weights, values.dtype), 1 + len(origin)

    def add(part: slice, sums: np.ndarray) -> None:
        _product_sums(values[part], shares[part], origin, sums)

    return _sums(add, len(values), shares.shape[1], width, width)
