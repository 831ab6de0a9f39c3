"""Counts whose variance equals their mean."""

from typing import Any, Self

import torch
from torch import Tensor

from torch_hmm.emissions.base import Emissions, Sums
from torch_hmm.emissions.rows import Rows, count_rows, weighted_logs
from torch_hmm.inputs import Values
from torch_hmm.parameters import UNVISITED, Positive, ones, per_column, require


class Poisson(Emissions):
    """Independent Poisson counts, with `rates` [K] or [K, D]."""

    kind = "poisson"
    discrete = separable = True

    def __init__(self, rates: Any) -> None:
        super().__init__()
        rates = per_column(rates, "rates")
        require(rates >= 0, rates, "rates", "0 or more")
        self.n_states, self.n_columns = rates.shape
        self.raw_rates = Positive(rates)

    @classmethod
    def blank(cls, n_states: int, n_columns: int) -> Self:
        return cls(ones(n_states, n_columns))

    @property
    def rates(self) -> Tensor:
        return self.raw_rates.value()

    def prepare(self, values: Values, offsets: Tensor | None, dtype: torch.dtype) -> Rows:
        return count_rows(values, offsets)

    def forward(self, rows: Rows) -> Tensor:
        logs = self.raw_rates.logs
        log_rates = logs.double()
        rates = log_rates.exp()
        scores = weighted_logs(rows.values, log_rates)
        scores = scores - (
            rates.sum(1) if rows.present is None else rows.present.double() @ rates.T
        )
        return (scores - torch.lgamma(rows.values + 1).sum(1, keepdim=True)).to(logs.dtype)

    def statistics(self, rows: Rows, weights: Tensor) -> dict[str, Tensor]:
        weights = weights.double()
        return {"exposure": rows.exposure(weights), "sums": weights.T @ rows.values}

    def update(self, sums: Sums) -> None:
        self.raw_rates.assign(sums["sums"] / sums["exposure"], sums["exposure"] > UNVISITED)

    def features(self, rows: Rows) -> Tensor:
        return super().features(rows).sqrt()

    def expected(self) -> Tensor:
        return self.rates

    def cdf(self, rows: Rows) -> Tensor:
        counts, rates = rows.values[:, None], self.rates.double()
        below = torch.special.gammaincc(counts, rates).where(counts > 0, 0)
        return rows.masked((below + torch.special.gammaincc(counts + 1, rates)) / 2, torch.nan)

    def draw(self, states: Tensor) -> Tensor:
        return torch.poisson(self.rates[states])
