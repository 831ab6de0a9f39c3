"""Arithmetic on log weights that gives no NaN, in value or gradient, where all are -inf."""

import math

import torch
from torch import Tensor


def log_sum(scores: Tensor, dim: int = -1) -> Tensor:
    """log Σ exp(scores) along `dim`."""
    if not scores.requires_grad:
        return scores.logsumexp(dim)
    empty = scores.isneginf().all(dim, keepdim=True)
    return scores.masked_fill(empty, 0).logsumexp(dim).masked_fill(empty.squeeze(dim), -math.inf)


def log_divide(scores: Tensor, divisors: Tensor) -> Tensor:
    """scores - divisors, where a divisor of -inf counts as 0."""
    return scores - torch.where(divisors.isneginf(), 0, divisors)


def normalize(scores: Tensor, dim: int = -1) -> Tensor:
    """The softmax along `dim`, or zeros where every score is -inf."""
    empty = scores.isneginf().all(dim, keepdim=True)
    return scores.masked_fill(empty, 0).softmax(dim).masked_fill(empty, 0)


def advance(log_probs: Tensor, transitions: Tensor) -> Tensor:
    """Carry log messages [..., K] across log transitions [..., K, K].

    A forward message becomes the `start` of the next block of time. With `transitions.mT`, a
    backward message becomes the `end` of the block before.
    """
    return log_sum(log_probs.unsqueeze(-1) + transitions, -2)
