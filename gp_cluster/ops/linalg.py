"""Batched linear algebra that never waits for the device."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

LOG_2PI = math.log(2 * math.pi)


class Products(NamedTuple):
    """Inner products of genes y and means m under the precision of each gene's observed values.

    The squared Mahalanobis distance of y from m is `own - 2 * cross + centre`. A last axis of 1
    stands for all genes.
    """

    own: Tensor  # y·y, [G, N]
    cross: Tensor  # y·m, [G, J, N]
    centre: Tensor  # m·m, [G, J, N]
    log_det: Tensor  # what the gene adds to the log-determinant of the covariance, [G, N]


def identity(size: int, like: Tensor) -> Tensor:
    return torch.eye(size, dtype=like.dtype, device=like.device)


def diagonal(matrices: Tensor) -> Tensor:
    return matrices.diagonal(dim1=-2, dim2=-1)


def inverse_root(matrices: Tensor) -> Tensor:
    """Upper triangular U with U Uᵀ the inverse; NaN where a matrix is not positive definite."""
    factor, failed = torch.linalg.cholesky_ex(matrices)
    diagonal(factor).masked_fill_(failed.bool()[..., None], math.nan)
    unit = identity(matrices.shape[-1], matrices)
    return torch.linalg.solve_triangular(factor.mT, unit, upper=True)


class _Inverse(torch.autograd.Function):
    """Its own derivative is two products, where autograd's goes back through the factor."""

    @staticmethod
    def forward(ctx: Any, matrices: Tensor) -> tuple[Tensor, Tensor]:
        root = inverse_root(matrices)
        inverse = root @ root.mT
        ctx.save_for_backward(inverse)
        return inverse, -2 * diagonal(root).log().sum(-1)

    @staticmethod
    def backward(ctx: Any, of_inverse: Tensor, of_log_det: Tensor) -> Tensor:
        (inverse,) = ctx.saved_tensors
        return of_log_det[..., None, None] * inverse - inverse @ of_inverse @ inverse


def invert(matrices: Tensor) -> tuple[Tensor, Tensor]:
    """The inverses of positive definite matrices, and the matrices' own log-determinants."""
    return _Inverse.apply(matrices)


class _Solve(torch.autograd.Function):
    """Its derivative is of low rank, and costs less than that of a whole inverse."""

    @staticmethod
    def forward(ctx: Any, matrices: Tensor, columns: Tensor) -> tuple[Tensor, Tensor]:
        inverse, log_det = invert(matrices)
        solved = inverse @ columns
        ctx.save_for_backward(inverse, solved)
        return solved, log_det

    @staticmethod
    def backward(ctx: Any, of_solved: Tensor, of_log_det: Tensor) -> tuple[Tensor, Tensor]:
        inverse, solved = ctx.saved_tensors
        of_columns = inverse @ of_solved
        return (-of_columns @ solved.mT).addcmul_(of_log_det[..., None, None], inverse), of_columns


def eliminate(
    blocks: Tensor, pattern: Tensor | None, gene_pulls: Tensor, mean_pulls: Tensor
) -> Products:
    """Inner products under the inverse of each gene's block, and the block's log-determinant.

    blocks: [G, U, M, M], one for each pattern; pattern: [N], or None where each gene has its own;
    gene_pulls: [G, N, M]; mean_pulls: [G, U, M, J].
    """
    if pattern is None:
        means = mean_pulls.expand(*gene_pulls.shape, -1)
        columns = torch.cat([gene_pulls[..., None], means], -1)
        solved, log_dets = _Solve.apply(blocks, columns)
        squares, cross = (solved * columns).sum(-2), (solved[..., :1] * means).sum(-2)
        return Products(squares[..., 0], cross.mT, squares[..., 1:].mT, log_dets)
    inverses, log_dets = invert(blocks)
    solved = apply_for_genes(inverses, pattern, gene_pulls)
    return Products(
        (solved * gene_pulls).sum(-1),
        apply_for_genes(mean_pulls, pattern, solved).mT,
        for_genes((inverses @ mean_pulls * mean_pulls).sum(-2), pattern).mT,
        for_genes(log_dets, pattern),
    )


def apply_for_genes(matrices: Tensor, pattern: Tensor | None, rows: Tensor) -> Tensor:
    """Each gene's row [G, N, M] times its pattern's matrix [G, U, M, J]: [G, N, J]."""
    if matrices.shape[1] == 1:
        return rows @ matrices[:, 0]
    return (for_genes(matrices, pattern) * rows[..., None]).sum(-2)


def for_genes(by_pattern: Tensor, pattern: Tensor | None) -> Tensor:
    """[G, U, ...] as [G, N, ...]. A lone pattern is left to broadcast."""
    if pattern is None or by_pattern.shape[1] == 1:
        return by_pattern
    return by_pattern.index_select(1, pattern)
