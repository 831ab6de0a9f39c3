"""Normally distributed columns."""

import math
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from latentfit.errors import InputError, check_choice
from torch_hmm.emissions.base import Emissions, Sums
from torch_hmm.emissions.diagonal import DiagonalNoise
from torch_hmm.emissions.full import FullNoise
from torch_hmm.emissions.noise import Noise, per_state
from torch_hmm.emissions.rows import Rows
from torch_hmm.emissions.scales import measure
from torch_hmm.parameters import UNVISITED, Scaled, as_floats, ones, per_column, require, unify

FORMS = ("diagonal", "full", "tied", "spherical")


class Gaussian(Emissions):
    """Normal columns with `means` [K] or [K, D], and one of these.

    variances [K, D]: independent columns. variances [K]: spherical, one variance a state.
    covariances [K, D, D]: full. covariances [D, D]: tied, one matrix for all the states.

    No fit takes a variance below `min_variance`.
    """

    kind = "gaussian"
    centre: Tensor

    def __init__(
        self, means: Any, variances: Any = None, covariances: Any = None, min_variance: float = 0.0
    ) -> None:
        super().__init__()
        means = per_column(means, "means")
        self.n_states, self.n_columns = means.shape
        self.raw_means = Scaled(means)
        self.raw_covariances = _noise(means, variances, covariances)
        if not 0 <= min_variance < math.inf:
            raise InputError(f"min_variance must be 0 or more, not {min_variance}")
        self.raw_covariances.least = float(min_variance)
        self.register_buffer("centre", means.sort(0).values[None, (len(means) - 1) // 2].clone())
        self.separable = self.raw_covariances.form != "tied"
        unify(self)

    @classmethod
    def blank(
        cls, n_states: int, n_columns: int, covariance: str = "diagonal", min_variance: float = 0.0
    ) -> Self:
        check_choice("covariance", covariance, FORMS)
        means = ones(n_states, n_columns)
        if covariance in ("diagonal", "spherical"):
            return cls(
                means, means if covariance == "diagonal" else means[:, 0], None, min_variance
            )
        identities = (
            ones(1 if covariance == "tied" else n_states, n_columns, n_columns).tril().triu()
        )
        return cls(means, None, identities[0] if covariance == "tied" else identities, min_variance)

    def options(self) -> dict[str, Any]:
        return {"covariance": self.raw_covariances.form, "min_variance": self.raw_covariances.least}

    @property
    def means(self) -> Tensor:
        return self.raw_means.value()

    @property
    def variances(self) -> Tensor:
        """[K, D], whatever the form."""
        return per_state(self.raw_covariances.variances(), self.n_states).expand(-1, self.n_columns)

    @property
    def covariances(self) -> Tensor:
        """[K, D, D], whatever the form."""
        if isinstance(self.raw_covariances, FullNoise):
            return per_state(self.raw_covariances.matrices(), self.n_states)
        return torch.diag_embed(self.variances)

    def estimates(self) -> dict[str, Tensor]:
        if isinstance(self.raw_covariances, FullNoise) and self.n_columns > 1:
            return super().estimates()
        return {"means": self.means, "variances": self.variances}

    def forward(self, rows: Rows) -> Tensor:
        return self.raw_covariances.log_density(rows, self.means, self.centre)

    def statistics(self, rows: Rows, weights: Tensor) -> dict[str, Tensor]:
        return self.raw_covariances.moments(rows, weights, self.means, self.centre)

    def update(self, sums: Sums) -> None:
        mass = sums["mass"]
        self.raw_means.assign(self.centre + sums["first"] / mass, mass > UNVISITED)
        self.raw_covariances.fit(sums, self.means.double() - self.centre)

    def adapt(self, rows: Rows) -> None:
        centre, spread = (t.to(self.centre.device) for t in measure(rows))
        self.centre.copy_(centre)
        self.raw_covariances.adapt(spread)
        self.raw_means.rebase(self.means, self.variances.sqrt())

    def initialise(self, rows: Rows, weights: Tensor, random: np.random.Generator) -> None:
        if not self.raw_means.frozen:
            self.raw_means.rebase(self.centre)
        super().initialise(rows, weights, random)

    def collapsed(self) -> Tensor:
        return per_state(self.raw_covariances.collapsed(), self.n_states)

    def expected(self) -> Tensor:
        return self.means

    def cdf(self, rows: Rows) -> Tensor:
        standard = (rows.values[:, None].double() - self.means) / self.variances.sqrt()
        return rows.masked(torch.special.ndtr(standard), torch.nan)

    def draw(self, states: Tensor) -> Tensor:
        means = self.means[states]
        runs = states // (self.n_states // len(self.raw_covariances.logs))
        return means + self.raw_covariances.colour(torch.randn_like(means), runs)


def _noise(means: Tensor, variances: Any, covariances: Any) -> Noise:
    if (variances is None) == (covariances is None):
        raise InputError("give either variances or covariances")
    n_states, n_columns = means.shape
    if variances is not None:
        spherical = n_columns > 1 and as_floats(variances, "variances").ndim == 1
        variances = per_column(variances, "variances", means[:, :1] if spherical else means)
        require(variances > 0, variances, "variances", "above 0")
        return DiagonalNoise(variances, spherical)
    matrices, square = as_floats(covariances, "covariances"), (n_columns, n_columns)
    if matrices.shape not in (square, (n_states, *square)):
        raise InputError(
            f"covariances must be {[n_states, *square]}, or {[*square]} if tied, "
            f"not {list(matrices.shape)}"
        )
    return FullNoise(matrices.reshape(-1, *square), tied=matrices.ndim == 2)
