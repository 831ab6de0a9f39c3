"""Posteriors put together from the two sweeps: slower than the fused pass, but differentiable."""

import torch
from torch import Tensor

from torch_hmm.ops import library
from torch_hmm.ops.logmath import normalize
from torch_hmm.ops.problem import Problem


class Smoothing:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.past, _ = library.sweep(problem, "filtered", False, False)
        self.future, _ = library.sweep(problem, "predicted", True, False)

    def states(self) -> Tensor:
        """P(state | whole sequence), shaped [N, K]."""
        return normalize(self.past + self.future)

    def pairs(self) -> Tensor:
        """P(previous state, state | whole sequence), shaped [N - B, K, K]."""
        problem, steps = self.problem, self.problem.arrivals()
        matrices = problem.transitions
        if matrices.dim() == 3:
            matrices = matrices[problem.matrix_index()[steps]]
        onward = (problem.step_emissions() + self.future)[steps]
        scores = self.past[steps - 1, :, None] + matrices + onward[:, None, :]
        return normalize(scores.flatten(1)).view_as(scores)

    def counts(self, weights: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The weighted expected counts of the start, transition, emission and end scores."""
        problem, bounds, steps = self.problem, self.problem.bounds(), self.problem.arrivals()
        weights = weights[problem.owners(), None]
        states = self.states() * weights
        pairs = torch.zeros_like(problem.matrices()).index_add(
            0, problem.matrix_index()[steps], self.pairs() * weights[steps, None]
        )
        last = states[bounds[1:] - 1]
        return (
            states[bounds[:-1]].sum_to_size(problem.start.shape),
            pairs.view_as(problem.transitions),
            problem.sum_into_emissions(states),
            last.sum(0) if problem.end is None else last.sum_to_size(problem.end.shape),
        )
