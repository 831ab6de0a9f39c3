"""The models and data that the HMM benchmarks time."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from torch_hmm import HMM, Categorical, Gaussian


@dataclass(frozen=True)
class Workload:
    """Sequences drawn from a random model. With no `symbols`, its emissions are Gaussian."""

    sequences: int
    steps: int
    states: int
    symbols: int = 0
    columns: int = 1
    shortest: int | None = None
    full: bool = False
    left_to_right: bool = False
    missing: float = 0.0

    def __str__(self) -> str:
        steps = f"{self.shortest} to {self.steps}" if self.shortest else f"{self.steps:,}"
        gaussian = f"{'full' if self.full else 'diagonal'} Gaussian in {self.columns}"
        parts = [f"{self.sequences:,} × {steps}", f"{self.states} states"]
        parts += [f"{self.symbols:,} symbols" if self.symbols else gaussian]
        parts += ["left to right"] * self.left_to_right
        return ", ".join(parts + [f"{self.missing:.0%} missing"] * bool(self.missing))

    def tiny(self) -> "Workload":
        steps = min(self.steps, 8 if self.shortest else 40)
        return replace(self, sequences=min(self.sequences, 3), steps=steps)

    @cached_property
    def lengths(self) -> np.ndarray:
        shortest = self.shortest or self.steps
        return np.random.default_rng(0).integers(shortest, self.steps + 1, self.sequences)

    @cached_property
    def parameters(self) -> dict[str, np.ndarray]:
        random, states, columns = np.random.default_rng(1), self.states, self.columns
        start, *moves = random.dirichlet(np.ones(states), 1 + states)
        transitions = (np.array(moves) + np.eye(states)) / 2
        if self.left_to_right:
            start, onward = np.eye(states)[0], min(0.5, states / self.steps)
            transitions = onward * np.eye(states, k=1)
            transitions += np.diag(1 - transitions.sum(1))
        chain = {"start": start, "transitions": transitions}
        if self.symbols:
            return chain | {"probs": random.dirichlet(np.ones(self.symbols), states)}
        chain["means"] = random.normal(0, 2, (states, columns))
        if not self.full:
            return chain | {"variances": random.uniform(0.5, 2, (states, columns))}
        roots = random.normal(size=(states, columns, 2 * columns))
        return chain | {"covariances": roots @ roots.mT / (2 * columns)}

    @cached_property
    def data(self) -> np.ndarray:
        """The sequences end to end, [N, D]."""
        drawn, _ = self.model("float64").sample(self.lengths, seed=2)
        data = torch.cat(drawn).numpy().reshape(self.lengths.sum(), -1)
        if self.missing:
            data[np.random.default_rng(3).random(data.shape) < self.missing] = np.nan
        return data

    def data_as(self, dtype: str) -> np.ndarray:
        return self.data if self.symbols else self.data.astype(dtype)

    def model(self, dtype: str) -> HMM:
        given = {name: torch.from_numpy(v.astype(dtype)) for name, v in self.parameters.items()}
        start, transitions = given.pop("start"), given.pop("transitions")
        return HMM(start, transitions, (Categorical if self.symbols else Gaussian)(**given))


MAIN = [
    Workload(1, 1_000, 2, symbols=4),
    Workload(1, 1_000_000, 4, symbols=4),
    Workload(1_000, 200, 16, columns=8),
    Workload(10_000, 60, 45, symbols=10_000, shortest=5),
    Workload(64, 500, 256, symbols=100),
]
OTHERS = [
    Workload(1, 100_000, 3),
    Workload(300, 300, 7, columns=3),
    Workload(1, 20_000, 100, symbols=50),
    Workload(200, 300, 8, columns=10, full=True),
    Workload(100, 500, 30, columns=4, left_to_right=True),
    Workload(1, 100_000, 10, columns=2, left_to_right=True),
    Workload(1_000, 200, 16, columns=8, missing=0.1),
]
