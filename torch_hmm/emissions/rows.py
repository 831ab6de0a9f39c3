"""Observations once they are checked and in the form that an emission scores."""

from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from torch_hmm.inputs import Values, as_numbers, refuse_cells
from torch_hmm.kernels import can_fuse

_CACHED_VALUES = 1 << 18


class Rows(NamedTuple):
    """N steps as V rows.

    values: [V, D], with 0 in the missing cells.
    present: [V, D], false in the missing cells; None where there are none.
    index: [N], each step's row, where steps share rows as symbols do; None where V = N.
    parts: the rows of each part, where the emission has parts of different kinds.
    """

    values: Tensor
    present: Tensor | None = None
    index: Tensor | None = None  # type: ignore[assignment]
    parts: tuple["Rows", ...] = ()

    @property
    def n_steps(self) -> int:
        return (self.values if self.index is None else self.index).shape[0]

    def take(self, steps: slice | Tensor) -> "Rows":
        if isinstance(steps, Tensor):
            steps = steps.to(self.values.device)
        if self.index is not None:
            return self._replace(index=self.index[steps])
        present = None if self.present is None else self.present[steps]
        return Rows(self.values[steps], present, None, tuple(p.take(steps) for p in self.parts))

    def spread(self, count: int) -> "Rows":
        """At most `count` steps from all over the data, at gaps that fit no period of it."""
        if self.n_steps <= count:
            return self
        turns = torch.arange(count, dtype=torch.float64, device="cpu") * 0.6180339887498949
        return self.take((turns.frac_() * self.n_steps).long())

    def to(self, device: torch.device) -> "Rows":
        if self.values.device == device:
            return self
        present, index = (t if t is None else t.to(device) for t in (self.present, self.index))
        return Rows(self.values.to(device), present, index, tuple(p.to(device) for p in self.parts))

    def per_step(self, per_row: Tensor) -> Tensor:
        """[V, ...] as [N, ...]."""
        return per_row if self.index is None else per_row.index_select(0, self.index)

    def per_row(self, per_step: Tensor) -> Tensor:
        """[N, K] summed over the steps that share a row, [V, K]."""
        if self.index is None:
            return per_step
        sums = per_step.new_zeros(len(self.values), per_step.shape[1])
        return sums.index_add_(0, self.index, per_step)

    def observed(self) -> Tensor:
        """Whether each step [N] has a cell that is not missing."""
        if self.parts:
            return torch.stack([part.observed() for part in self.parts]).any(0)
        if self.present is None:
            return torch.ones(self.n_steps, dtype=torch.bool, device=self.values.device)
        return self.per_step(self.present.any(1))

    def with_nan(self, cells: Tensor) -> Tensor:
        """Something for each cell, [V, D], with NaN in the missing ones."""
        return cells if self.present is None else cells.masked_fill(~self.present, torch.nan)

    def masked(self, cells: Tensor, fill: float = 0) -> Tensor:
        """Something for each row, state and column, [V, K, D], with `fill` in missing cells."""
        return cells if self.present is None else cells.where(self.present[:, None], fill)

    def exposure(self, weights: Tensor) -> Tensor:
        """Each state's weight [V, K] on the cells that are present: [K, D], or [K, 1] if all."""
        if self.present is None:
            return weights.sum(0)[:, None]
        return weights.T @ self.present.to(weights.dtype)

    def blocks(self, width: int) -> list["Rows"]:
        """The V rows in blocks that stay in the cache with `width` values worked on for each."""
        size = max(_CACHED_VALUES * (1 if self.values.is_cpu else 256) // width, 64)
        whole = Rows(self.values, self.present)
        if len(self.values) <= size:
            return [whole]
        return [whole.take(slice(at, at + size)) for at in range(0, len(self.values), size)]

    def map_blocks(self, function: Callable[["Rows"], Tensor], width: int) -> Tensor:
        """`function` of each of `blocks`, joined."""
        first, *rest = self.blocks(width)
        return torch.cat([function(b) for b in (first, *rest)]) if rest else function(first)

    def sum_blocks(
        self, function: Callable[["Rows", Tensor], Tensor], weights: Tensor, width: int
    ) -> Tensor:
        """`function` of each of `blocks` and its share of `weights` [V, K] in float64, summed."""
        blocks = self.blocks(width)
        shares = weights.split([len(block.values) for block in blocks])
        return reduce(
            torch.add, (function(b, s.double()) for b, s in zip(blocks, shares, strict=True))
        )


def real_rows(values: Values, offsets: Tensor | None, dtype: torch.dtype) -> Rows:
    """Rows of finite numbers, in which NaN is missing."""
    numbers = as_numbers(values, offsets).to(dtype)
    if np.isfinite(numbers.numpy()).all() if can_fuse(numbers) else numbers.isfinite().all():
        return Rows(numbers)
    refuse_cells(
        numbers.isinf(), numbers, offsets, "is not a finite number; NaN marks a missing one"
    )
    missing = numbers.isnan()
    return Rows(numbers.masked_fill(missing, 0), ~missing if missing.any() else None)


def count_rows(values: Values, offsets: Tensor | None) -> Rows:
    """Rows of counts. One column of small counts becomes a table of the distinct ones.

    They are float64, because the terms of a large count's log-probability nearly cancel.
    """
    rows = real_rows(values, offsets, torch.float64)
    counts = rows.values
    wrong = (counts < 0) | (counts != counts.floor())
    refuse_cells(wrong, counts, offsets, "is not a count: a whole number, 0 or more")
    if counts.shape[1] > 1 or (largest := float(counts.max())) > len(counts) / 2:
        return rows
    table = torch.arange(int(largest) + 1, dtype=counts.dtype, device=counts.device)[:, None]
    return tabulate(table, counts[:, 0].long(), rows.present)


def tabulate(table: Tensor, index: Tensor, present: Tensor | None) -> Rows:
    """Steps that point into `table`; missing ones, at one more row."""
    if present is None:
        return Rows(table, None, index)
    known = torch.arange(len(table) + 1, device=table.device)[:, None] < len(table)
    return Rows(torch.cat([table, table[:1]]), known, index.where(present[:, 0], len(table)))


def weighted_logs(counts: Tensor, logs: Tensor) -> Tensor:
    """`counts` [V, D] times `logs` [K, D], summed over D, [V, K]; 0 × -inf is 0."""
    zero = logs.isinf()
    scores = counts @ logs.masked_fill(zero, 0).T
    if logs.is_cpu and not zero.any():
        return scores
    return scores.masked_fill(counts @ zero.T.to(counts.dtype) > 0, -torch.inf)
