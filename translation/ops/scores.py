"""What the E-step ops take and return. An axis of 2 is forward (source given), then reverse.

There are three kinds of prior over alignments. The first field of each is what a fit changes,
and each has statistics of its own, from which `gradient` is that of the log-likelihood.
"""

from typing import NamedTuple

import torch
from torch import Tensor

FLOOR = 1e-10
"""The least probability that a table may give. It keeps every pair possible, and the scaled
recursions within float32's range."""


class Grid(NamedTuple):
    """A free table. A pair's part is [generated, 1 + given], NULL first, and begins at `starts`.

    Statistics: the expected count of each probability.
    """

    probabilities: Tensor  # [G]
    starts: Tensor  # [B, 2]

    def new_statistics(self) -> Tensor:
        return torch.zeros_like(self.probabilities)

    def gradient(self, statistics: Tensor) -> Tensor:
        return statistics / self.probabilities.where(self.probabilities > 0, 1)


class Diagonal(NamedTuple):
    """P(i | j) ∝ exp(-tension · |(i + ½)/n - (j + ½)/m|), after NULL has taken its share.

    Statistics [2, direction]: the slope in the tension, and the curvature, of the expected
    complete log-likelihood.
    """

    tension: Tensor  # [2]
    null: Tensor  # [B, 2]

    def new_statistics(self) -> Tensor:
        return self.tension.new_zeros((2, 2), dtype=torch.float64)

    def gradient(self, statistics: Tensor) -> Tensor:
        return statistics[0].to(self.tension.dtype)


class Jumps(NamedTuple):
    """A Markov chain: P(k | i) ∝ weights[class of word i, k - i], and NULL keeps the position.

    Widths run from -R to R, and all the jumps of R or more share the weight at their end. The
    last class is that of position -1, where the chain starts.

    Statistics [2, *weights.shape]: the expected jumps, and their exposure, which is the sum of
    1 / normaliser over the jumps that could have taken that width.
    """

    weights: Tensor  # [2, classes, 2R + 1]
    null: Tensor  # [B, 2]
    classes: Tensor  # [N]

    def new_statistics(self) -> Tensor:
        return self.weights.new_zeros((2, *self.weights.shape), dtype=torch.float64)

    def gradient(self, statistics: Tensor) -> Tensor:
        return (statistics[0] / self.weights - statistics[1]).to(self.weights.dtype)


Prior = Grid | Diagonal | Jumps


class Scores(NamedTuple):
    """A model's probabilities for a batch. Only the `directions` listed are computed."""

    table: Tensor  # [entries, 2]: T(target | source) and T(source | target)
    entries: Tensor  # [cells], int32: each cell's row of `table`
    null: Tensor  # [words]: T(word | NULL)
    null_entries: Tensor  # [N], int32: each token's entry in `null`
    prior: Prior
    directions: tuple[int, ...]


class Counts(NamedTuple):
    log_likelihood: Tensor  # [B, 2], float64; 0 for a pair with an empty side
    null: Tensor  # [words], float64: how often each word came from NULL
    prior: Tensor

    @classmethod
    def zeros(cls, pairs: int, scores: Scores) -> "Counts":
        log_likelihood = scores.null.new_zeros((pairs, 2), dtype=torch.float64)
        null = torch.zeros_like(scores.null, dtype=torch.float64)
        return cls(log_likelihood, null, scores.prior.new_statistics())


class Decisions(NamedTuple):
    """`best` and `linked` are empty unless they were asked for."""

    log_likelihood: Tensor  # [B, 2], float64
    best: Tensor  # [N], int32: the likeliest position to have generated each token; -1 is NULL
    linked: Tensor  # [cells]: whether the mean of the two posteriors is above the threshold
