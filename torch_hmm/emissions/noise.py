"""What diagonal and full covariances share: variances that stay above a floor."""

import math

import torch
from torch import Tensor, nn

from torch_hmm.emissions.base import Sums
from torch_hmm.emissions.rows import Rows
from torch_hmm.emissions.scales import FLOOR
from torch_hmm.kernels import Fusable

LOG_2PI = math.log(2 * math.pi)


def per_state(shared: Tensor, n_states: int) -> Tensor:
    """Something [G, ...] for each of G equal runs of states, as [K, ...]."""
    return (
        shared if len(shared) == n_states else shared.repeat_interleave(n_states // len(shared), 0)
    )


class Noise(Fusable):
    """The zero-mean Gaussian noise of each state, with a variance for each column.

    `logs` is [K, D]; or [K, 1] where the columns share a variance, [G, D] where G runs of
    states each do.
    """

    form: str
    log_floor: Tensor
    varies: Tensor
    least = 0.0
    """A floor that the user has set."""

    def __init__(self, variances: Tensor) -> None:
        super().__init__()
        self.logs = nn.Parameter(variances.log())
        self.register_buffer("log_floor", torch.full_like(variances[:1], -torch.inf))
        self.register_buffer("varies", torch.ones_like(variances[:1], dtype=torch.bool))

    def log_variances(self) -> Tensor:
        return self.logs.clamp_min(self.log_floor)

    @torch.no_grad()
    def adapt(self, spread: Tensor) -> None:
        """Set the floor from the columns' spreads [1, D], or from `least` if that is higher.

        The spreads alone never put it above a present variance.
        """
        varies = spread > 0
        floor = 2 * (FLOOR * spread.where(varies, 1)).log()
        if self.logs.shape[1] == 1:
            floor, varies = floor.amin(1, keepdim=True), varies.any(1, keepdim=True)
        self.logs.copy_(self.log_variances())
        floor = torch.minimum(floor, self.logs.amin(0, keepdim=True))
        least = math.log(self.least) if self.least else -math.inf
        self.log_floor.copy_(floor.clamp_min(least))
        self.logs.copy_(self.log_variances())
        self.varies.copy_(varies & (floor > least))

    def collapsed(self) -> Tensor:
        """Which states are at the spreads' floor in a column that is not constant."""
        return ((self.logs <= self.log_floor + 0.1) & self.varies).any(1)

    def floored(self, variances: Tensor) -> Tensor:
        """The logs of these variances, or the floor."""
        return variances.clamp_min(0).log().to(self.logs.dtype).clamp_min(self.log_floor)

    def variances(self) -> Tensor:
        """Each column's variance, in a shape that broadcasts to [K, D]."""
        raise NotImplementedError

    def log_density(self, rows: Rows, means: Tensor, centre: Tensor) -> Tensor:
        """log N(row | means, covariance), [V, K], of the cells that are present."""
        raise NotImplementedError

    def moments(
        self, rows: Rows, weights: Tensor, means: Tensor, centre: Tensor
    ) -> dict[str, Tensor]:
        """The weighted sums "mass", "first" and "second" of powers of rows - centre."""
        raise NotImplementedError

    def fit(self, sums: Sums, means: Tensor) -> None:
        """Maximise the likelihood of these `moments` about `means` [K, D], less the centre."""
        raise NotImplementedError

    def colour(self, white: Tensor, states: Tensor) -> Tensor:
        """Standard normal draws [n, D] as the noise of rows `states` [n] of `logs`."""
        raise NotImplementedError
