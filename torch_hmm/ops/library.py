"""The solvers' passes as PyTorch operators, which autograd and `torch.compile` see as one node."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor

from latentfit.devices import resolve_backend
from latentfit.settings import Backend
from torch_hmm.ops.problem import Problem
from torch_hmm.ops.solver import Keep, Solver
from torch_hmm.ops.trellis import unroll

_PROBLEM = (
    "Tensor start, Tensor transitions, Tensor emissions, Tensor? end, Tensor? offsets, "
    "Tensor? emission_index, Tensor? transition_index, str backend"
)
PROBLEM_SIZE = len(Problem._fields)


@cache
def _solver_type(backend: Backend) -> type[Solver]:
    """Numba and Triton are slow to import, so each waits until it is used."""
    if backend == "numba":
        from torch_hmm.ops.cpu.solver import CpuSolver

        return CpuSolver
    if backend == "triton":
        from torch_hmm.ops.cuda.solver import TritonSolver

        return TritonSolver
    from torch_hmm.ops.tensor import TensorSolver

    return TensorSolver


def _solver(problem: Problem, reverse: bool = False) -> Solver:
    trellis = unroll(problem)
    solver_type = _solver_type(resolve_backend(problem.backend, problem.emissions.device))
    return solver_type(trellis.reversed() if reverse else trellis)


def _operator(
    signature: str, shapes: Callable[..., Any], differentiable: bool = False
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Register `function(problem, ...)`. `shapes` takes the same, and returns empty results."""

    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        def flattened(target: Callable[..., Any]) -> Callable[..., Any]:
            return lambda *args: target(Problem(*args[:PROBLEM_SIZE]), *args[PROBLEM_SIZE:])

        name = f"torch_hmm::{function.__name__}"
        torch.library.define(name, signature.replace("...", _PROBLEM))
        torch.library.impl(name, "default", torch.no_grad()(flattened(function)))
        torch.library.register_fake(name, flattened(shapes))
        operator = getattr(torch.ops.torch_hmm, function.__name__).default

        def call(problem: Problem, *arguments: Any) -> Any:
            tracked = problem.needs_gradient()
            if tracked and not differentiable:
                with torch.no_grad():
                    return call(problem, *arguments)
            # The dispatcher would double the time that a small problem takes. In torch 2.11,
            # only the tensors' type shows that a backward pass is being traced.
            if tracked or torch.compiler.is_compiling() or type(problem.emissions) is not Tensor:
                return operator(*problem, *arguments)
            return function(problem, *arguments)

        return call

    return register


def _totals(problem: Problem) -> Tensor:
    return problem.emissions.new_empty(problem.n_sequences)


def _probs(problem: Problem) -> Tensor:
    return problem.emissions.new_empty(problem.n_steps, problem.n_states)


def _states(problem: Problem, *_: Any) -> Tensor:
    return problem.emissions.new_empty(problem.n_steps, dtype=torch.int64)


def _count_shapes(problem: Problem, _: Tensor | None) -> tuple[Tensor, ...]:
    end = (problem.n_states,) if problem.end is None else problem.end.shape
    shapes = (problem.start.shape, problem.transitions.shape, problem.emissions.shape, end)
    return _totals(problem), *(problem.emissions.new_empty(shape) for shape in shapes)


def _message_shapes(problem: Problem, keep: Keep, *_: bool) -> tuple[Tensor, Tensor]:
    rows = problem.n_sequences if keep == "last" else problem.n_steps
    return problem.emissions.new_empty(rows, problem.n_states), problem.emissions.new_empty(rows)


def _flow_shapes(problem: Problem, filtered: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return filtered.new_empty(filtered.shape), filtered.new_empty(problem.transitions.shape)


@_operator("(...) -> Tensor", _totals, differentiable=True)
def log_likelihood(problem: Problem) -> Tensor:
    return _solver(problem).log_likelihood()


@_operator("(..., Tensor? weights) -> (Tensor, Tensor, Tensor, Tensor, Tensor)", _count_shapes)
def counts(problem: Problem, weights: Tensor | None) -> tuple[Tensor, ...]:
    return _solver(problem).counts(weights)


@_operator("(...) -> (Tensor, Tensor)", lambda problem: (_probs(problem), _totals(problem)))
def posteriors(problem: Problem) -> tuple[Tensor, Tensor]:
    return _solver(problem).posteriors()


@_operator(
    "(..., str keep, bool reverse, bool best) -> (Tensor, Tensor)",
    _message_shapes,
    differentiable=True,
)
def sweep(problem: Problem, keep: Keep, reverse: bool, best: bool) -> tuple[Tensor, Tensor]:
    log_probs, log_scales, totals = _solver(problem, reverse).sweep(keep, best)
    return log_probs, totals.to(log_probs.dtype) if keep == "last" else log_scales


@_operator("(..., Tensor filtered, Tensor sources, bool reverse) -> (Tensor, Tensor)", _flow_shapes)
def pull_back(
    problem: Problem, filtered: Tensor, sources: Tensor, reverse: bool
) -> tuple[Tensor, Tensor]:
    nothing = sources.new_zeros(problem.n_sequences, problem.n_states)
    steps, pairs = _solver(problem, reverse).pull_back(filtered, nothing, sources)
    return steps, (pairs.mT if reverse else pairs).to(steps.dtype).contiguous()


@_operator("(...) -> (Tensor, Tensor)", lambda problem: (_states(problem), _totals(problem)))
def viterbi(problem: Problem) -> tuple[Tensor, Tensor]:
    return _solver(problem).viterbi()


@_operator("(..., bool reverse) -> Tensor", _states)
def backtrack(problem: Problem, reverse: bool) -> Tensor:
    return _solver(problem, reverse).backtrack()
