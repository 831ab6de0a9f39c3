"""A mixture of Gaussians in each state."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from latentfit.errors import InputError, check_choice
from latentfit.kmeans import kmeans
from torch_hmm.emissions.base import Emissions, Sums
from torch_hmm.emissions.categorical import draw_columns
from torch_hmm.emissions.features import standardise
from torch_hmm.emissions.full import FullNoise
from torch_hmm.emissions.gaussian import FORMS, Gaussian
from torch_hmm.emissions.rows import Rows
from torch_hmm.limits import MAX_COMPONENTS, check_count
from torch_hmm.parameters import Simplex, as_floats, ones, unify


class GaussianMixture(Emissions):
    """M Gaussians a state, with `weights` [K, M] and `means` [K, M] or [K, M, D].

    `variances` or `covariances` is as for `Gaussian`, with [K, M] in the place of [K]. Tied
    covariances are [K, D, D]: one matrix for the components of each state.
    """

    kind = "gaussian-mixture"
    separable = True

    def __init__(
        self,
        weights: Any,
        means: Any,
        variances: Any = None,
        covariances: Any = None,
        min_variance: float = 0.0,
    ) -> None:
        super().__init__()
        weights = as_floats(weights, "weights")
        if weights.ndim != 2:
            raise InputError(f"weights must be [K, M], not {list(weights.shape)}")

        def flat(value: Any, name: str) -> Tensor | None:
            tensor = None if value is None else as_floats(value, name)
            if tensor is None:
                return None
            if name == "covariances" and tensor.ndim == 3:
                tensor = tensor[:, None].expand(-1, weights.shape[1], -1, -1)
            if tensor.shape[:2] != weights.shape:
                raise InputError(
                    f"{name} must begin with the axes {list(weights.shape)} of weights"
                )
            return tensor.flatten(0, 1)

        self.raw_weights = Simplex(weights, "weights")
        self.components = Gaussian(
            flat(means, "means"),
            flat(variances, "variances"),
            flat(covariances, "covariances"),
            min_variance,
        )
        self.n_states, self.n_components = weights.shape
        self.n_columns = self.components.n_columns
        if (
            covariances is not None
            and (matrices := as_floats(covariances, "covariances")).ndim == 3
        ):
            self.components.raw_covariances = FullNoise(matrices, tied=True)
            self.components.raw_covariances.least = float(min_variance)
        unify(self)

    @classmethod
    def blank(
        cls,
        n_states: int,
        n_columns: int,
        components: int = 2,
        covariance: str = "diagonal",
        min_variance: float = 0.0,
    ) -> Self:
        check_count("components", components, MAX_COMPONENTS)
        weights = ones(n_states, components) / components
        means = ones(n_states, components, n_columns)
        check_choice("covariance", covariance, FORMS)
        if covariance in ("diagonal", "spherical"):
            return cls(
                weights,
                means,
                means if covariance == "diagonal" else means[..., 0],
                None,
                min_variance,
            )
        shape = (n_states,) if covariance == "tied" else weights.shape
        return cls(
            weights, means, None, ones(*shape, n_columns, n_columns).tril().triu(), min_variance
        )

    def options(self) -> dict[str, Any]:
        return {"components": self.n_components, **self.components.options()}

    def _by_state(self, values: Tensor, axis: int = 0) -> Tensor:
        return values.unflatten(axis, (self.n_states, self.n_components))

    @property
    def weights(self) -> Tensor:
        return self.raw_weights.probs()

    @property
    def means(self) -> Tensor:
        return self._by_state(self.components.means)

    @property
    def variances(self) -> Tensor:
        return self._by_state(self.components.variances)

    @property
    def covariances(self) -> Tensor:
        return self._by_state(self.components.covariances)

    def estimates(self) -> dict[str, Tensor]:
        inner = self.components.estimates()
        return super().estimates() | {name: self._by_state(value) for name, value in inner.items()}

    def _joint(self, rows: Rows) -> Tensor:
        """log P(row, component | state), [V, K, M]."""
        return self._by_state(self.components.forward(rows), 1) + self.raw_weights.log()

    def forward(self, rows: Rows) -> Tensor:
        return self._joint(rows).logsumexp(2)

    def statistics(self, rows: Rows, weights: Tensor) -> dict[str, Tensor]:
        shares = self._joint(rows).softmax(2) * weights[:, :, None]
        return {"shares": shares.sum(0), **self.components.statistics(rows, shares.flatten(1))}

    def update(self, sums: Sums) -> None:
        self.raw_weights.assign(sums["shares"])
        self.components.update(sums)

    def adapt(self, rows: Rows) -> None:
        self.components.adapt(rows)

    def initialise(self, rows: Rows, weights: Tensor, random: np.random.Generator) -> None:
        """Split each state's rows among its components by k-means."""
        points = standardise(self.features(rows))
        labels = kmeans(points, self.n_components, weights.T.double().cpu().numpy(), random).labels
        chosen = torch.from_numpy(np.eye(self.n_components)[labels.T] + 0.01).to(weights)
        self.components.initialise(rows, (chosen * weights[:, :, None]).flatten(1), random)

    def collapsed(self) -> Tensor:
        return self._by_state(self.components.collapsed()).any(1)

    def expected(self) -> Tensor:
        return (self.weights[:, :, None] * self.means).sum(1)

    def cdf(self, rows: Rows) -> Tensor:
        return (self._by_state(self.components.cdf(rows), 1) * self.weights[:, :, None]).sum(2)

    def draw(self, states: Tensor) -> Tensor:
        chosen = states * self.n_components + draw_columns(self.weights, states)
        return self.components.draw(chosen)
