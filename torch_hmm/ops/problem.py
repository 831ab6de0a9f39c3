"""The arguments that every op shares, with their shapes checked."""

from functools import reduce
from typing import NamedTuple, TypedDict

import torch
from torch import Tensor

from latentfit.errors import InputError
from latentfit.settings import Backend


class Options(TypedDict, total=False):
    """The keyword arguments of every op, described in `torch_hmm.ops`."""

    end: Tensor | None
    emission_index: Tensor | None
    transition_index: Tensor | None
    backend: Backend


class Problem(NamedTuple):
    """Scores and their layout. Nothing here reads a tensor's values, so it can be traced."""

    start: Tensor
    transitions: Tensor
    emissions: Tensor
    end: Tensor | None
    offsets: Tensor | None
    emission_index: Tensor | None
    transition_index: Tensor | None
    backend: Backend

    @property
    def n_states(self) -> int:
        return self.emissions.shape[1]

    @property
    def n_steps(self) -> int:
        return (self.emissions if self.emission_index is None else self.emission_index).shape[0]

    @property
    def n_sequences(self) -> int:
        return 1 if self.offsets is None else self.offsets.shape[0] - 1

    def needs_gradient(self) -> bool:
        return torch.is_grad_enabled() and (
            self.emissions.requires_grad
            or self.transitions.requires_grad
            or self.start.requires_grad
            or (self.end is not None and self.end.requires_grad)
        )

    def bounds(self) -> Tensor:
        """The offsets [B + 1], on the scores' device."""
        if self.offsets is None:
            return torch.arange(2, device=self.emissions.device) * self.n_steps
        return self.offsets.to(self.emissions.device, non_blocking=True)

    def owners(self) -> Tensor:
        """The sequence [N] that each step belongs to."""
        steps = torch.arange(self.n_steps, device=self.emissions.device)
        return torch.searchsorted(self.bounds(), steps, right=True) - 1

    def arrivals(self) -> Tensor:
        """The steps [N - B] that a transition enters: all but each sequence's first."""
        bounds = self.bounds()
        moves = torch.arange(self.n_steps - self.n_sequences, device=bounds.device)
        moves_before = bounds - torch.arange(len(bounds), device=bounds.device)
        return moves + torch.searchsorted(moves_before, moves, right=True)

    def step_emissions(self) -> Tensor:
        """The emission scores [N, K] of every step."""
        index = self.emission_index
        return self.emissions if index is None else self.emissions[index]

    def matrices(self) -> Tensor:
        """The transitions as a stack [G, K, K]."""
        return self.transitions.reshape(-1, self.n_states, self.n_states)

    def matrix_index(self) -> Tensor:
        """Which of the `matrices` enters each step [N]."""
        if self.transition_index is not None:
            return self.transition_index
        steps = torch.arange(self.n_steps, device=self.emissions.device)
        return steps if self.transitions.dim() == 3 else torch.zeros_like(steps)

    def sum_into_emissions(self, values: Tensor) -> Tensor:
        """Add values [N, K] up by the row of `emissions` that each step reads."""
        if self.emission_index is None:
            return values
        return torch.zeros_like(self.emissions).index_add(0, self.emission_index, values)


def pose(
    start: Tensor,
    transitions: Tensor,
    emissions: Tensor,
    offsets: Tensor | None,
    end: Tensor | None = None,
    emission_index: Tensor | None = None,
    transition_index: Tensor | None = None,
    backend: Backend = "auto",
) -> Problem:
    """Check an op's arguments, and bring the scores to one dtype of at least float32."""
    dtype = emissions.dtype
    if (
        dtype not in (torch.float32, torch.float64)
        or start.dtype != dtype
        or transitions.dtype != dtype
        or (end is not None and end.dtype != dtype)
    ):
        given = [s.dtype for s in (start, transitions, emissions, end) if s is not None]
        dtype = reduce(torch.promote_types, given, torch.float32)
        start, transitions, emissions = start.to(dtype), transitions.to(dtype), emissions.to(dtype)
        end = None if end is None else end.to(dtype)
    problem = Problem(
        start, transitions, emissions, end, offsets, emission_index, transition_index, backend
    )
    _check_layout(problem)
    _check_scores(problem)
    return problem


def _check_layout(problem: Problem) -> None:
    for name, index in (
        ("offsets", problem.offsets),
        ("emission_index", problem.emission_index),
        ("transition_index", problem.transition_index),
    ):
        if index is None:
            continue
        if index.dtype != torch.int64 or index.dim() != 1:
            raise InputError(
                f"{name} must be a vector of int64, not {index.dtype} of shape {list(index.shape)}"
            )
        if name != "offsets":
            _check_device(name, index, problem.emissions)


def _check_scores(problem: Problem) -> None:
    shape = problem.emissions.shape
    if len(shape) != 2 or shape[1] == 0:
        raise InputError(f"emissions must be shaped [steps, states], not {list(shape)}")
    states, steps = shape[1], problem.n_steps
    if steps == 0:
        raise InputError("there are no steps")

    for name, boundary in (("start", problem.start), ("end", problem.end)):
        if boundary is None:
            continue
        _check_device(name, boundary, problem.emissions)
        if boundary.shape != (states,) and boundary.shape != (problem.n_sequences, states):
            raise InputError(
                f"{name} must be shaped [{states}] or [{problem.n_sequences}, {states}], "
                f"not {list(boundary.shape)}"
            )

    _check_device("transitions", problem.transitions, problem.emissions)
    shape = problem.transitions.shape
    if problem.transition_index is None:
        if shape != (states, states) and shape != (steps, states, states):
            raise InputError(
                f"transitions must be shaped [{states}, {states}] or "
                f"[{steps}, {states}, {states}], not {list(shape)}"
            )
    elif shape[1:] != (states, states):
        raise InputError(
            f"with a transition_index, transitions must be shaped [G, {states}, {states}], "
            f"not {list(shape)}"
        )
    elif problem.transition_index.shape[0] != steps:
        count = problem.transition_index.shape[0]
        raise InputError(f"transition_index has {count} entries for {steps} steps")


def _check_device(name: str, tensor: Tensor, emissions: Tensor) -> None:
    if tensor.device != emissions.device:
        raise InputError(f"{name} is on {tensor.device} and emissions on {emissions.device}")
