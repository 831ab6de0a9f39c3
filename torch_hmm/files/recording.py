"""Sequences as a file held them, with what is needed to report on them in the file's terms."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from latentfit.errors import InputError
from torch_hmm.files.roles import loose_numbers
from torch_hmm.inputs import StepError


@dataclass
class Recording:
    """N steps, in sequences joined end to end.

    values: [N, D], the modelled `columns`: floats, or objects where some are symbols.
    kinds: the family of emissions for each of them.
    names, lengths: of the sequences. `sequence` is the column that named them.
    header, rows: the file's own cells, in the file's order; step n is row `order[n]`.
    index: the name and the cells [N] of an index, date or year column.
    place: says where in the file a step is.
    notes: what was skipped or assumed.
    """

    source: str
    values: np.ndarray
    columns: list[str]
    kinds: list[str]
    names: list[str]
    lengths: np.ndarray
    header: list[str]
    rows: Callable[[], Iterator[Sequence[Any]]]
    place: Callable[[int], str]
    sequence: str | None = None
    order: np.ndarray | None = None
    index: tuple[str, list[str]] | None = None
    labels: np.ndarray | None = None
    covariates: np.ndarray | None = None
    covariate_names: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def size(self) -> str:
        count = len(self.names)
        return f"{len(self.values):,} steps in {count:,} sequence{'s' * (count > 1)}"

    def name_column(self, numbers: np.ndarray) -> list[tuple[str, np.ndarray]]:
        """A column of these sequences' names, if the file named them."""
        return [(self.sequence, np.array(self.names, object)[numbers])] if self.sequence else []

    def times(self) -> tuple[str, Any]:
        """A name and values for a time axis."""
        if self.index is None:
            return "step", None
        name, cells = self.index
        numbers = loose_numbers(cells)
        return name, cells if numbers is None else numbers

    def given(self) -> dict[str, Any]:
        """The keywords that go with `values` in a model's methods."""
        return {"lengths": self.lengths, "labels": self.labels, "covariates": self.covariates}

    def in_file_order(self, per_step: np.ndarray) -> np.ndarray:
        return per_step if self.order is None else per_step[self.order.argsort()]

    @contextmanager
    def located(self) -> Iterator[None]:
        """Report a fault at a step by its place in the file."""
        try:
            yield
        except StepError as error:
            ends = self.lengths.cumsum()
            number = int(np.searchsorted(ends, error.position, "right"))
            step = error.position - (ends[number] - self.lengths[number]) + 1
            sequence = f"sequence {self.names[number]!r}, " * (self.sequence is not None)
            where = f"{self.place(error.position)} ({sequence}step {step})"
            raise InputError(f"{where}: {error.problem}") from None
