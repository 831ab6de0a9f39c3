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
    unit = identity(matrices.shape[-1], matrices)
    root = torch.linalg.solve_triangular(factor.mT, unit, upper=True)
    return root.masked_fill(failed.bool()[..., None, None], math.nan)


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


def eliminate(blocks: Tensor, pattern: Tensor, gene_pulls: Tensor, mean_pulls: Tensor) -> Products:
    """Inner products under the inverse of each gene's block, and the block's log-determinant.

    blocks: [G, U, M, M], one for each pattern; pattern: [N]; gene_pulls: [G, N, M];
    mean_pulls: [G, U, M, J].
    """
    roots = inverse_root(blocks)
    means = roots.mT @ mean_pulls
    genes = (for_genes(roots, pattern) * gene_pulls[..., None]).sum(-2)
    return Products(
        genes.square().sum(-1),
        (for_genes(means, pattern) * genes[..., None]).sum(-2).mT,
        for_genes(means.square().sum(-2), pattern).mT,
        for_genes(-2 * diagonal(roots).log().sum(-1), pattern),
    )


def for_genes(by_pattern: Tensor, pattern: Tensor) -> Tensor:
    """[G, U, ...] as [G, N, ...]. A lone pattern is left to broadcast."""
    return by_pattern if by_pattern.shape[1] == 1 else by_pattern.index_select(1, pattern)
