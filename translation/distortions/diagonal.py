"""A pull towards the diagonal, as in fast_align; and Model 1, which has none."""

from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from translation import ops
from translation.corpus import Batch
from translation.distortions.base import MAX_TENSION, Distortion


class Uniform(Distortion):
    """Every position is equally likely, and so is NULL."""

    model = "ibm1"

    def __init__(self, null: bool) -> None:
        super().__init__(null)
        self.tension.zero_()

    def prior(self, batch: Batch) -> ops.Diagonal:
        shares = batch.layout.by_shape(self.null / (batch.layout.shapes.T + 1))
        return ops.Diagonal(self.tension, shares.to(self.tension.dtype))

    def matrix(self, direction: int, n_given: int, n_generated: int) -> Tensor:
        uniform = self.tension.new_full((n_generated, 1 + n_given), 1 / (n_given + self.null))
        uniform[:, 0] *= self.null
        return uniform


class DiagonalPull(Distortion):
    """D(i | j) ∝ exp(-tension · distance from the diagonal), with the tension learned.

    It starts at 0, which suits every word order. Earlier data acts as a Gaussian prior on the
    tension, with the curvature that it had.
    """

    model = "diagonal"
    curvature: Tensor
    earlier: Tensor

    def __init__(self, null: bool) -> None:
        super().__init__(null)
        self.tension = nn.Parameter(torch.zeros_like(self.tension))
        self.register_buffer("curvature", self.tension.new_zeros(2))
        self.register_buffer("earlier", self.tension.new_zeros((2, 2)), persistent=False)

    def prior(self, batch: Batch) -> ops.Diagonal:
        return ops.Diagonal(self._bounded_tension(), self._null_shares(batch.layout))

    def log_prior(self) -> Tensor:
        centre, curvature = self.earlier
        return -(curvature * (self.tension - centre) ** 2).sum() / 2

    def update(self, statistics: Tensor) -> None:
        """Newton's step, damped. No distance is above 1, so the curvature grows at most
        e^|step|-fold along the way, and a step of log(1 + |Newton's|) always gains."""
        centre, earlier_curvature = self.earlier
        slope = statistics[0] - earlier_curvature * (self.tension - centre)
        self.curvature.copy_(statistics[1] + earlier_curvature)
        step = slope.sign() * (slope.abs() / self.curvature.clamp(min=1e-6)).log1p()
        self.tension.add_(step).clamp_(-MAX_TENSION, MAX_TENSION)

    def continued(self, lengths: NDArray[np.int64], keep_counts: bool) -> Self:
        self.earlier = torch.stack([self.tension.detach(), self.curvature * keep_counts])
        return self
