"""Gaussian noise whose columns are independent."""

import torch
from torch import Tensor

from torch_hmm.emissions.base import Sums
from torch_hmm.emissions.noise import LOG_2PI, Noise
from torch_hmm.emissions.rows import Rows
from torch_hmm.parameters import UNVISITED, assign

# Expanding (x - mean)² loses as many digits as the squared distance of a mean from the centre
# has, in standard deviations.
_FARTHEST_EXPANDED = 1e4


class DiagonalNoise(Noise):
    """`variances` is [K, D], or [K, 1] for spherical noise."""

    def __init__(self, variances: Tensor, spherical: bool = False) -> None:
        super().__init__(variances)
        self.form = "spherical" if spherical else "diagonal"

    def variances(self) -> Tensor:
        return self.log_variances().exp()

    def log_density(self, rows: Rows, means: Tensor, centre: Tensor) -> Tensor:
        logs = self.log_variances().double().expand_as(means)
        curvature, shifts = (-logs).exp() / -2, means.double() - centre
        heights, depths = (logs + LOG_2PI) / -2, curvature * shifts * shifts
        # The check would stall a GPU, where float64 alone has to do.
        if means.is_cpu and depths.min().item() < -_FARTHEST_EXPANDED:
            return rows.map_blocks(
                lambda block: _by_differences(block, means, curvature, heights), means.numel()
            )
        constants = heights + depths
        if rows.present is None:
            constants = constants.sum(1, keepdim=True)
        coefficients = torch.cat([constants, -2 * curvature * shifts, curvature], 1).T
        return rows.map_blocks(
            lambda block: (_powers(block, centre) @ coefficients).to(means.dtype),
            sum(coefficients.shape),
        )

    def moments(
        self, rows: Rows, weights: Tensor, means: Tensor, centre: Tensor
    ) -> dict[str, Tensor]:
        width = means.shape[1]
        sums = rows.sum_blocks(
            lambda block, shares: shares.T @ _powers(block, centre), weights, 2 * width + len(means)
        )
        mass, first, second = sums.tensor_split((-2 * width, -width), 1)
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


def _powers(rows: Rows, centre: Tensor) -> Tensor:
    """1, x and x² of the centred cells, in float64; each column has its own 1 if any is missing."""
    centred = rows.values.double() - centre
    if rows.present is None:
        return torch.cat([torch.ones_like(centred[:, :1]), centred, centred * centred], 1)
    centred = centred * rows.present
    return torch.cat([rows.present, centred, centred * centred], 1)


def _by_differences(rows: Rows, means: Tensor, curvature: Tensor, heights: Tensor) -> Tensor:
    residuals = rows.values[:, None].double() - means
    terms = torch.addcmul(heights, residuals * residuals, curvature)
    return rows.masked(terms).sum(2).to(means.dtype)
