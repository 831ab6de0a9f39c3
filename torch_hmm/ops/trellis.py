"""A problem as the back ends see it: runs of steps, known on the host, in one direction."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from latentfit.errors import InputError
from torch_hmm.ops.problem import Problem


class Trellis(NamedTuple):
    """Run b visits the steps `firsts[b] + direction * t`, for t below `lengths[b]`.

    Runs start as the sequences. Solvers also make runs of parts of sequences, which may overlap.
    """

    start: Tensor
    transitions: Tensor
    emissions: Tensor
    end: Tensor | None
    emission_index: Tensor | None
    transition_index: Tensor | None
    firsts: np.ndarray
    lengths: np.ndarray
    n_steps: int
    direction: int = 1

    @property
    def n_states(self) -> int:
        return self.emissions.shape[1]

    @property
    def lasts(self) -> np.ndarray:
        return self.firsts + self.direction * (self.lengths - 1)

    @property
    def shares_transitions(self) -> bool:
        return self.transitions.dim() == 2

    def reversed(self) -> "Trellis":
        """The same paths, walked from the other end."""
        return self._replace(
            start=torch.zeros_like(self.start) if self.end is None else self.end,
            transitions=self.transitions.mT,
            end=self.start,
            firsts=self.lasts,
            direction=-self.direction,
        )

    def upload(self, values: np.ndarray) -> Tensor:
        """Copy an array to the scores' device, without waiting for that device."""
        return torch.from_numpy(values).to(self.emissions.device, non_blocking=True)

    def emissions_at(self, steps: Tensor) -> Tensor:
        """The emission scores [n, K] of some steps."""
        rows = steps if self.emission_index is None else self.emission_index[steps]
        return self.emissions.index_select(0, rows)

    def transitions_at(self, steps: Tensor) -> Tensor:
        """The matrices [n, K, K], or the shared one [K, K], by which a run reaches some steps."""
        if self.shares_transitions:
            return self.transitions
        return self.transitions.index_select(0, self._matrix_index(steps))

    def new_pairs(self) -> Tensor:
        """Zero counts of transitions, in float64 where many steps add to one matrix."""
        per_step = self.transition_index is None and not self.shares_transitions
        dtype = self.transitions.dtype if per_step else torch.float64
        return self.transitions.new_zeros(self.transitions.shape, dtype=dtype)

    def add_pairs(self, pairs: Tensor, steps: Tensor, counts: Tensor) -> None:
        """Add the counts [n, K, K] of the transitions into some steps to `pairs`."""
        if self.shares_transitions:
            pairs += counts.sum(0)
        else:
            pairs.index_add_(0, self._matrix_index(steps), counts.to(pairs.dtype))

    def _matrix_index(self, steps: Tensor) -> Tensor:
        if self.direction < 0:
            steps = (steps + 1).clamp(max=self.n_steps - 1)
        return steps if self.transition_index is None else self.transition_index[steps]


_ORIGIN = np.zeros(1, np.int64)


def unroll(problem: Problem) -> Trellis:
    """Read and check the layout."""
    start, transitions, emissions, end, offsets, emission_index, transition_index, _ = problem
    steps = problem.n_steps
    if offsets is None:
        firsts, lengths = _ORIGIN, _ORIGIN + steps
    else:
        bounds = np.ascontiguousarray(offsets.cpu().numpy())
        firsts, lengths = bounds[:-1], bounds[1:] - bounds[:-1]
        if len(bounds) < 2 or bounds[0] != 0 or bounds[-1] != steps:
            raise InputError(f"offsets must run from 0 to the number of steps, {steps}")
        shortest = lengths.argmin()
        if lengths[shortest] < 1:
            raise InputError(f"offsets must increase, and sequence {shortest} has no steps")
    if emission_index is not None:
        check_range("emission_index", emission_index, emissions.shape[0])
    if transition_index is not None:
        check_range("transition_index", transition_index, transitions.shape[0])
    return Trellis(
        start, transitions, emissions, end, emission_index, transition_index, firsts, lengths, steps
    )


def check_range(name: str, index: Tensor, size: int) -> None:
    """Refuse an index that is negative or not below `size`.

    A GPU does so by an assertion of its own, as for any indexing, so that the host need not wait.
    """
    if not index.is_cpu:
        torch._assert_async((index.clamp(0, size - 1) == index).all(), f"{name} is out of range")
        return
    values = index.numpy()
    step = values.view(np.uint64).argmax()  # A negative index reads as a huge one.
    if not 0 <= values[step] < size:
        raise InputError(f"{name} is {values[step]} at step {step}, outside 0 to {size - 1}")
