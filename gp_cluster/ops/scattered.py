"""Genes measured at times of their own: y = A x + noise, with x the gene's values at P knots."""

import torch
from torch import Tensor

from gp_cluster.ops.linalg import Products, apply_for_genes, eliminate, for_genes, inverse_root


class ScatteredGenes:
    """values: [N, S], zero where absent. designs: [U, S, P], the distinct A, with rows of zeros
    where a value is absent. pattern: [N], each gene's design, or None where U is N.

    `noise` is the precision of the noise, shaped [G]. `log_det` leaves out its logarithm.
    """

    def __init__(self, values: Tensor, designs: Tensor, pattern: Tensor | None) -> None:
        self.observed = for_genes(designs.ne(0).any(-1).sum(1)[None], pattern)[0].to(values.dtype)
        self._pattern = pattern
        self._grams = designs.mT @ designs
        self._sums = apply_for_genes(designs[None], pattern, values[None])[0]
        self._squares = values.square().sum(1)

    def products(self, means: Tensor, precisions: Tensor, noise: Tensor) -> Products:
        """Differentiable, for means [G, J, P] and symmetric precisions [G, P, P]."""
        pulls = means @ precisions
        blocks, gene_pulls = self._blocks(precisions, noise), noise[:, None, None] * self._sums
        found = eliminate(blocks, self._pattern, gene_pulls, pulls.mT[:, None])
        own = noise[:, None] * self._squares - found.own
        centre = (pulls * means).sum(-1, keepdim=True) - found.centre
        return Products(own, found.cross, centre, found.log_det)

    def project(
        self, means: Tensor, precisions: Tensor, noise: Tensor, rows: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Posterior means and variances [G, N, T] of `rows` [G, T, P] times (x - mean), where
        `means` is [G, P]."""
        roots = inverse_root(self._blocks(precisions, noise))
        pulls = noise[:, None, None] * self._sums + means[:, None] @ precisions
        at_knots = apply_for_genes(roots @ roots.mT, self._pattern, pulls)
        variances = (rows[:, None] @ roots).square().sum(-1)
        return (at_knots - means[:, None]) @ rows.mT, for_genes(variances, self._pattern)

    def _blocks(self, precisions: Tensor, noise: Tensor) -> Tensor:
        """The posterior precision of x for each design: [G, U, P, P]."""
        return torch.addcmul(precisions[:, None], noise[:, None, None, None], self._grams)
