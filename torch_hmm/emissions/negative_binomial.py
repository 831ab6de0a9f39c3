"""Counts that vary more than Poisson counts do."""

import math
from typing import Any, Self

import torch
from torch import Tensor

from torch_hmm.emissions.base import Emissions, Sums
from torch_hmm.emissions.rows import Rows, count_rows, weighted_logs
from torch_hmm.inputs import Values
from torch_hmm.parameters import UNVISITED, Positive, constants, ones, per_column, require, unify

# Beyond this the distribution is a Poisson, and lgamma's rounding outgrows the difference.
_LARGEST_SIZE = 1e6
# The changes of log size that an M-step tries. The first is none, so no step goes downhill.
_MOVES = [0.0, *(sign / 2.5**power for power in range(11) for sign in (1, -1))]


class NegativeBinomial(Emissions):
    """Independent counts with `means` [K] or [K, D], and variances means + means² / `sizes`."""

    kind = "negative-binomial"
    discrete = separable = True

    def __init__(self, means: Any, sizes: Any) -> None:
        super().__init__()
        means = per_column(means, "means")
        sizes = per_column(sizes, "sizes", means)
        require(means >= 0, means, "means", "0 or more")
        require(sizes > 0, sizes, "sizes", "above 0")
        self.n_states, self.n_columns = means.shape
        self.raw_means, self.raw_sizes = Positive(means), Positive(sizes)
        unify(self)

    @classmethod
    def blank(cls, n_states: int, n_columns: int) -> Self:
        return cls(ones(n_states, n_columns), 10)

    @property
    def means(self) -> Tensor:
        return self.raw_means.value()

    @property
    def sizes(self) -> Tensor:
        return self.raw_sizes.value().clamp_max(_LARGEST_SIZE)

    def prepare(self, values: Values, offsets: Tensor | None, dtype: torch.dtype) -> Rows:
        return count_rows(values, offsets)

    def forward(self, rows: Rows) -> Tensor:
        means, sizes = self.means.double(), self.sizes.double()

        def score(block: Rows) -> Tensor:
            return block.masked(_size_terms(block.values[:, None], means, sizes)).sum(2)

        scores = rows.map_blocks(score, means.numel())
        scores = scores + weighted_logs(rows.values, self.raw_means.logs.double())
        return (scores - torch.lgamma(rows.values + 1).sum(1, keepdim=True)).to(self.means.dtype)

    def statistics(self, rows: Rows, weights: Tensor) -> dict[str, Tensor]:
        weights = weights.double()
        exposure, sums = rows.exposure(weights), weights.T @ rows.values
        means, candidates, fits = self.means.double(), self._candidates(), []
        for column, counts in enumerate(rows.values.T):
            histogram = weights if rows.present is None else weights * rows.present[:, column, None]
            distinct = counts
            # Pooling equal counts saves work, but would stall a GPU.
            if rows.index is None and counts.is_cpu:
                distinct, index = counts.unique(return_inverse=True)
                histogram = Rows(distinct, None, index).per_row(histogram)
            terms = _size_terms(distinct[:, None], means[:, column], candidates[:, None, :, column])
            fits.append((terms * histogram).sum(1))
        return {"exposure": exposure, "sums": sums, "fits": torch.stack(fits, -1)}

    def _candidates(self) -> Tensor:
        sizes = self.sizes.double()
        factors = constants([math.exp(move) for move in _MOVES], sizes)
        return (sizes * factors[:, None, None]).clamp(1 / _LARGEST_SIZE, _LARGEST_SIZE)

    def update(self, sums: Sums) -> None:
        """The best of some sizes at the old means; then the means, which are best at any size."""
        visited = sums["exposure"] > UNVISITED
        best = self._candidates().gather(0, sums["fits"].argmax(0, keepdim=True))[0]
        self.raw_sizes.assign(best, visited)
        self.raw_means.assign(sums["sums"] / sums["exposure"], visited)

    def features(self, rows: Rows) -> Tensor:
        return super().features(rows).log1p()

    def expected(self) -> Tensor:
        return self.means

    def cdf(self, rows: Rows) -> Tensor:
        from scipy.special import betainc

        counts, sizes = rows.values[:, None].cpu(), self.sizes.double().cpu()
        chance = sizes / (sizes + self.means.cpu())
        up_to, below = (
            torch.from_numpy(betainc(sizes.numpy(), limit.numpy(), chance.numpy()))
            for limit in (counts + 1, counts)
        )
        middle = (up_to + below.where(counts > 0, 0)) / 2
        return rows.masked(middle.to(rows.values.device), torch.nan)

    def draw(self, states: Tensor) -> Tensor:
        sizes = self.sizes[states]
        return torch.poisson(self.means[states] * torch.distributions.Gamma(sizes, sizes).sample())


def _size_terms(counts: Tensor, means: Tensor, sizes: Tensor) -> Tensor:
    """The terms of the log-probability that depend on the size."""
    rising = torch.lgamma(counts + sizes) - torch.lgamma(sizes)
    return rising - sizes * torch.log1p(means / sizes) - counts * torch.log(sizes + means)
