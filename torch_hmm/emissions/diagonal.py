"""Gaussian noise whose columns are independent."""

from torch import Tensor

from torch_hmm.emissions.base import Sums
from torch_hmm.emissions.noise import LOG_2PI, Noise
from torch_hmm.emissions.quadratics import diagonal_scores, power_sums
from torch_hmm.emissions.rows import Rows
from torch_hmm.parameters import UNVISITED, assign


class DiagonalNoise(Noise):
    """`variances` is [K, D], or [K, 1] for spherical noise."""

    def __init__(self, variances: Tensor, spherical: bool = False) -> None:
        super().__init__(variances)
        self.form = "spherical" if spherical else "diagonal"

    def variances(self) -> Tensor:
        return self.log_variances().exp()

    def log_density(self, rows: Rows, means: Tensor, centre: Tensor) -> Tensor:
        logs = self.log_variances().expand_as(means)
        heights, curvatures = (logs + LOG_2PI) / -2, (-logs).exp() / -2
        return diagonal_scores(rows, means, heights, curvatures, centre, self.fused)

    def moments(
        self, rows: Rows, weights: Tensor, means: Tensor, centre: Tensor
    ) -> dict[str, Tensor]:
        mass, first, second = power_sums(rows, weights, centre, self.fused)
        return {"mass": mass, "first": first, "second": second}

    def fit(self, sums: Sums, means: Tensor) -> None:
        mass = sums["mass"]
        self.fit_scatter(sums["second"] - means * (2 * sums["first"] - means * mass), mass)

    def fit_scatter(self, scatter: Tensor, mass: Tensor) -> None:
        """Fit the weighted sums of squared residuals, [K, D]."""
        if self.form == "spherical":
            mass, scatter = mass.mean(1, keepdim=True), scatter.mean(1, keepdim=True)
        assign(self.logs, self.floored(scatter / mass), mass > UNVISITED)

    def colour(self, white: Tensor, states: Tensor) -> Tensor:
        return white * self.variances().sqrt()[states]
