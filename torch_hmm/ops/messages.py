"""The forward and backward messages, for every step or at the boundaries. All differentiable."""

from typing import Unpack

import torch
from torch import Tensor

from torch_hmm.ops import library
from torch_hmm.ops.problem import Options, Problem, pose
from torch_hmm.ops.results import Messages


def forward(
    start: Tensor,
    transitions: Tensor,
    emissions: Tensor,
    offsets: Tensor | None = None,
    **options: Unpack[Options],
) -> Messages:
    """The filter: log P(state at t | steps up to t) [N, K], and log P(step t | earlier steps) [N].

    A sequence's first scale of -inf marks the step that makes it impossible. `end` is not used.
    """
    problem = pose(start, transitions, emissions, offsets, **options)
    return Messages(*library.sweep(problem, "filtered", False, False))


def backward(
    start: Tensor,
    transitions: Tensor,
    emissions: Tensor,
    offsets: Tensor | None = None,
    **options: Unpack[Options],
) -> Messages:
    """Scaled log β [N, K], and scales [N] whose sum from t to the sequence's end restores it."""
    return _backward(pose(start, transitions, emissions, offsets, **options))


def log_alpha(
    start: Tensor,
    transitions: Tensor,
    emissions: Tensor,
    offsets: Tensor | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """log P(steps up to t, state at t), shaped [N, K]."""
    problem = pose(start, transitions, emissions, offsets, **options)
    log_probs, log_scales = library.sweep(problem, "filtered", False, False)
    return log_probs + _running_sums(log_scales, problem.owners())[:, None]


def log_beta(
    start: Tensor,
    transitions: Tensor,
    emissions: Tensor,
    offsets: Tensor | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """log P(steps after t, and the end | state at t), shaped [N, K]."""
    problem = pose(start, transitions, emissions, offsets, **options)
    log_probs, log_scales = _backward(problem)
    return log_probs + _running_sums(log_scales.flip(0), problem.owners().flip(0)).flip(0)[:, None]


def forward_message(
    start: Tensor,
    transitions: Tensor,
    emissions: Tensor,
    offsets: Tensor | None = None,
    **options: Unpack[Options],
) -> Messages:
    """The filter [B, K] at each sequence's last step, and its log-likelihood [B] without `end`."""
    problem = pose(start, transitions, emissions, offsets, **options)
    return Messages(*library.sweep(problem, "last", False, False))


def backward_message(
    start: Tensor,
    transitions: Tensor,
    emissions: Tensor,
    offsets: Tensor | None = None,
    **options: Unpack[Options],
) -> Messages:
    """log P(the whole sequence | first state), as a normalised part [B, K] and a scale [B]."""
    problem = pose(start, transitions, emissions, offsets, **options)
    return Messages(*library.sweep(problem, "last", True, False))


def _backward(problem: Problem) -> Messages:
    log_probs, log_scales = library.sweep(problem, "predicted", True, False)
    return Messages(log_probs, log_scales.index_fill(0, problem.bounds()[:-1], 0).roll(-1))


def _running_sums(values: Tensor, owners: Tensor) -> Tensor:
    """Cumulative sums that restart with each owner, so that one's -inf cannot reach the next."""
    reach = 1
    while reach < len(values):
        earlier = torch.where(owners[reach:] == owners[:-reach], values[:-reach], 0)
        values = torch.cat([values[:reach], values[reach:] + earlier])
        reach *= 2
    return values
