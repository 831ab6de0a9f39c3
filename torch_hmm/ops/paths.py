"""Single paths: the best one, and the score of a given one."""

from typing import Unpack

import torch
from torch import Tensor

from latentfit.errors import InputError
from torch_hmm.ops import library
from torch_hmm.ops.problem import Options, Problem, pose
from torch_hmm.ops.results import Paths
from torch_hmm.ops.trellis import check_range, unroll


def viterbi(
    start: Tensor,
    transitions: Tensor,
    emissions: Tensor,
    offsets: Tensor | None = None,
    **options: Unpack[Options],
) -> Paths:
    """Each sequence's most probable states [N], and their differentiable joint log score [B]."""
    problem = pose(start, transitions, emissions, offsets, **options)
    states, scores = library.viterbi(problem)
    return Paths(states, score_states(problem, states) if problem.needs_gradient() else scores)


def path_score(
    start: Tensor,
    transitions: Tensor,
    emissions: Tensor,
    offsets: Tensor | None = None,
    *,
    states: Tensor,
    **options: Unpack[Options],
) -> Tensor:
    """The joint log score [B] of the given states [N]. Differentiable."""
    problem = pose(start, transitions, emissions, offsets, **options)
    if states.shape != (problem.n_steps,) or states.dtype != torch.int64:
        raise InputError(f"states must be a vector of {problem.n_steps} int64 values")
    if not torch.compiler.is_compiling():
        unroll(problem)
        check_range("states", states, problem.n_states)
    return score_states(problem, states)


def score_states(problem: Problem, states: Tensor) -> Tensor:
    bounds, owners, arrivals = problem.bounds(), problem.owners(), problem.arrivals()
    rows = problem.emission_index
    if rows is None:
        rows = torch.arange(problem.n_steps, device=states.device)
    matrices = problem.matrix_index()[arrivals]
    moves = problem.matrices()[matrices, states[arrivals - 1], states[arrivals]]

    def at_boundary(scores: Tensor, steps: Tensor) -> Tensor:
        return scores.expand(len(steps), -1).gather(1, states[steps, None])[:, 0].double()

    total = at_boundary(problem.start, bounds[:-1])
    total = total.index_add(0, owners, problem.emissions[rows, states].double())
    total = total.index_add(0, owners[arrivals], moves.double())
    if problem.end is not None:
        total = total + at_boundary(problem.end, bounds[1:] - 1)
    return total.to(moves.dtype)
