"""What an aligner asks of its model of positions."""

from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from translation import ops
from translation.choices import Model
from translation.corpus import Batch

DEFAULT_TENSION = 4.0
MAX_TENSION = 50.0  # keeps exp(tension) within float32


class Distortion(nn.Module):
    """D in both directions. `tension` [2] is the diagonal that stands in where D has no table."""

    model: ClassVar[Model]
    null_share: ClassVar[float] = 0.08
    tension: Tensor

    def __init__(self, null: bool) -> None:
        super().__init__()
        self.null = null
        self.register_buffer("tension", torch.full((2,), DEFAULT_TENSION, device="cpu"))

    def config(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return {"null": self.null}

    def prior(self, batch: Batch) -> ops.Prior:
        raise NotImplementedError

    def update(self, statistics: Tensor) -> None:
        """The M-step, from the statistics of `prior` summed over the data."""

    def log_prior(self) -> Tensor | float:
        return 0.0

    def continued(self, lengths: NDArray[np.int64], keep_counts: bool) -> "Distortion":
        """This model, ready for new pairs of `lengths` [2, pairs]; `keep_counts` makes what it
        has seen a prior."""
        return self

    def matrix(self, direction: int, n_given: int, n_generated: int) -> Tensor:
        """D(i | j, lengths), shaped [n_generated, 1 + n_given] with NULL first."""
        null = self.tension.new_full((), self.null_share * self.null)
        return ops.diagonal_prior(self._bounded_tension()[direction], null, n_given, n_generated)

    def _null_shares(self, layout: ops.Layout) -> Tensor:
        """The probability of NULL for each pair and direction, shaped [pairs, 2]."""
        return self.tension.new_full((len(layout), 2), self.null_share * self.null)

    def _bounded_tension(self) -> Tensor:
        return self.tension.clamp(-MAX_TENSION, MAX_TENSION)
