"""A count for each of several categories at each step."""

from typing import Any, Self

import torch
from torch import Tensor

from latentfit.errors import InputError
from torch_hmm.emissions.base import Emissions, Sums
from torch_hmm.emissions.rows import Rows, count_rows, weighted_logs
from torch_hmm.inputs import Values
from torch_hmm.parameters import Simplex, as_floats, ones


class Multinomial(Emissions):
    """Counts of D categories with `probs` [K, D], given each step's own total.

    Where some counts are missing, the rest are scored given their own total. `trials` is the total
    of a sampled step; by default, the median total in the data of the last fit.
    """

    kind = "multinomial"
    discrete = separable = True

    def __init__(self, probs: Any, trials: int | None = None) -> None:
        super().__init__()
        probs = as_floats(probs, "probs")
        if probs.ndim != 2 or probs.shape[1] < 2:
            raise InputError("multinomial emissions need two or more columns of counts, [K, D]")
        self.n_states, self.n_columns = probs.shape
        self.trials = trials
        self.raw_probs = Simplex(probs, "probs")

    @classmethod
    def blank(cls, n_states: int, n_columns: int, trials: int | None = None) -> Self:
        return cls(ones(n_states, n_columns) / n_columns, trials)

    def options(self) -> dict[str, Any]:
        return {"trials": self.trials}

    @property
    def probs(self) -> Tensor:
        return self.raw_probs.probs()

    def prepare(self, values: Values, offsets: Tensor | None, dtype: torch.dtype) -> Rows:
        return count_rows(values, offsets)

    def forward(self, rows: Rows) -> Tensor:
        counts, log_probs = rows.values, self.raw_probs.log()
        totals = counts.sum(1, keepdim=True)
        orderings = torch.lgamma(totals + 1) - torch.lgamma(counts + 1).sum(1, keepdim=True)
        scores = weighted_logs(counts, log_probs.double()) + orderings
        if rows.present is not None:
            scores = scores - totals * self._share(rows.present).log()
        return scores.to(log_probs.dtype)

    def _share(self, present: Tensor) -> Tensor:
        """The probability of the categories that are present, [V, K]."""
        return (present.double() @ self.probs.double().T).clamp_min(1e-200)

    def statistics(self, rows: Rows, weights: Tensor) -> dict[str, Tensor]:
        weights = weights.double()
        counts = weights.T @ rows.values
        if rows.present is not None:
            trials = weights * rows.values.sum(1, keepdim=True) / self._share(rows.present)
            counts += self.probs * (trials.T @ (~rows.present).double())
        return {"counts": counts}

    def update(self, sums: Sums) -> None:
        self.raw_probs.assign(sums["counts"])

    def adapt(self, rows: Rows) -> None:
        if self.trials is None:
            self.trials = int(rows.values.sum(1).median())

    def features(self, rows: Rows) -> Tensor:
        return rows.with_nan(rows.values / rows.values.sum(1, keepdim=True)).sqrt()

    def expected(self) -> Tensor:
        return self.probs * self._trials()

    def draw(self, states: Tensor) -> Tensor:
        probs = self.probs[states]
        chances = (probs / probs.flip(1).cumsum(1).flip(1)).nan_to_num(0)
        left, counts = torch.full_like(probs[:, 0], self._trials()), []
        for chance in chances.T:
            counts.append(torch.binomial(left, chance))
            left = left - counts[-1]
        return torch.stack(counts, 1)

    def _trials(self) -> int:
        if self.trials is None:
            raise InputError("give Multinomial the number of `trials` to sample or forecast")
        return self.trials
