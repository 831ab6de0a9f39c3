"""What the ops return."""

from typing import NamedTuple

from torch import Tensor


class Counts(NamedTuple):
    """The log-likelihoods [B], and the expected uses of each score, shaped like that score."""

    log_likelihood: Tensor
    start: Tensor
    transitions: Tensor
    emissions: Tensor
    end: Tensor


class Posteriors(NamedTuple):
    """P(state | whole sequence) [N, K], and the log-likelihoods [B]."""

    probs: Tensor
    log_likelihood: Tensor


class Messages(NamedTuple):
    """Log messages [..., K] kept near zero, and the log scales [...] taken out of them."""

    log_probs: Tensor
    log_scales: Tensor


class Paths(NamedTuple):
    """States [..., N], and each sequence's joint log score [..., B]."""

    states: Tensor
    scores: Tensor
