"""Clusters that share a curve, from which each gene deviates."""

import torch
from torch import Tensor, nn

from gp_cluster.evidence import choose_kernel, explain_deviations
from gp_cluster.genes import Genes
from gp_cluster.grid import Grid, Points
from gp_cluster.likelihood import cluster_information
from gp_cluster.mixtures.base import Components
from gp_cluster.mixtures.curves import CurveMixture
from gp_cluster.mixtures.learned import as_root, root_of_inverse
from gp_cluster.ops.linalg import diagonal, identity, invert
from latentfit.model import Statistics


class SharedMixture(CurveMixture):
    """gene = level + its cluster's curve + deviation, with the curves drawn from a GP.

    The curves are integrated out under the posterior N(means, S Sᵀ), S being `curve_roots` in
    the curves' basis. So the objective is a sum over genes minus a KL term, and a lower bound on
    the marginal likelihood. With hard assignments and no gaps, its best value is that likelihood.
    """

    curve_precision: Tensor
    curve_covariances: Tensor

    def __init__(self, grid: Grid, starts: int, classes: int, device: torch.device) -> None:
        super().__init__(grid, starts, classes, device)
        unit = identity(len(self.curve_basis), self.basis)
        self.curve_roots = nn.Parameter((-10 * unit).repeat(starts, classes, 1, 1))
        self.register_buffer("curve_precision", unit)
        self.register_buffer("curve_covariances", unit.repeat(classes, 1, 1))

    @property
    def _curve_rows(self) -> Tensor:
        """The curves' basis over the grid's points, [E, P]."""
        return self.curve_basis @ self.basis

    def components(self) -> Components:
        precisions, log_dets = self._precisions()
        roots, basis = as_root(self.curve_roots), self.curve_basis
        spreads = (roots @ roots.mT * (basis @ precisions @ basis.mT)).sum((-2, -1))
        return self._components(self.means @ basis.mT @ basis, precisions, log_dets, spreads)

    def _means_prior(self, precisions: Tensor) -> Tensor:
        """-KL(posterior ‖ prior) of the curves."""
        roots = torch.cat(
            [as_root(self.curve_roots), self.curve_basis @ self.means[..., None]], dim=-1
        )
        squares = (self.curve_precision @ roots * roots).sum((-2, -1))
        log_ratios = 2 * diagonal(self.curve_roots).sum(-1) + invert(self.curve_precision)[1]
        return -0.5 * (squares - log_ratios - len(self.curve_basis)).sum(-1)

    def _update_means(self, totals: Statistics, sums: Tensor) -> Tensor:
        weights, basis = totals["weights"][..., None, None], self.curve_basis
        information = weights * self._precisions()[0]
        self.curve_roots.copy_(
            root_of_inverse(self.curve_precision + basis @ information @ basis.mT)
        )
        roots = basis.mT @ as_root(self.curve_roots)
        covariances = roots @ roots.mT
        pulls = totals["pulls"][..., None] + information @ self.means[..., None]
        self.means.copy_((covariances @ pulls)[..., 0])
        return weights * covariances

    def choose_kernels(self, genes: Genes, start: int) -> None:
        """Set the curves' prior and the deviations' target from one start's clusters."""
        totals = self.statistics(genes)
        counts, means = totals["counts"][start], self.means[start]
        scatter = (totals["scatter"][start, 0] + self.target) / (len(genes) + 1)
        deviations, self.target = explain_deviations(self.grid, self.basis, scatter, len(genes))
        shares = counts / (counts + 5)
        moments = (means.mT * shares) @ means / shares.sum() + scatter / len(genes)
        moments, rows = self.curve_basis @ moments @ self.curve_basis.mT, self._curve_rows
        curves = choose_kernel(self.grid, "curves", rows, moments)
        self.curve_precision = invert(rows @ curves.matrix(rows.device) @ rows.mT)[0]
        self.kernels = {"curves": curves, "deviations": deviations}

    def shrink_for(self, genes: int) -> None:
        """Give the target as much weight as this many genes have."""
        self.strength.fill_(genes + len(self.basis))

    def measure_curves(self, genes: Genes) -> None:
        """Set `curve_covariances`, which unlike the bound's allow for the genes' gaps."""
        classes = self.components()
        _, precisions, noise = self._lifted(classes)
        information = self.curve_precision
        for batch in genes.batches((self.load[1],) * 2, shard=False):
            members = self.log_joint(batch, classes)[0][0].softmax(0)
            found, _ = cluster_information(batch, precisions[0], noise, members)
            information = information + self._curve_rows @ found @ self._curve_rows.mT
        self.curve_covariances = invert(information)[0]

    def curves(self, points: Points) -> tuple[Tensor, Tensor]:
        """The curves' posterior means and variances, [K, T]."""
        if self.grid.knots:
            weights = self.grid.interpolation(points.times, points.conditions, self.basis.device)
            rows, residuals = weights @ self._curve_rows.mT, weights.new_zeros(len(points))
        else:
            rows, residuals = self.kernels["curves"].extension(points, self._curve_rows)
        variances = (rows @ self.curve_covariances * rows).sum(-1) + residuals
        return self.means[0] @ self.curve_basis.mT @ rows.mT, variances
