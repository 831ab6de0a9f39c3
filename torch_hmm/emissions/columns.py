"""Columns of different kinds together."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from latentfit.errors import InputError
from torch_hmm.emissions.base import Emissions, Sums
from torch_hmm.emissions.categorical import Categorical
from torch_hmm.emissions.rows import Rows
from torch_hmm.inputs import Values
from torch_hmm.parameters import unify


class Columns(Emissions):
    """Parts that are independent given the state. Each takes the next of the data's columns."""

    kind = "columns"

    def __init__(self, *parts: Emissions) -> None:
        super().__init__()
        if not parts or not all(isinstance(part, Emissions) for part in parts):
            raise InputError("Columns takes one or more emissions, such as Gaussian and Poisson")
        if len({part.n_states for part in parts}) > 1:
            counts = [part.n_states for part in parts]
            raise InputError(f"the parts must have the same number of states, not {counts}")
        self.members = nn.ModuleList(parts)
        bounds = [0, *accumulate(part.n_columns for part in parts)]
        self.spans = [slice(*pair) for pair in pairwise(bounds)]
        self.n_states, self.n_columns = parts[0].n_states, bounds[-1]
        self.memory = max(part.memory for part in parts)
        self.discrete = all(part.discrete for part in parts)
        self.separable = all(part.separable for part in parts)
        unify(self)

    @property
    def parts(self) -> list[Emissions]:
        return list(self.members)  # type: ignore[arg-type]

    def _each(self, rows: Rows) -> Iterator[tuple[Emissions, Rows]]:
        return zip(self.parts, rows.parts, strict=True)

    def prepare(self, values: Values, offsets: Tensor | None, dtype: torch.dtype) -> Rows:
        device = values.device if isinstance(values, Tensor) else torch.device("cpu")
        parts = tuple(
            part.prepare(values[:, span], offsets, dtype).to(device)
            for part, span in zip(self.parts, self.spans, strict=True)
        )
        return Rows(torch.empty(len(values), 0, device=device), parts=parts)

    def forward(self, rows: Rows) -> Tensor:
        first, *rest = (own.per_step(part.forward(own)) for part, own in self._each(rows))
        return sum(rest, first)

    def statistics(self, rows: Rows, weights: Tensor) -> dict[str, Tensor]:
        return {
            f"{number}.{name}": value
            for number, (part, own) in enumerate(self._each(rows))
            for name, value in part.statistics(own, own.per_row(weights)).items()
        }

    def m_step(self, sums: Sums) -> None:
        for number, part in enumerate(self.parts):
            prefix = f"{number}."
            part.m_step(
                {n.removeprefix(prefix): v for n, v in sums.items() if n.startswith(prefix)}
            )

    def without_closed_form(self) -> Iterable[nn.Parameter]:
        return chain.from_iterable(part.without_closed_form() for part in self.parts)

    def adapt(self, rows: Rows) -> None:
        for part, own in self._each(rows):
            part.adapt(own)

    def initialise(self, rows: Rows, weights: Tensor, random: np.random.Generator) -> None:
        for part, own in self._each(rows):
            part.initialise(own, own.per_row(weights), random)

    def set_prior(self, rows: Rows | None, strength: float = 0.0) -> None:
        for number, part in enumerate(self.parts):
            part.set_prior(None if rows is None else rows.parts[number], strength)

    def log_prior(self) -> Tensor | float:
        return sum((part.log_prior() for part in self.parts), 0.0)

    def features(self, rows: Rows) -> Tensor:
        return torch.cat([part.features(own).double() for part, own in self._each(rows)], 1)

    def collapsed(self) -> Tensor | None:
        found = [flags for part in self.parts if (flags := part.collapsed()) is not None]
        return torch.stack(found).any(0) if found else None

    def expected(self) -> Tensor:
        return torch.cat([part.expected() for part in self.parts], 1)

    def cdf(self, rows: Rows) -> Tensor:
        """NaN for a column of symbols, which have no order."""
        shape = (rows.n_steps, self.n_states, self.n_columns)
        result = rows.values.new_full(shape, torch.nan, dtype=torch.float64)
        for span, (part, own) in zip(self.spans, self._each(rows), strict=True):
            if not isinstance(part, Categorical):
                result[:, :, span] = own.per_step(part.cdf(own))
        return result

    def draw_after(self, states: Tensor, offsets: Tensor, past: Tensor) -> Tensor:
        drawn = [
            part.draw_after(states, offsets, past[:, self.memory - part.memory :, span])
            for part, span in zip(self.parts, self.spans, strict=True)
        ]
        return torch.cat(drawn, 1)

    def decode(self, drawn: Tensor) -> Values:
        parts: list[Any] = [
            part.decode(drawn[:, span]) for part, span in zip(self.parts, self.spans, strict=True)
        ]
        if all(isinstance(part, Tensor) for part in parts):
            return drawn
        return np.concatenate([np.array(part.tolist(), object) for part in parts], 1)

    def estimates(self) -> dict[str, Tensor]:
        return {
            f"{number}.{name}": value
            for number, part in enumerate(self.parts)
            for name, value in part.estimates().items()
        }


def parts_of(emissions: Emissions) -> list[tuple[Emissions, slice]]:
    """The emissions of one kind that make up `emissions`, each with its columns."""
    if isinstance(emissions, Columns):
        return list(zip(emissions.parts, emissions.spans, strict=True))
    return [(emissions, slice(0, emissions.n_columns))]


def column_parts(emissions: Emissions) -> list[Emissions]:
    """For each column, the part that models it."""
    return [part for part, _ in parts_of(emissions) for _ in range(part.n_columns)]
