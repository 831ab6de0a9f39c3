"""Counts that several threads gather at once."""

import numpy as np

from torch_hmm.ops.cpu.arrays import Arrays, Tallies

_NOTHING = np.empty((0, 0))


class ThreadTallies:
    """Gives each call of a kernel its own sums, and shares what only one run writes."""

    def __init__(self, arrays: Arrays, table: bool, pairs: bool) -> None:
        emissions, states = arrays.emissions, arrays.emissions.shape[1]
        table = table and len(arrays.emission_index) > 0
        steps = len(arrays.emission_index) or len(emissions)
        self._posteriors = np.empty((0 if table else steps, states), emissions.dtype)
        per_step = len(arrays.transitions) > states and len(arrays.transition_index) == 0
        self._shared_pairs = np.zeros(arrays.transitions.shape) if pairs and per_step else _NOTHING
        self._shapes = (
            emissions.shape if table else (0, states),
            arrays.transitions.shape if pairs and not per_step else (0, states),
            arrays.start.shape,
            (max(1, len(arrays.end)), states),
        )
        self._parts: list[tuple[int, list[np.ndarray]]] = []

    def private_size(self) -> int:
        """How many sums each call of a kernel adds to the work."""
        (rows, states), (origins, _), *_ = self._shapes
        return (rows + origins) * states

    def new(self, runs: np.ndarray) -> Tallies:
        sums = [np.zeros(shape) for shape in self._shapes]
        self._parts.append((runs[0], sums))
        return self._tallies(*sums)

    def total(self) -> Tallies:
        """The sums, added in an order that does not depend on which thread came first."""
        (_, totals), *others = sorted(self._parts, key=lambda part: part[0])
        for _, sums in others:
            for total, more in zip(totals, sums, strict=True):
                total += more
        return self._tallies(*totals)

    def _tallies(
        self, table: np.ndarray, pairs: np.ndarray, start: np.ndarray, end: np.ndarray
    ) -> Tallies:
        pairs = self._shared_pairs if len(self._shared_pairs) else pairs
        return Tallies(self._posteriors, table, pairs, start, end)
