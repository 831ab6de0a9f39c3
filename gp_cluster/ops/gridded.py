"""Genes measured in the same columns, with gaps.

With Q the precision of all columns and M a gene's missing ones, its observed values have the
precision Q - Q[:, M] Q[M, M]⁻¹ Q[M, :]. So complete data costs matrix products, and each pattern
of gaps one Cholesky factor of its own small size.
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from gp_cluster.ops.linalg import (
    Products,
    apply_for_genes,
    eliminate,
    for_genes,
    identity,
    inverse_root,
)
from gp_cluster.ops.patterns import find_patterns
from latentfit.settings import Backend


class GriddedGenes:
    """values: [N, P], with anything where `missing`. Any noise is part of the covariance.

    `observed` counts each gene's values: [N], or [1] where none is missing.
    """

    def __init__(self, values: Tensor, missing: np.ndarray | None, backend: Backend) -> None:
        self.values, self.patterns = values.contiguous(), None
        self.observed = values.new_full([1], values.shape[1])
        self._fused = backend == "numba" and not values.requires_grad
        if missing is None or not missing.any():
            return
        on_device = partial(torch.as_tensor, device=values.device)
        self.values = self.values.masked_fill(on_device(missing), 0.0)
        self.patterns = patterns = find_patterns(missing)
        self.observed = self.observed - on_device(patterns.counts[patterns.of_gene])
        self._pattern, self._holes = on_device(patterns.of_gene), on_device(patterns.holes)
        self._is_hole = on_device(np.arange(patterns.holes.shape[1]) < patterns.counts[:, None])

    def products(self, means: Tensor, precisions: Tensor, noise: Tensor | None = None) -> Products:
        """Differentiable, for means [G, J, P] and symmetric precisions [G, P, P]."""
        pulls = means @ precisions
        cross, centre = pulls @ self.values.mT, (pulls * means).sum(-1, keepdim=True)
        own, gaps = self._terms(pulls, precisions)
        if gaps is None:
            return Products(own, cross, centre, own.new_zeros(len(own), 1))
        return Products(own - gaps.own, cross - gaps.cross, centre - gaps.centre, gaps.log_det)

    def distances(self, precisions: Tensor) -> Tensor:
        """`own + log_det` of `products`, [G, N], which is all that a mean of zero needs."""
        own, gaps = self._terms(precisions.detach()[:, :0], precisions)
        return own if gaps is None else own - gaps.own + gaps.log_det

    def _terms(self, pulls: Tensor, precisions: Tensor) -> tuple[Tensor, Products | None]:
        """yᵀ Q y with the gaps at zero, and what the gaps take from each product."""
        if self._fused:
            from gp_cluster.ops.cpu_forms import quadratic_forms
            from gp_cluster.ops.cpu_gaps import eliminate_gaps

            gaps = self.patterns and eliminate_gaps(self.values, self.patterns, pulls, precisions)
            return quadratic_forms(self.values, precisions), gaps
        gene_pulls = self.values @ precisions
        own = (gene_pulls * self.values).sum(-1)
        if self.patterns is None:
            return own, None
        blocks, gene_pulls = self._blocks(precisions), self._at_gene_holes(gene_pulls)
        return own, eliminate(blocks, self._pattern, gene_pulls, self._at_holes(pulls))

    def project(
        self, means: Tensor, precisions: Tensor, noise: Tensor | None, rows: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Posterior means and variances [G, N, T] of `rows` [G, T, P] times (x - mean), where x
        is a gene's complete vector and `means` is [G, P]."""
        residuals = self.values - means[:, None]
        if self.patterns is None:
            return residuals @ rows.mT, torch.zeros_like(rows.mT[:, :1])
        roots = inverse_root(self._blocks(precisions))
        pulls = self._at_gene_holes(residuals @ precisions)
        shifts = apply_for_genes(roots @ roots.mT, self._pattern, pulls)
        holes = self._holes[self._pattern].expand_as(shifts)
        variances = (roots.mT @ self._at_holes(rows)).square().sum(-2)
        completed = residuals.scatter_add(2, holes, -shifts)
        return completed @ rows.mT, for_genes(variances, self._pattern)

    def _blocks(self, precisions: Tensor) -> Tensor:
        """Q[M, M] for each pattern, padded with the identity: [G, U, M, M]."""
        blocks = precisions[:, self._holes[:, :, None], self._holes[:, None]]
        inside = self._is_hole[:, :, None] & self._is_hole[:, None]
        return torch.where(inside, blocks, identity(self._holes.shape[1], blocks))

    def _at_holes(self, rows: Tensor) -> Tensor:
        """[G, J, P] at each pattern's holes: [G, U, M, J]."""
        return rows.mT[:, self._holes] * self._is_hole[..., None]

    def _at_gene_holes(self, rows: Tensor) -> Tensor:
        """[G, N, P] at each gene's own holes: [G, N, M]."""
        holes = self._holes[self._pattern].expand(len(rows), -1, -1)
        return rows.gather(2, holes) * self._is_hole[self._pattern]
