"""The terms that gaps add to the inner products, and their gradient, fused for the CPU.

Each pattern is factored at its own size, where the tensor version pads all to the largest.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from gp_cluster.ops.linalg import Products
from gp_cluster.ops.patterns import Patterns
from latentfit.cpu import kernel, run_threads, split_evenly, thread_count

_WORK_FOR_A_THREAD = 2000


@kernel(fastmath=True, allocates=False)
def _factor(precision: np.ndarray, holes: np.ndarray, size: int, factor: np.ndarray) -> float:
    """Cholesky of the holes' block, with reciprocals on the diagonal; returns its log det."""
    log_det = 0.0
    for a in range(size):
        for b in range(a + 1):
            total = precision[holes[a], holes[b]]
            for c in range(b):
                total -= factor[a, c] * factor[b, c]
            if b < a:
                factor[a, b] = total * factor[b, b]
            else:
                factor[a, a] = 1.0 / math.sqrt(total)
                log_det += math.log(total)
    return log_det


@kernel(fastmath=True, inline=True)
def _solve(factor: np.ndarray, size: int, rows: np.ndarray, row: int) -> None:
    """Multiply one row, in place, by the inverse of the factored block."""
    for a in range(size):
        total = rows[row, a]
        for b in range(a):
            total -= factor[a, b] * rows[row, b]
        rows[row, a] = total * factor[a, a]
    for a in range(size - 1, -1, -1):
        total = rows[row, a]
        for b in range(a + 1, size):
            total -= factor[b, a] * rows[row, b]
        rows[row, a] = total * factor[a, a]


@kernel(fastmath=True, allocates=False)
def _forward(inputs: Any, first: int, last: int, outputs: Any, scratch: Any) -> None:
    values, members, offsets, holes, counts, pulls, precisions = inputs
    own, cross, centre, log_det = outputs
    factor, solved, gene_pull, norms = scratch
    means = pulls.shape[1]
    for g in range(len(precisions)):
        for u in range(first, last):
            size = counts[u]
            if size == 0:
                continue
            block_log_det = _factor(precisions[g], holes[u], size, factor)
            for j in range(means):
                for a in range(size):
                    solved[j, a] = pulls[g, j, holes[u, a]]
                _solve(factor, size, solved, j)
                norms[j] = 0.0
                for a in range(size):
                    norms[j] += solved[j, a] * pulls[g, j, holes[u, a]]
            for place in range(offsets[u], offsets[u + 1]):
                n = members[place]
                for a in range(size):
                    total = 0.0
                    for p in range(values.shape[1]):
                        total += precisions[g, holes[u, a], p] * values[n, p]
                    gene_pull[a] = solved[means, a] = total
                _solve(factor, size, solved, means)
                for j in range(means + 1):
                    total = 0.0
                    for a in range(size):
                        total += gene_pull[a] * solved[j, a]
                    if j < means:
                        cross[g, j, n], centre[g, j, n] = total, norms[j]
                    else:
                        own[g, n], log_det[g, n] = total, block_log_det


@kernel(fastmath=True, allocates=False)
def _backward(
    inputs: Any, first: int, last: int, weights: Any, gradients: Any, scratch: Any
) -> None:
    values, members, offsets, holes, counts, pulls, precisions = inputs
    by_own, by_cross, by_centre, by_log_det = weights
    of_pulls, of_precisions = gradients
    factor, solved, _, centre_weights = scratch
    means = pulls.shape[1]
    for g in range(len(precisions)):
        for u in range(first, last):
            size = counts[u]
            if size == 0:
                continue
            _factor(precisions[g], holes[u], size, factor)
            for j in range(means):
                for a in range(size):
                    solved[j, a] = pulls[g, j, holes[u, a]]
                _solve(factor, size, solved, j)
                centre_weights[j] = 0.0
            log_det_weight = 0.0
            for place in range(offsets[u], offsets[u + 1]):
                n = members[place]
                log_det_weight += by_log_det[g, n]
                for j in range(means):
                    centre_weights[j] += by_centre[g, j, n]
                for a in range(size):
                    total = 0.0
                    for p in range(values.shape[1]):
                        total += precisions[g, holes[u, a], p] * values[n, p]
                    solved[means, a] = total
                _solve(factor, size, solved, means)
                for a in range(size):
                    hole, own = holes[u, a], by_own[g, n] * solved[means, a]
                    total = own
                    for j in range(means):
                        total += by_cross[g, j, n] * solved[j, a]
                        of_pulls[g, j, hole] += by_cross[g, j, n] * solved[means, a]
                    for p in range(values.shape[1]):
                        of_precisions[g, hole, p] += (total + own) * values[n, p]
                    for b in range(size):
                        of_precisions[g, hole, holes[u, b]] -= total * solved[means, b]
            for a in range(size):
                for b in range(size):
                    solved[means, b] = log_det_weight if a == b else 0.0
                _solve(factor, size, solved, means)
                for j in range(means):
                    weighted = centre_weights[j] * solved[j, a]
                    of_pulls[g, j, holes[u, a]] += 2 * weighted
                    for b in range(size):
                        solved[means, b] -= weighted * solved[j, b]
                for b in range(size):
                    of_precisions[g, holes[u, a], holes[u, b]] += solved[means, b]


def _scratch(inputs: Any) -> tuple[np.ndarray, ...]:
    """One thread's room for a factor, for solved rows, and for a number a hole and a mean."""
    _, _, _, holes, _, pulls, _ = inputs
    width, means = holes.shape[1], pulls.shape[1]
    return tuple(map(np.empty, [(width, width), (means + 1, width), width, means]))


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().contiguous().numpy()


class _Gaps(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, values: Tensor, patterns: Patterns, pulls: Tensor, precisions: Tensor
    ) -> tuple[Tensor, ...]:
        count, means, genes = *pulls.shape[:2], len(values)
        work = (np.diff(patterns.offsets) + patterns.counts) * patterns.counts * count
        threads = min(thread_count(), int(work.sum()) // _WORK_FOR_A_THREAD + 1)
        ctx.pieces = split_evenly(work + 1, threads)
        ctx.inputs = inputs = (_array(values), *patterns[1:], _array(pulls), _array(precisions))
        by_gene, by_mean = (count, genes), (count, means, genes)
        outputs = tuple(np.zeros(shape) for shape in (by_gene, by_mean, by_mean, by_gene))
        run_threads(
            lambda piece: _forward(inputs, piece.start, piece.stop, outputs, _scratch(inputs)),
            ctx.pieces,
        )
        return tuple(map(torch.from_numpy, outputs))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *incoming: Tensor) -> tuple[None, None, Tensor, Tensor]:
        inputs, weights = ctx.inputs, tuple(map(_array, incoming))

        def share(piece: slice) -> tuple[np.ndarray, ...]:
            gradients = tuple(map(np.zeros_like, inputs[-2:]))
            _backward(inputs, piece.start, piece.stop, weights, gradients, _scratch(inputs))
            return gradients

        shares = zip(*run_threads(share, ctx.pieces), strict=True)
        of_pulls, of_precisions = (torch.from_numpy(np.sum(parts, axis=0)) for parts in shares)
        return None, None, of_pulls, (of_precisions + of_precisions.mT) / 2


def eliminate_gaps(
    values: Tensor, patterns: Patterns, pulls: Tensor, precisions: Tensor
) -> Products:
    """`linalg.eliminate` over the holes of values [N, P], for pulls Q m shaped [G, J, P]."""
    return Products(*_Gaps.apply(values, patterns, pulls, precisions))
