"""Genes measured in the same columns, with gaps.

With Q the precision of all columns and M a gene's missing ones, its observed values have the
precision Q - Q[:, M] Q[M, M]⁻¹ Q[M, :]. So complete data costs matrix products, and each pattern
of gaps one Cholesky factor of its own small size.
"""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from gp_cluster.ops.linalg import Products, eliminate, for_genes, identity, inverse_root
from gp_cluster.ops.patterns import find_patterns
from latentfit.settings import Backend


class GriddedGenes:
    """values: [N, P], with anything where `missing`. Any noise is part of the covariance."""

    def __init__(self, values: Tensor, missing: np.ndarray, backend: Backend) -> None:
        device = values.device
        absent = torch.as_tensor(missing, device=device)
        self.values = values.masked_fill(absent, 0.0).contiguous()
        self.observed = (~absent).sum(1).to(values.dtype)
        self.patterns = patterns = find_patterns(missing)
        self.backend = backend
        self._pattern = torch.as_tensor(patterns.of_gene, device=device)
        self._holes = torch.as_tensor(patterns.holes, device=device)
        is_hole = np.arange(patterns.holes.shape[1]) < patterns.counts[:, None]
        self._is_hole = torch.as_tensor(is_hole, device=device)

    def products(self, means: Tensor, precisions: Tensor, noise: Tensor | None = None) -> Products:
        """Differentiable, for means [G, J, P] and symmetric precisions [G, P, P]."""
        pulls = means @ precisions
        own = self._quadratic_forms(precisions)
        cross, centre = pulls @ self.values.mT, (pulls * means).sum(-1, keepdim=True)
        if not self._holes.numel():
            return Products(own, cross, centre, own.new_zeros(len(own), 1))
        if self.backend == "numba" and not self.values.requires_grad:
            from gp_cluster.ops.cpu import eliminate_gaps

            gaps = eliminate_gaps(self.values, self.patterns, pulls, precisions)
        else:
            gene_pulls = self._at_gene_holes(self.values @ precisions)
            blocks = self._blocks(precisions)
            gaps = eliminate(blocks, self._pattern, gene_pulls, self._at_holes(pulls))
        return Products(own - gaps.own, cross - gaps.cross, centre - gaps.centre, gaps.log_det)

    def project(
        self, means: Tensor, precisions: Tensor, noise: Tensor | None, rows: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Posterior means and variances [G, N, T] of `rows` [G, T, P] times (x - mean), where x
        is a gene's complete vector and `means` is [G, P]."""
        residuals = self.values - means[:, None]
        roots = inverse_root(self._blocks(precisions))
        pulls = self._at_gene_holes(residuals @ precisions)
        shifts = (for_genes(roots @ roots.mT, self._pattern) * pulls[..., None]).sum(-2)
        holes = self._holes[self._pattern].expand_as(shifts)
        variances = (roots.mT @ self._at_holes(rows)).square().sum(-2)
        completed = residuals.scatter_add(2, holes, -shifts)
        return completed @ rows.mT, for_genes(variances, self._pattern)

    def _quadratic_forms(self, precisions: Tensor) -> Tensor:
        if 2 * len(precisions) < self.values.shape[1]:
            return ((self.values @ precisions) * self.values).sum(-1)
        return precisions.flatten(1) @ self._outer_products.mT

    @cached_property
    def _outer_products(self) -> Tensor:
        """[N, P²], with which many precisions cost a single matrix product."""
        return (self.values[:, :, None] * self.values[:, None]).flatten(1)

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
