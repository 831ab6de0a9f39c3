"""Estimates with their 95% bands."""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from torch import Tensor

_Z_95 = 1.959963984540054


class Band(NamedTuple):
    """An estimate, and the limits that hold the true value with probability 0.95."""

    mean: np.ndarray
    lower: np.ndarray
    upper: np.ndarray

    @classmethod
    def around(cls, mean: Tensor, variance: Tensor) -> Self:
        centre = mean.numpy(force=True)
        reach = _Z_95 * variance.clamp(min=0).sqrt().numpy(force=True)
        return cls(centre, centre - reach, centre + reach)

    def map(self, increasing: Callable[[np.ndarray], np.ndarray]) -> Self:
        """The band after a function that keeps the order of values."""
        return type(self)(*map(increasing, self))
