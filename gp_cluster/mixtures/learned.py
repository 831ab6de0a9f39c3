"""Mixtures whose covariances are learned from the genes, and shrunk towards a target."""

from typing import Any

import torch
from torch import Tensor, nn

from gp_cluster.evidence import ChosenKernel
from gp_cluster.grid import Grid
from gp_cluster.mixtures.base import Components, Mixture
from gp_cluster.ops.linalg import diagonal, identity, inverse_root, invert
from latentfit.model import Statistics


def as_root(parameter: Tensor) -> Tensor:
    """The upper triangular matrix whose diagonal is stored as its logarithm."""
    return parameter.triu(1) + diagonal(parameter).exp().diag_embed()


def root_of_inverse(matrices: Tensor) -> Tensor:
    """The parameter for which U = as_root(parameter) has U Uᵀ as the matrices' inverse."""
    root = inverse_root(matrices)
    return root.triu(1) + diagonal(root).log().diag_embed()


class LearnedMixture(Mixture):
    """Free means, and covariances Σ with the log-prior -strength · KL(N(0, target) ‖ N(0, Σ)).

    The M-step then gives Σ = (scatter + strength · target) / (genes + strength).
    """

    mean_pseudo_count = 0.2
    target: Tensor
    strength: Tensor

    def __init__(
        self, grid: Grid, starts: int, classes: int, tied: bool, device: torch.device
    ) -> None:
        super().__init__(grid, starts, classes, tied, device)
        size = len(self.basis)
        self.means = nn.Parameter(self.basis.new_zeros(starts, classes, size))
        self.precision_roots = nn.Parameter(self.basis.new_zeros(*self.log_noise.shape, size, size))
        self.register_buffer("target", identity(size, self.basis))
        self.register_buffer("strength", self.basis.new_tensor(size))
        self.kernels: dict[str, ChosenKernel] = {}

    def begin(self, means: Tensor, covariance: Tensor, noise: Tensor) -> None:
        """Start from these means [R, K, P], with `covariance` [P, P] as value and as target."""
        self.target = self.basis @ covariance @ self.basis.mT
        self.means.data = means @ self.basis.mT
        self.precision_roots.data[:] = root_of_inverse(self.target)
        self.log_noise.data[:] = noise.log()

    def _precisions(self) -> tuple[Tensor, Tensor]:
        root = as_root(self.precision_roots)
        return root @ root.mT, -2 * diagonal(self.precision_roots).sum(-1)

    def covariances(self) -> Tensor:
        """[R, C, D, D]"""
        root = as_root(self.precision_roots)
        inverse = torch.linalg.solve_triangular(root, identity(len(self.basis), root), upper=True)
        return inverse.mT @ inverse

    def components(self) -> Components:
        return self._components(self.means, *self._precisions())

    def log_prior(self) -> Tensor:
        precisions, log_dets = self._precisions()
        offset = invert(self.target)[1] + len(self.basis)
        divergence = ((precisions * self.target).sum((-2, -1)) + log_dets - offset).sum(-1) / 2
        return super().log_prior() - self.strength * divergence + self._means_prior(precisions)

    def _means_prior(self, precisions: Tensor) -> Tensor:
        pulls = (precisions @ self.means[..., None])[..., 0]
        return -0.5 * self.mean_pseudo_count * (pulls * self.means).sum((1, 2))

    def _nearest_allowed(self, means: Tensor) -> Tensor:
        return means

    def _update_means(self, totals: Statistics, sums: Tensor) -> Tensor:
        """Set the means, and return what they add to each class's scatter, [R, K, D, D]."""
        weights = totals["weights"][..., None]
        free = (sums + weights * self.means) / (weights + self.mean_pseudo_count)
        self.means.copy_(self._nearest_allowed(free))
        return self.mean_pseudo_count * self.means[..., :, None] * self.means[..., None, :]

    def m_step(self, totals: Statistics) -> None:
        super().m_step(totals)
        sums = (self.covariances() @ totals["pulls"][..., None])[..., 0]
        before = self.means.clone()
        added = self._update_means(totals, sums)
        moves = self.means - before
        half = moves[..., :, None] * (totals["weights"][..., None] * moves / 2 - sums)[..., None, :]
        scatter = totals["scatter"]
        scatter = scatter + (added + half + half.mT).sum_to_size(scatter.shape)
        counts = totals["counts"].sum_to_size(self.log_noise.shape)[..., None, None]
        covariances = (scatter + self.strength * self.target) / (counts + self.strength)
        self.precision_roots.copy_(root_of_inverse(covariances))

    def to_json(self) -> dict[str, Any]:
        return super().to_json() | {role: kernel.to_json() for role, kernel in self.kernels.items()}

    def restore(self, saved: dict[str, Any]) -> None:
        super().restore(saved)
        roles = ("curves", "deviations")
        self.kernels = {role: ChosenKernel.from_json(self.grid, saved[role]) for role in roles}
