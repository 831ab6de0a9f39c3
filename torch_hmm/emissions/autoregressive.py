"""Gaussian columns that depend linearly on the steps before."""

from typing import Any, Self

import torch
from torch import Tensor

from latentfit.errors import InputError
from torch_hmm import kernels
from torch_hmm.emissions.base import Emissions, Sums
from torch_hmm.emissions.full import FullNoise
from torch_hmm.emissions.quadratics import product_sums, with_ones
from torch_hmm.emissions.regression import regress
from torch_hmm.emissions.rows import Rows, real_rows
from torch_hmm.emissions.scales import measure
from torch_hmm.inputs import Values, edges
from torch_hmm.limits import MAX_LAGS, check_count
from torch_hmm.parameters import UNVISITED, Scaled, as_floats, ones, per_column, require, unify


class Autoregressive(Emissions):
    """x[t] = intercepts + Σ coefficients[:, lag - 1] @ x[t - lag] + Gaussian noise.

    `intercepts` is [K, D], `coefficients` [K, p, D, D] and `covariances` [K, D, D]; for one column
    they may be [K], [K, p] and `variances` [K]. The likelihood is conditional on each sequence's
    first p steps, and leaves out a step that has a missing cell or follows one within p steps.
    """

    kind = "autoregressive"
    separable = True
    centre: Tensor

    def __init__(
        self, intercepts: Any, coefficients: Any, variances: Any = None, covariances: Any = None
    ) -> None:
        super().__init__()
        intercepts, lags = (
            per_column(intercepts, "intercepts"),
            as_floats(coefficients, "coefficients"),
        )
        self.n_states, self.n_columns = count, width = intercepts.shape
        lags = lags.reshape(len(lags), -1, 1, 1) if 1 <= lags.ndim <= 2 else lags
        if lags.ndim != 4 or (len(lags), *lags.shape[2:]) != (count, width, width):
            raise InputError(f"coefficients must be [{count}, p, {width}, {width}]")
        if (variances is None) == (covariances is None):
            raise InputError("give either variances or covariances")
        if variances is not None:
            variances = per_column(variances, "variances", intercepts)
            require(variances > 0, variances, "variances", "above 0")
            covariances = torch.diag_embed(variances)
        covariances = as_floats(covariances, "covariances")
        if covariances.shape != (count, width, width):
            raise InputError(f"covariances must be {[count, width, width]}")
        self.memory = lags.shape[1]
        # The regression of x - centre on 1 and on each lag of it, [K, D, 1 + p D].
        lags = lags.to(intercepts.device).transpose(1, 2).flatten(2)
        self.raw_coefficients = Scaled(torch.cat([intercepts[:, :, None], lags], 2))
        self.raw_covariances = FullNoise(covariances)
        self.register_buffer("centre", torch.zeros_like(intercepts[:1]))
        unify(self)

    @classmethod
    def blank(cls, n_states: int, n_columns: int, order: int = 1) -> Self:
        check_count("lags", order, MAX_LAGS)
        lags = 0 * ones(n_states, order, n_columns, n_columns)
        return cls(0 * ones(n_states, n_columns), lags, 1)

    def options(self) -> dict[str, Any]:
        return {"order": self.memory}

    @property
    def coefficients(self) -> Tensor:
        return (
            self.raw_coefficients.value()[:, :, 1:].unflatten(2, (self.memory, -1)).transpose(1, 2)
        )

    @property
    def intercepts(self) -> Tensor:
        return self._intercepts_about(torch.zeros_like(self.centre))

    @property
    def covariances(self) -> Tensor:
        return self.raw_covariances.matrices()

    def _intercepts_about(self, centre: Tensor) -> Tensor:
        moved = (self.centre - centre)[0]
        return self.raw_coefficients.value()[:, :, 0] + moved - self.coefficients.sum(1) @ moved

    def estimates(self) -> dict[str, Tensor]:
        return {"intercepts": self.intercepts, **super().estimates()}

    def prepare(self, values: Values, offsets: Tensor | None, dtype: torch.dtype) -> Rows:
        """Rows of the p lags, nearest first, and then the step itself."""
        rows = real_rows(values, offsets, dtype)
        bounds = edges(offsets, rows.n_steps)
        age = torch.arange(rows.n_steps, device="cpu") - bounds[:-1].repeat_interleave(
            bounds.diff()
        )
        usable = (age >= self.memory).to(rows.values.device)[:, None]
        lags = [*range(1, self.memory + 1), 0]
        if rows.present is not None:
            whole = rows.present.all(1, keepdim=True)
            usable = torch.stack([usable, *(whole.roll(lag, 0) for lag in lags)]).all(0)
        windows = torch.cat([rows.values.roll(lag, 0) for lag in lags], 1) * usable
        return Rows(windows, usable.expand_as(windows))

    def _current(self, rows: Rows) -> Rows:
        assert rows.present is not None
        return Rows(rows.values[:, -self.n_columns :], rows.present[:, -self.n_columns :])

    def _centres(self) -> Tensor:
        return self.centre.repeat(1, self.memory + 1)

    def _to_noise(self) -> Tensor:
        """What turns (1, row - centre) into the noise, [K, D, 1 + (p + 1) D] in float64."""
        regression = self.raw_coefficients.value().double()
        return torch.cat([-regression, torch.diag_embed(torch.ones_like(regression[..., 0]))], 2)

    def forward(self, rows: Rows) -> Tensor:
        assert rows.present is not None
        scores = self.raw_covariances.log_density_after(rows, self._to_noise(), self._centres())
        return scores.where(rows.present[:, :1], 0)

    def statistics(self, rows: Rows, weights: Tensor) -> dict[str, Tensor]:
        assert rows.present is not None
        usable, fused = weights * rows.present[:, :1], self.raw_covariances.fused
        return {"products": product_sums(rows, usable, self._centres(), fused)}

    def update(self, sums: Sums) -> None:
        products, width = sums["products"], self.n_columns
        sizes, mass = products.diagonal(dim1=1, dim2=2), products[:, 0, :1]
        lower, _ = regress(products, sizes, products.shape[1] - width)
        self.raw_coefficients.assign(-lower[:, -width:, :-width], mass[:, :, None] > UNVISITED)
        to_noise = self._to_noise()
        scatter = to_noise @ products @ to_noise.mT
        self.raw_covariances.fit_scatter(scatter, mass, sizes[:, -width:])

    def adapt(self, rows: Rows) -> None:
        centre, spread = (t.to(self.centre) for t in measure(self._current(rows)))
        regression = self.raw_coefficients.value()
        regression[:, :, 0] = self._intercepts_about(centre)
        self.centre.copy_(centre)
        self.raw_covariances.adapt(spread)
        inputs = with_ones(spread.where(spread > 0, 1).repeat(1, self.memory))
        self.raw_coefficients.rebase(
            regression, self.raw_covariances.variances().sqrt()[:, :, None] / inputs
        )

    def features(self, rows: Rows) -> Tensor:
        """Each step, and the size of its change."""
        cells = rows.with_nan(rows.values)
        current = cells[:, -self.n_columns :]
        return torch.cat([current, (current - cells[:, : self.n_columns]).abs()], 1)

    def collapsed(self) -> Tensor:
        return self.raw_covariances.collapsed()

    def expected(self) -> Tensor:
        """The mean of a step that follows steps at the centre of the fitted data."""
        return self.centre + self.raw_coefficients.value()[:, :, 0]

    def cdf(self, rows: Rows) -> Tensor:
        noise = with_ones(rows.values.double() - self._centres()) @ self._to_noise().mT
        standard = noise.transpose(0, 1) / self.raw_covariances.variances().sqrt()
        return self._current(rows).masked(torch.special.ndtr(standard), torch.nan)

    def draw_after(self, states: Tensor, offsets: Tensor, past: Tensor) -> Tensor:
        """Where `past` is NaN, as before a sequence begins, it is taken to be at the centre."""
        means = self.raw_coefficients.value()[states, :, 0]
        drawn = (means + self.raw_covariances.colour(torch.randn_like(means), states)).cpu()
        given = (self.coefficients, states, offsets, (past - self.centre).nan_to_num(0), drawn)
        kernels.autoregression.feed_back(*(tensor.cpu().contiguous().numpy() for tensor in given))
        return drawn.to(means.device) + self.centre
