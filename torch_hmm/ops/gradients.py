"""The derivatives of the operators. Each is one more pass over the trellis, with no tape."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from torch_hmm.ops import library
from torch_hmm.ops.problem import Problem
from torch_hmm.ops.smoothing import Smoothing

_TENSORS = library.PROBLEM_SIZE - 1
_NO_LAYOUT_GRADIENTS = (None,) * 4


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
    ctx.save_for_backward(*inputs[:_TENSORS])
    ctx.backend, *ctx.arguments = inputs[_TENSORS:]


def _recall(ctx: Any) -> Problem:
    return Problem._make([*ctx.saved_tensors, ctx.backend])


def _log_likelihood_backward(ctx: Any, weights: Tensor) -> tuple[Tensor | None, ...]:
    """The gradient of a log-likelihood is its expected counts."""
    problem = _recall(ctx)
    if torch.is_grad_enabled():
        start, transitions, emissions, end = Smoothing(problem).counts(weights)
    else:
        _, start, transitions, emissions, end = library.counts(problem, weights)
    return (
        start,
        transitions,
        emissions,
        None if problem.end is None else end,
        *_NO_LAYOUT_GRADIENTS,
    )


@once_differentiable
def _sweep_backward(ctx: Any, of_probs: Tensor, of_scales: Tensor) -> tuple[Tensor | None, ...]:
    """Turn the outputs' gradients into those of the unnormalised log α, and pull them back."""
    problem, (keep, reverse, _) = _recall(ctx), ctx.arguments
    bounds = problem.bounds()
    firsts, lasts = bounds[:-1], bounds[1:] - 1
    if reverse:
        firsts, lasts = lasts, firsts
    filtered, _ = library.sweep(problem, "filtered", reverse, False)

    if keep == "last":
        closing = of_probs + (of_scales - of_probs.sum(1))[:, None] * filtered[lasts].exp()
        sources = torch.zeros_like(filtered).index_copy(0, lasts, closing)
    else:
        # The running total of the scales is taken out of a filtered message at its own step,
        # and out of a predicted message and a scale at the next.
        own = of_scales - of_probs.sum(1) if keep == "filtered" else of_scales
        following = of_scales + of_probs.sum(1) if keep == "predicted" else of_scales
        following = following.index_fill(0, firsts, 0).roll(1 if reverse else -1)
        sources = of_probs + (own - following)[:, None] * filtered.exp()

    steps, transitions = library.pull_back(problem, filtered, sources, reverse)
    emissions = problem.sum_into_emissions(steps - of_probs if keep == "predicted" else steps)
    boundary = problem.end if reverse else problem.start
    entering = None if boundary is None else steps[firsts].sum_to_size(boundary.shape)
    start, end = (None, entering) if reverse else (entering, None)
    return start, transitions, emissions, end, *_NO_LAYOUT_GRADIENTS, None, None, None


torch.library.register_autograd(
    "torch_hmm::log_likelihood", _log_likelihood_backward, setup_context=_remember
)
torch.library.register_autograd("torch_hmm::sweep", _sweep_backward, setup_context=_remember)
