"""The model that predicts single genes: their curves, and their missing values.

Clustering sets a gene's level and amplitude aside, but they say much about its other values. So
prediction has a mixture of its own, on rows that are not standardised.
"""

import torch
from torch import Tensor

from gp_cluster.evidence import choose_kernel, refit_kernel
from gp_cluster.genes import Genes
from gp_cluster.grid import Grid, Points
from gp_cluster.mixtures.base import Predictor, Readout
from gp_cluster.mixtures.learned import LearnedMixture
from gp_cluster.ops.linalg import Products

_TAILS = 5.0


class Smoother(LearnedMixture, Predictor):
    """A mixture of Student-t processes, each with a learned mean and covariance.

    The heavy tails give a noisy gene a wide band. Predictions average over all R starts.
    """

    def __init__(self, grid: Grid, starts: int, classes: int, device: torch.device) -> None:
        super().__init__(grid, starts, classes, tied=False, device=device)

    def _density(self, found: Products, freedom: Tensor) -> Tensor:
        distances = found.own - 2 * found.cross + found.centre
        power = (_TAILS + freedom) / 2
        return -power * torch.log1p(distances.clamp(min=0) / _TAILS)

    def _variance_scales(self, found: Products, freedom: Tensor) -> Tensor:
        distances = found.own - 2 * found.cross + found.centre
        # A covariance estimated from few genes makes them look more predictable than they are.
        support = self.logits.exp() + self.strength
        caution = (support / (support - len(self.basis)))[..., None]
        return caution * (_TAILS + distances) / (_TAILS + freedom - 2)

    def pool(self, genes: Genes) -> None:
        """Make the target the classes' pooled covariance, itself shrunk towards a kernel."""
        size = len(self.basis)
        scatter = (self.statistics(genes)["scatter"].sum(1).mean(0) + self.target) / (
            len(genes) + 1
        )
        kernel = choose_kernel(self.grid, "deviations", self.basis, scatter)
        self.target = scatter.lerp(kernel.matrix(scatter.device), size / (len(genes) + size))
        self.strength.fill_(3 * size)
        self.kernels["deviations"] = kernel

    def choose_kernels(self) -> None:
        """Find the kernels that carry the means and covariances to other times."""
        means, weights = self.means.flatten(0, 1), self.logits.softmax(-1).flatten()
        moments = (means.mT * weights) @ means / weights.sum() + 1e-3 * self.target
        self.kernels["curves"] = choose_kernel(self.grid, "means", self.basis, moments)
        covariances = self.covariances().flatten(0, 1)
        self.kernels["deviations"] = refit_kernel(
            self.kernels["deviations"], self.basis, covariances
        )

    def _between_samples(self, points: Points, noise: bool) -> Readout:
        of_means, uncertainty = self.kernels["curves"].extension(points, self.basis)
        rows, variances = self.kernels["deviations"].extension(points, self.basis, noise)
        return Readout(self.means.flatten(0, 1) @ of_means.mT, rows, variances + uncertainty)
