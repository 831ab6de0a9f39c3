"""Mixtures of curves: a class has one value at each time, for all the replicates there."""

import torch
from torch import Tensor

from gp_cluster.grid import Grid
from gp_cluster.mixtures.base import contrasts
from gp_cluster.mixtures.learned import LearnedMixture
from gp_cluster.ops.linalg import invert


class CurveMixture(LearnedMixture):
    """gene = level + its class's curve + deviation, with one covariance for all classes.

    The orthonormal rows of `curve_basis` [E, D] span the means on which replicates agree. So a
    fault in one sample is a deviation, and cannot make a cluster.
    """

    centred = True
    curve_basis: Tensor

    def __init__(self, grid: Grid, starts: int, classes: int, device: torch.device) -> None:
        super().__init__(grid, starts, classes, tied=True, device=device)
        groups = torch.as_tensor(grid.replicate_groups, device=device).double()
        spanning = contrasts(len(groups), device) @ groups @ self.basis.mT
        factor = torch.linalg.cholesky(spanning @ spanning.mT)
        orthonormal = torch.linalg.solve_triangular(factor, spanning, upper=False)
        self.register_buffer("curve_basis", orthonormal, persistent=False)

    def begin(self, means: Tensor, covariance: Tensor, noise: Tensor) -> None:
        super().begin(means, covariance, noise)
        self.means.data = self._nearest_allowed(self.means.data)

    def _nearest_allowed(self, means: Tensor) -> Tensor:
        """The curves closest to these means, as the covariance measures distance."""
        if not self.grid.replicated:
            return means
        pulls = self._precisions()[0][:, 0] @ self.curve_basis.mT
        return means @ pulls @ invert(self.curve_basis @ pulls)[0] @ self.curve_basis
