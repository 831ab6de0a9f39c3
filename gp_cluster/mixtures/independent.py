"""The mixture of zero-mean Gaussian processes, which groups genes by smoothness and noise."""

import numpy as np
import torch
from torch import Tensor, nn

from gp_cluster.grid import Grid, Points
from gp_cluster.kernels import squared_exponential
from gp_cluster.mixtures.base import NOISE_FLOOR, Components, Predictor, Readout
from gp_cluster.ops.linalg import identity, invert
from latentfit.model import Statistics

_SCORING_STEPS = 3
_STEP_SIZES = (0.0, 1.0, 0.4, 0.1, 0.02)
_JITTER, _JITTER_ON_KNOTS = 1e-10, 1e-4


class IndependentMixture(Predictor):
    """Each gene is its own draw from its class's σ_f² exp(-(t - t')² / 2ρ²) + σ_n² δ.

    `log_kernel` holds log σ_f² and log ρ, with time measured in spans of the grid.
    """

    pseudo_count = 0.0
    lags: Tensor
    together: Tensor
    step_sizes: Tensor

    def __init__(self, grid: Grid, starts: int, classes: int, device: torch.device) -> None:
        super().__init__(grid, starts, classes, tied=False, device=device)
        self.log_noise.requires_grad_()
        self.log_kernel = nn.Parameter(self.basis.new_zeros(starts, classes, 2))
        lags, together = self._relation(grid)
        self.register_buffer("lags", lags, persistent=False)
        self.register_buffer("together", together, persistent=False)
        self.register_buffer("step_sizes", lags.new_tensor(_STEP_SIZES), persistent=False)

    def _relation(self, points: Points) -> tuple[Tensor, Tensor]:
        """From these points to the grid's: the lags, and whether the condition is the same."""
        grid, device = self.grid, self.basis.device
        lags = (points.times[:, None] - grid.times) / np.ptp(grid.times)
        together = points.conditions[:, None] == grid.conditions
        return torch.as_tensor(lags, device=device), torch.as_tensor(together, device=device)

    @property
    def hyperparameters(self) -> Tensor:
        """log σ_f², log ρ and log σ_n², shaped [R, K, 3]."""
        return torch.cat([self.log_kernel, self.log_noise[..., None]], dim=-1)

    def assume(self, hyperparameters: Tensor) -> None:
        self.log_kernel.data[:] = hyperparameters[..., :2]
        self.log_noise.data[:] = hyperparameters[..., 2]

    @staticmethod
    def _signal(hyperparameters: Tensor, lags: Tensor, together: Tensor) -> Tensor:
        variance, lengthscale, _ = hyperparameters.exp()[..., None, None].unbind(-3)
        return variance * squared_exponential(lags / lengthscale) * together

    def _covariances(self, hyperparameters: Tensor) -> Tensor:
        variance, _, noise = hyperparameters.exp()[..., None, None].unbind(-3)
        if self.grid.knots:
            nugget = _JITTER_ON_KNOTS * variance
        else:
            nugget = _JITTER * variance + NOISE_FLOOR + noise
        signal = self._signal(hyperparameters, self.lags, self.together)
        return signal + nugget * identity(len(self.grid), signal)

    def components(self) -> Components:
        means = self.basis.new_zeros(*self.logits.shape, len(self.grid))
        return self._components(means, *invert(self._covariances(self.hyperparameters)))

    def m_step(self, totals: Statistics) -> None:
        """Fisher scoring for all classes at once. Of several step sizes, each takes its best."""
        super().m_step(totals)
        counts = totals["counts"][..., None, None]
        scatter, current = totals["scatter"] / counts.clamp(min=1e-9), self.hyperparameters
        for _ in range(_SCORING_STEPS):
            direction = self._scoring_direction(current, scatter) * (counts[..., 0] > 1e-9)
            tried = current + self.step_sizes[:, None, None, None] * direction
            precisions, log_dets = invert(self._covariances(tried))
            losses = (log_dets + (precisions * scatter).sum((-2, -1))).nan_to_num(torch.inf)
            current = tried.take_along_dim(losses.argmin(0)[None, ..., None], dim=0)[0]
        self.assume(current)

    def _scoring_direction(self, hyperparameters: Tensor, scatter: Tensor) -> Tensor:
        covariances = self._covariances(hyperparameters)
        precisions, _ = invert(covariances)
        _, lengthscale, noise = hyperparameters.exp()[..., None, None].unbind(-3)
        signal = self._signal(hyperparameters, self.lags, self.together)
        by_noise = noise * identity(len(self.grid), signal) * (not self.grid.knots)
        by_variance = covariances if self.grid.knots else signal
        slopes = torch.stack([by_variance, signal * (self.lags / lengthscale) ** 2, by_noise], -3)
        whitened = precisions[..., None, :, :] @ slopes
        score = whitened.flatten(-2) @ ((scatter - covariances) @ precisions).flatten(-2)[..., None]
        fisher = whitened.flatten(-2) @ whitened.mT.flatten(-2).mT
        direction = (invert(fisher + 1e-6 * identity(3, fisher))[0] @ score)[..., 0]
        return direction.nan_to_num(0.0).clamp(-2, 2)

    def curves(self, points: Points) -> tuple[Tensor, Tensor]:
        """The mean and variance [K, T] of the curves that each class draws."""
        variances = self.log_kernel[0, :, :1].exp().expand(-1, len(points))
        return torch.zeros_like(variances), variances

    def _between_samples(self, points: Points, noise: bool) -> Readout:
        between = self._signal(self.hyperparameters, *self._relation(points)).flatten(0, 1)
        rows = between @ self.components().precisions.flatten(0, 1)
        prior = (self.log_kernel[..., 0].exp() + noise * self.noise).reshape(-1, 1)
        variances = prior - (rows * between).sum(-1)
        return Readout(torch.zeros_like(variances), rows, variances)
