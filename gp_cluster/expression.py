"""A table of genes by samples, with each sample's time, condition and replicate."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from gp_cluster.units import convert
from latentfit.errors import InputError, check_limit

MAX_SAMPLES = 10_000
MAX_CELLS = 200_000_000
MAX_MAGNITUDE = 1e100


def occurrences(keys: Iterable[Hashable]) -> list[int]:
    """For each key, how many times it came before."""
    seen: Counter[Hashable] = Counter()
    counts = []
    for key in keys:
        counts.append(seen[key])
        seen[key] += 1
    return counts


def as_array(numbers: Any, what: str) -> np.ndarray:
    """A list, array or tensor as float64 on the host."""
    try:
        on_host = numbers.detach().cpu().double() if hasattr(numbers, "detach") else numbers
        return np.asarray(on_host, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be an array of numbers: {error}") from None


@dataclass
class Expression:
    """values: [N, S], with NaN where a value is missing.
    times: [S], or [N, S] where each gene has its own.
    conditions: a name for each column; "" where there is one condition.
    replicates: for each column, the same number along one replicate of a condition. By default
        the columns at one time are numbered in their order.
    headers, annotations: the input's names for the columns, and its other columns.
    notes: what was assumed or left out in reading.
    """

    values: np.ndarray
    times: np.ndarray
    names: Sequence[str] = ()
    conditions: Sequence[str] = ()
    replicates: Sequence[int] = ()
    headers: Sequence[str] = ()
    unit: str = ""
    annotations: list[tuple[str, list[str]]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.values, self.times = as_array(self.values, "values"), as_array(self.times, "times")
        if self.values.ndim != 2 or not self.values.size:
            raise InputError(f"values must be [genes, samples], not {list(self.values.shape)}")
        genes, samples = self.values.shape
        check_limit("samples", samples, MAX_SAMPLES)
        check_limit("cells", genes * samples, MAX_CELLS)
        if self.times.shape not in ((samples,), (genes, samples)):
            raise InputError(
                f"there are {samples} samples, so times must be [{samples}] or "
                f"[{genes}, {samples}], not {list(self.times.shape)}"
            )
        if self.times.ndim == 2 and (self.times == self.times[0]).all():
            self.times = self.times[0]
        self.names = _strings(self.names, genes, "names") or [str(n + 1) for n in range(genes)]
        self.conditions = _strings(self.conditions, samples, "conditions") or [""] * samples
        moments = self.times.tolist() if self.times.ndim == 1 else list(range(samples))
        self.headers = _strings(self.headers, samples, "headers") or [f"{t:g}" for t in moments]
        if not len(self.replicates):
            self.replicates = occurrences(zip(self.conditions, moments, strict=True))
        if len(set(zip(self.conditions, moments, self.replicates, strict=False))) != samples:
            raise InputError("each sample needs its own condition, time and replicate together")
        self._check_numbers()

    def _check_numbers(self) -> None:
        for gene, sample in np.argwhere(np.abs(self.values) > MAX_MAGNITUDE)[:1]:
            raise InputError(
                f"gene {self.names[gene]!r}, sample {self.headers[sample]!r}: "
                f"{self.values[gene, sample]} is too large; write a missing value as NaN"
            )
        needed = ~np.isnan(self.values) if self.times.ndim == 2 else True
        if (needed & ~(np.abs(self.times) < MAX_MAGNITUDE)).any():
            raise InputError("every value needs a finite time")

    def __len__(self) -> int:
        return len(self.values)

    def in_unit(self, unit: str) -> Self:
        """The table with its times in this unit, where both units are known."""
        factor = convert(1.0, self.unit, unit)
        return (
            self if factor == 1 else replace(self, times=(factor * self.times).round(10), unit=unit)
        )

    def pick(self, condition: str) -> Self:
        """The samples of one condition."""
        known = list(dict.fromkeys(self.conditions))
        matches = [c for c in known if c == condition] or [
            c for c in known if c.casefold() == condition.casefold()
        ]
        if not matches:
            found = f"the conditions are {', '.join(known)}" if any(known) else "none is named"
            raise InputError(f"there is no condition {condition!r}; {found}")
        kept = [column for column, name in enumerate(self.conditions) if name == matches[0]]
        return replace(
            self,
            values=self.values[:, kept],
            times=self.times[..., kept],
            conditions=matches[:1] * len(kept),
            replicates=[self.replicates[column] for column in kept],
            headers=[self.headers[column] for column in kept],
            notes=[*self.notes, f"used the condition {matches[0]} alone"],
        )


def _strings(given: Sequence[Any], count: int, what: str) -> list[str]:
    if len(given) not in (0, count):
        raise InputError(f"there must be {count} {what}, not {len(given)}")
    return [str(item) for item in given]
