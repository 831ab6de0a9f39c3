"""Columns with heavy tails."""

import math
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from torch_hmm.emissions.base import Emissions, Sums
from torch_hmm.emissions.diagonal import DiagonalNoise
from torch_hmm.emissions.rows import Rows
from torch_hmm.emissions.scales import measure
from torch_hmm.parameters import UNVISITED, Positive, Scaled, ones, per_column, require, unify

_DOF_RANGE = (0.5, 1e4)
# The factors on the degrees of freedom that an M-step tries before its EM update, which alone
# would crawl. The first is 1, so no step goes downhill.
_FACTORS = (1.0, 1.05, 1 / 1.05, 1.5, 1 / 1.5)


class StudentT(Emissions):
    """Independent columns `means` + `scales` × t, where t has `dof` degrees of freedom.

    Each is [K] or [K, D].
    """

    kind = "student-t"
    separable = True

    def __init__(self, means: Any, scales: Any, dof: Any) -> None:
        super().__init__()
        means = per_column(means, "means")
        scales, dof = per_column(scales, "scales", means), per_column(dof, "dof", means)
        require(scales > 0, scales, "scales", "above 0")
        require(dof > 0, dof, "dof", "above 0")
        self.n_states, self.n_columns = means.shape
        self.raw_means, self.raw_scales = Scaled(means), DiagonalNoise(scales.square())
        self.raw_dof = Positive(dof)
        unify(self)

    @classmethod
    def blank(cls, n_states: int, n_columns: int) -> Self:
        return cls(ones(n_states, n_columns), 1, 8)

    @property
    def means(self) -> Tensor:
        return self.raw_means.value()

    @property
    def scales(self) -> Tensor:
        return self.raw_scales.variances().sqrt()

    @property
    def dof(self) -> Tensor:
        return self.raw_dof.value()

    def _residuals(self, rows: Rows) -> Tensor:
        return rows.values[:, None].double() - self.means

    def forward(self, rows: Rows) -> Tensor:
        dof, scales = self.dof.double(), self.scales
        heights = _log_height(dof) - scales.log()

        def score(block: Rows) -> Tensor:
            tails = torch.log1p((self._residuals(block) / scales).square() / dof)
            return block.masked(heights - (dof + 1) / 2 * tails).sum(2).to(scales.dtype)

        return rows.map_blocks(score, 2 * dof.numel())

    def _candidates(self) -> Tensor:
        dof = self.dof.double()
        return torch.stack([dof, *((dof * factor).clamp(*_DOF_RANGE) for factor in _FACTORS[1:])])

    def statistics(self, rows: Rows, weights: Tensor) -> dict[str, Tensor]:
        """At each candidate: sums over the hidden precisions u that make a t of a normal."""
        dof = self._candidates()[:, None]

        def sums(block: Rows, shares: Tensor) -> Tensor:
            residuals = self._residuals(block)
            shares = block.masked(shares[:, :, None].expand_as(residuals))
            squares = (residuals / self.scales).square()
            pulls = shares * (dof + 1) / (dof + squares)
            moment = pulls * residuals
            terms = (shares * torch.log1p(squares / dof), pulls, moment, moment * residuals)
            return torch.stack([term.sum(1) for term in terms])

        found = rows.sum_blocks(sums, weights, 2 * dof.numel())
        return {"exposure": rows.exposure(weights.double()), "candidates": found}

    def update(self, sums: Sums) -> None:
        exposure, dof = sums["exposure"], self._candidates()
        fits = exposure * _log_height(dof) - (dof + 1) / 2 * sums["candidates"][0]
        best = fits.argmax(0, keepdim=True) * self.raw_dof.logs.requires_grad
        dof = dof.gather(0, best)[0]
        tails, pulls, first, second = sums["candidates"].take_along_dim(best[None], 1)[:, 0]
        self._move(exposure, pulls, first, second)
        mean_log = torch.digamma((dof + 1) / 2) - (dof / 2).log() - tails / exposure
        improved = 2 * _gamma_shape(pulls / exposure - mean_log - 1)
        bounded = improved.clamp(dof.clamp_max(_DOF_RANGE[0]), dof.clamp_min(_DOF_RANGE[1]))
        self.raw_dof.assign(bounded, exposure > UNVISITED)

    def _move(self, exposure: Tensor, pulls: Tensor, first: Tensor, second: Tensor) -> None:
        """Update the means and scales from weighted sums of the residuals' powers."""
        before = self.means.double()
        self.raw_means.assign(before + first / pulls, exposure > UNVISITED)
        shift = self.means - before
        scatter = second - shift * (2 * first - shift * pulls)
        self.raw_scales.fit_scatter(scatter, exposure)

    def adapt(self, rows: Rows) -> None:
        self.raw_scales.adapt(measure(rows)[1].to(self.means.device))
        self.raw_means.rebase(self.means, self.scales)

    def initialise(self, rows: Rows, weights: Tensor, random: np.random.Generator) -> None:
        centre = measure(rows)[0].to(self.means.dtype)
        if not self.raw_means.frozen:
            self.raw_means.rebase(centre)
        sums = self.raw_scales.moments(rows, weights, self.means, centre)
        shift = self.means.double() - centre
        first = sums["first"] - shift * sums["mass"]
        second = sums["second"] - shift * (sums["first"] + first)
        self._move(sums["mass"], sums["mass"], first, second)

    def collapsed(self) -> Tensor:
        return self.raw_scales.collapsed()

    def expected(self) -> Tensor:
        return self.means

    def cdf(self, rows: Rows) -> Tensor:
        from scipy.special import stdtr

        standard = (self._residuals(rows) / self.scales).cpu().numpy()
        below = torch.from_numpy(stdtr(self.dof.cpu().numpy(), standard))
        return rows.masked(below.to(rows.values.device), torch.nan)

    def draw(self, states: Tensor) -> Tensor:
        standard = torch.distributions.StudentT(self.dof[states]).sample()
        return self.means[states] + self.scales[states] * standard


def _log_height(dof: Tensor) -> Tensor:
    return torch.lgamma((dof + 1) / 2) - torch.lgamma(dof / 2) - (math.pi * dof).log() / 2


def _gamma_shape(gap: Tensor) -> Tensor:
    """The a with log a - digamma(a) = gap, by Newton's method on 1 / a."""
    gap = gap.clamp_min(1e-9)
    shape = (3 - gap + ((gap - 3).square() + 24 * gap).sqrt()) / (12 * gap)
    for _ in range(3):
        error = shape.log() - torch.digamma(shape) - gap
        shape = 1 / (1 / shape + error / (shape - shape.square() * torch.polygamma(1, shape)))
    return shape
