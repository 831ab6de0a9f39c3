"""Columns of zeros and ones."""

from typing import Any, Self

import torch
from torch import Tensor

from torch_hmm.emissions.base import Emissions, Sums
from torch_hmm.emissions.rows import Rows, real_rows, weighted_logs
from torch_hmm.inputs import Values, refuse_cells
from torch_hmm.parameters import Simplex, ones, per_column, require


class Bernoulli(Emissions):
    """Independent columns that are 1 with probability `probs`, [K] or [K, D], and else 0."""

    kind = "bernoulli"
    discrete = separable = True

    def __init__(self, probs: Any) -> None:
        super().__init__()
        probs = per_column(probs, "probs")
        require((probs >= 0) & (probs <= 1), probs, "probs", "from 0 to 1")
        self.n_states, self.n_columns = probs.shape
        self.raw_probs = Simplex(torch.stack([1 - probs, probs], -1), "probs")

    @classmethod
    def blank(cls, n_states: int, n_columns: int) -> Self:
        return cls(ones(n_states, n_columns) / 2)

    @property
    def probs(self) -> Tensor:
        return self.raw_probs.probs()[..., 1]

    def prepare(self, values: Values, offsets: Tensor | None, dtype: torch.dtype) -> Rows:
        rows = real_rows(values, offsets, dtype)
        refuse_cells((rows.values != 0) & (rows.values != 1), rows.values, offsets, "is not 0 or 1")
        return rows

    def forward(self, rows: Rows) -> Tensor:
        logs = self.raw_probs.log().flatten(1)
        return weighted_logs(_outcomes(rows), logs.double()).to(logs.dtype)

    def statistics(self, rows: Rows, weights: Tensor) -> dict[str, Tensor]:
        return {"counts": (weights.double().T @ _outcomes(rows)).unflatten(1, (-1, 2))}

    def update(self, sums: Sums) -> None:
        self.raw_probs.assign(sums["counts"])

    def expected(self) -> Tensor:
        return self.probs

    def cdf(self, rows: Rows) -> Tensor:
        return rows.masked((1 - self.probs + rows.values[:, None]) / 2, torch.nan)

    def draw(self, states: Tensor) -> Tensor:
        return torch.bernoulli(self.probs[states])


def _outcomes(rows: Rows) -> Tensor:
    """For each column whether it is 0 and whether it is 1, [V, 2D] in float64."""
    seen = 1 if rows.present is None else rows.present.to(rows.values.dtype)
    return torch.stack([seen - rows.values, rows.values], -1).flatten(1).double()
