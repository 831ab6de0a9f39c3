"""A hidden Markov model over the widths of jumps between aligned positions."""

from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from translation import ops
from translation.corpus import Batch
from translation.distortions.base import Distortion

REACH = 10  # jumps this far or farther share one weight
FREQUENT_WORDS = 300  # each has jumps of its own; all other words share theirs
SHARED_PRIOR = 100.0
CLASS_PRIOR = 3.0

_LOG_RANGE = 12.0  # no width becomes impossible, so the scaled recursions stay exact


class JumpWidths(Distortion):
    """The weight of a jump is a `usual` one for its width, which favours the next word, times a
    factor that all words share and a factor for the word it leaves.

    Gamma priors pull both towards 1, so that a small corpus does not rule out long jumps.
    """

    model = "hmm"
    null_share = 0.15
    usual: Tensor
    seen: Tensor
    earlier: Tensor

    def __init__(self, null: bool, frequent_words: int = FREQUENT_WORDS) -> None:
        super().__init__(null)
        if not 0 <= frequent_words <= FREQUENT_WORDS:
            raise ValueError(f"{frequent_words} words cannot have jumps of their own")
        self.frequent_words = frequent_words
        widths = torch.arange(-REACH, REACH + 1, device="cpu")
        usual = (1 / (1 + (widths - 1).abs())).where(widths.abs() < REACH, 0.2)
        shape = (2, frequent_words + 2, len(widths))
        self.log_shared = nn.Parameter(usual.new_zeros((2, 1, len(widths))))
        self.register_buffer("usual", usual, persistent=False)
        self.log_factors = nn.Parameter(usual.new_zeros(shape))
        self.register_buffer("seen", usual.new_zeros((2, *shape)))
        self.register_buffer("earlier", usual.new_zeros((2, *shape)), persistent=False)

    def config(self) -> dict[str, Any]:
        return super().config() | {"frequent_words": self.frequent_words}

    def weights(self) -> Tensor:
        """Shaped [direction, class, width], for the widths from -REACH to REACH."""
        log_factors = (self.log_shared + self.log_factors).clamp(-_LOG_RANGE, _LOG_RANGE)
        return self.usual * log_factors.exp()

    def prior(self, batch: Batch) -> ops.Jumps:
        other = self.frequent_words
        classes = batch.words.clamp(max=other).masked_fill_(batch.words < 0, other)
        return ops.Jumps(self.weights(), self._null_shares(batch.layout), classes)

    def log_prior(self) -> Tensor:
        (jumps, exposure), weights = self.earlier, self.weights()
        return (
            SHARED_PRIOR * (1 + self.log_shared - self.log_shared.exp()).sum()
            + CLASS_PRIOR * (1 + self.log_factors - self.log_factors.exp()).sum()
            + (jumps * weights.log() - exposure * weights).sum()
        )

    def update(self, statistics: Tensor) -> None:
        """Each sentence has its own normalisers, so there is no closed form. Their tangents give
        the bound Σ jumps · log weight - exposure · weight, maximised here in each factor."""
        jumps, exposure = self.seen.copy_(statistics + self.earlier)
        exposure = exposure * self.usual
        expected = (exposure * self.log_factors.exp()).sum(1, keepdim=True)
        shared = (jumps.sum(1, keepdim=True) + SHARED_PRIOR) / (expected + SHARED_PRIOR)
        self.log_shared.copy_(shared.log())
        self.log_factors.copy_(((jumps + CLASS_PRIOR) / (exposure * shared + CLASS_PRIOR)).log())

    def continued(self, lengths: NDArray[np.int64], keep_counts: bool) -> Self:
        self.earlier = self.seen * keep_counts
        return self
