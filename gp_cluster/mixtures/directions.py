"""A mixture over the directions of genes, for comparing numbers of clusters.

Standardised rows lie on a sphere, which Gaussians can follow only by adding clusters. This
model says so, and leaves each gene's scale free.
"""

import torch
from torch import Tensor

from gp_cluster.evidence import explain_deviations
from gp_cluster.genes import Genes
from gp_cluster.grid import Grid
from gp_cluster.mixtures.curves import CurveMixture
from gp_cluster.ops.linalg import LOG_2PI, Products

_AMPLITUDE_VARIANCE = 0.3**2
_MOST_STRENGTH = 300


class DirectionMixture(CurveMixture):
    """scale · (gene - level) = amplitude · its cluster's curve + deviation.

    The amplitude is N(1, 0.3²), and is integrated out exactly. So is the scale's logarithm, under
    a flat prior, by Laplace's method; `peak` is the scaled gene's squared length at the mode.
    """

    # A class of one gene could otherwise gain much by pointing at it ever more sharply.
    mean_pseudo_count = 1.0

    def __init__(self, grid: Grid, classes: int, device: torch.device) -> None:
        super().__init__(grid, 1, classes, device)

    def _density(self, found: Products, freedom: Tensor) -> Tensor:
        widening = 1 + _AMPLITUDE_VARIANCE * found.centre
        cross = found.cross / widening
        own = found.own - _AMPLITUDE_VARIANCE * found.cross * cross
        alignment = cross * own.rsqrt()
        peak = (alignment + (alignment.square() + 4 * freedom).sqrt()).square() / 4
        spread = widening * (freedom + peak)
        return 0.5 * (
            freedom * ((peak / own).log() - 2 - LOG_2PI)
            + (peak - found.centre / widening - spread.log() + LOG_2PI)
        )

    def shrink_towards_kernel(self, genes: Genes) -> None:
        """Make the target the kernel that best explains the genes' deviations from their classes.

        With few genes, a free covariance would explain away the clusters themselves. The
        kernel's shape is chosen once, and kept as the classes merge.
        """
        scatter = (self.statistics(genes)["scatter"][0, 0] + self.target) / (len(genes) + 1)
        known = self.kernels.get("deviations")
        self.kernels["deviations"], self.target = explain_deviations(
            self.grid, self.basis, scatter, len(genes), known.shape if known else None
        )
        self.strength.fill_(min(len(self.basis) ** 2, _MOST_STRENGTH))

    def merge_closest(self) -> None:
        """Join the two classes whose union costs least, by Ward's rule."""
        weights, means = self.logits[0].softmax(0), self.means[0]
        differences = means[:, None] - means
        distances = (differences @ self._precisions()[0][0, 0] * differences).sum(-1)
        costs = distances / (1 / weights[:, None] + 1 / weights)
        kept, dropped = divmod(int(costs.fill_diagonal_(torch.inf).argmin()), len(means))
        share = weights[dropped] / (weights[kept] + weights[dropped])
        means[kept] = means[kept].lerp(means[dropped], share)
        self.logits[0, kept] = self.logits[0, kept].logaddexp(self.logits[0, dropped])
        others = [c for c in range(len(means)) if c != dropped]
        self.reorder(torch.tensor(others, device=means.device))
