"""The points at which a model holds its curves and covariance: the samples, or knots."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from gp_cluster.expression import Expression
from gp_cluster.kernels import matern
from latentfit.errors import InputError, check_limit

MAX_POINTS = 512
MAX_SHARED_TIMES = 128
MIN_KNOTS, MAX_KNOTS = 16, 32


class Axis(NamedTuple):
    """Maps the measured times onto [0, 1]: evenly, or by log(1 + elapsed / `step`)."""

    start: float
    span: float
    step: float | None = None

    @classmethod
    def over(cls, distinct: np.ndarray, logarithmic: bool) -> Self:
        span = float(distinct[-1] - distinct[0])
        step = max(float(distinct[1] - distinct[0]), span / 200)
        return cls(float(distinct[0]), span, step if logarithmic else None)

    def position(self, times: np.ndarray) -> np.ndarray:
        elapsed = times - self.start
        if self.step is None:
            return elapsed / self.span
        stretched = np.sign(elapsed) * np.log1p(np.abs(elapsed) / self.step)
        return stretched / np.log1p(self.span / self.step)

    def evenly(self, count: int) -> np.ndarray:
        """Times that are evenly spaced on this axis."""
        if self.step is None:
            return self.start + np.linspace(0, self.span, count)
        return self.start + np.geomspace(self.step, self.span + self.step, count) - self.step


def even_axis(distinct: np.ndarray) -> Axis:
    """The axis on which these rising times are the more evenly spread."""
    axes = [Axis.over(distinct, logarithmic) for logarithmic in (False, True)]
    even = np.linspace(0, 1, len(distinct))
    return min(axes, key=lambda axis: np.abs(axis.position(distinct) - even).mean())


@dataclass(frozen=True, eq=False)
class Points:
    """Points of an experiment, each with a time, a condition and a replicate."""

    times: np.ndarray
    conditions: np.ndarray
    replicates: np.ndarray

    def __len__(self) -> int:
        return len(self.times)

    def split(self, size: int) -> list["Points"]:
        blocks = (slice(first, first + size) for first in range(0, len(self), size))
        return [Points(self.times[b], self.conditions[b], self.replicates[b]) for b in blocks]


@dataclass(frozen=True, eq=False)
class Grid(Points):
    """A model's P points. Conditions index `names`."""

    names: tuple[str, ...]
    knots: bool

    def __post_init__(self) -> None:
        check_limit("knots" if self.knots else "samples", len(self.times), MAX_POINTS)

    @classmethod
    def of(cls, data: Expression) -> Self:
        """The samples themselves, unless there are too many times or genes have their own."""
        names = tuple(dict.fromkeys(data.conditions))
        conditions = np.array([names.index(name) for name in data.conditions])
        seen = ~np.isnan(data.values)
        distinct = np.unique(data.times[seen] if data.times.ndim == 2 else data.times)
        if len(distinct) < 2:
            raise InputError("all samples have the same time, so there is no time course")
        counts = seen.sum(1)
        typical = float(np.median(counts[counts > 0])) if counts.any() else 0.0
        sparse = len(distinct) > MAX_KNOTS and 2 * typical < len(distinct)
        if data.times.ndim == 1 and len(distinct) <= MAX_SHARED_TIMES and not sparse:
            return cls(data.times, conditions, np.array(data.replicates), names, knots=False)
        count = int(np.clip(typical / len(names), MIN_KNOTS, MAX_KNOTS))
        knots = distinct if len(distinct) <= count else even_axis(distinct).evenly(count)
        conditions = np.arange(len(names)).repeat(len(knots))
        times = np.tile(knots, len(names))
        return cls(times, conditions, np.zeros_like(conditions), names, knots=True)

    @cached_property
    def distinct(self) -> np.ndarray:
        return np.unique(self.times)

    @cached_property
    def replicate_groups(self) -> np.ndarray:
        """[E, P]: for each pair of a condition and a time, which points have it."""
        pairs = np.stack([self.conditions, self.times], axis=1)
        return (np.unique(pairs, axis=0)[:, None] == pairs).all(2)

    @property
    def replicated(self) -> bool:
        return len(self.replicate_groups) < len(self)

    def at(self, times: np.ndarray, condition: int) -> Points:
        """New points in one condition, of a replicate that was not measured."""
        return Points(times, np.full(len(times), condition), np.full(len(times), -1))

    def condition(self, name: str | None) -> int:
        """The index of a condition. A lone one needs no name."""
        if len(self.names) == 1 and not (name and self.names[0]):
            return 0
        if name not in self.names:
            asked = f"there is no condition {name!r}" if name else "name the condition"
            raise InputError(f"{asked}: the model has {', '.join(self.names)}")
        return self.names.index(name)

    def columns(self, data: Expression) -> np.ndarray:
        """For each sample of `data`, its point; on knots, its condition."""
        conditions = [self.condition(name) for name in data.conditions]
        if self.knots:
            return np.array(conditions)
        if data.times.ndim == 2:
            raise InputError("the model was fitted to shared times, but these genes have their own")
        columns: list[int] = []
        free = np.ones(len(self), dtype=bool)
        samples = zip(conditions, data.times, data.replicates, data.headers, strict=True)
        for condition, time, replicate, header in samples:
            distance = np.abs(self.times - time) / np.ptp(self.times)
            fits = np.flatnonzero(free & (self.conditions == condition) & (distance < 1e-9))
            if not len(fits):
                raise InputError(
                    f"the model has no place for the sample {header!r} at time {time:g}: it was "
                    f"fitted to {len(self)} samples at {', '.join(f'{t:g}' for t in self.distinct)}"
                )
            columns.append(fits[np.argmax(self.replicates[fits] == replicate)])
            free[columns[-1]] = False
        return np.array(columns)

    def interpolation(self, times: np.ndarray, conditions: np.ndarray, device: Any) -> Tensor:
        """Weights [..., S, P] that give values at times [..., S] from those at the knots.

        They are a Matérn process's conditional mean, corrected to reproduce constants.
        """
        axis = even_axis(self.distinct)
        scale = len(self.distinct) / 6
        knots = torch.as_tensor(axis.position(self.distinct) * scale, device=device)
        places = torch.as_tensor(axis.position(times) * scale, device=device)
        inverse = torch.linalg.pinv(matern(knots[:, None] - knots, 2.5), hermitian=True)
        weights = matern(places[..., None] - knots, 2.5) @ inverse
        weights += (1 - weights.sum(-1, keepdim=True)) * inverse.sum(0) / inverse.sum()
        own = torch.as_tensor(conditions[:, None] == np.arange(len(self.names)), device=device)
        return (own[:, :, None] * weights[..., None, :]).flatten(-2)

    def to_json(self) -> dict[str, Any]:
        points = np.stack([self.times, self.conditions, self.replicates], axis=1).tolist()
        return {"points": points, "names": self.names, "knots": self.knots}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        times, conditions, replicates = np.array(saved["points"], dtype=np.float64).T.copy()
        names = tuple(map(str, saved["names"]))
        return cls(times, conditions.astype(int), replicates.astype(int), names, saved["knots"])
