"""Checked sequences, packed end to end: both a data set for the fit loop and a batch of it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from latentfit.batches import Items
from torch_hmm.emissions.rows import Rows
from torch_hmm.inputs import edges, offsets_of


@dataclass(slots=True)
class Sequences:
    """N steps in B sequences.

    offsets: [B + 1], on the CPU; None for one sequence.
    labels: [N], each step's state, or -1 where it is not known.
    covariates: [N, C], on which the move into each step depends.
    step_bytes: the working memory of an E-step, for each step.
    all_labelled: whether every step's state is known.
    tiles: indexes that repeat the sequences for raced starts, kept between iterations.
    """

    rows: Rows
    offsets: Tensor | None = None
    labels: Tensor | None = None
    covariates: Tensor | None = None
    step_bytes: int = 8
    all_labelled: bool = False
    tiles: dict[int, dict[str, Tensor]] = field(default_factory=dict)

    def __len__(self) -> int:
        return 1 if self.offsets is None else self.offsets.shape[0] - 1

    @property
    def n_steps(self) -> int:
        return self.rows.n_steps

    @property
    def bounds(self) -> np.ndarray:
        return edges(self.offsets, self.n_steps).numpy()

    def sizes(self) -> np.ndarray:
        lengths = np.array([self.n_steps]) if self.offsets is None else np.diff(self.bounds)
        return lengths * self.step_bytes

    def select(self, items: Items, device: torch.device) -> "Sequences":
        if not isinstance(items, slice):
            bounds = self.bounds
            return self.windows(bounds[items], bounds[items + 1] - bounds[items]).to(device)
        if items.stop - items.start == len(self):
            return self.to(device)
        assert self.offsets is not None
        offsets = self.offsets[items.start : items.stop + 1]
        return self.take(slice(int(offsets[0]), int(offsets[-1])), offsets - offsets[0]).to(device)

    def windows(self, firsts: np.ndarray, lengths: np.ndarray) -> "Sequences":
        """These runs of steps, each as a sequence."""
        offsets = offsets_of(lengths)
        steps = np.arange(lengths.sum()) + np.repeat(firsts - offsets[:-1].numpy(), lengths)
        return self.take(torch.from_numpy(steps), offsets)

    def take(self, steps: slice | Tensor, offsets: Tensor | None = None) -> "Sequences":
        labels, covariates = (t if t is None else t[steps] for t in (self.labels, self.covariates))
        return Sequences(
            self.rows.take(steps), offsets, labels, covariates, self.step_bytes, self.all_labelled
        )

    def to(self, device: torch.device) -> "Sequences":
        if self.labels is None and self.covariates is None and self.rows.values.device == device:
            return self
        labels, covariates = (
            t if t is None else t.to(device) for t in (self.labels, self.covariates)
        )
        return Sequences(
            self.rows.to(device),
            self.offsets,
            labels,
            covariates,
            self.step_bytes,
            self.all_labelled,
        )

    def pieces(self, most_steps: int) -> Iterator["Sequences"]:
        """Runs of whole sequences, in order: each within `most_steps`, or one longer sequence."""
        if self.n_steps <= most_steps:
            yield self
            return
        bounds, first = self.bounds, 0
        while first < len(self):
            last = max(
                first + 1, int(np.searchsorted(bounds, bounds[first] + most_steps, "right")) - 1
            )
            yield self.select(slice(first, last), self.rows.values.device)
            first = last
