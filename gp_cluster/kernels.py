"""Covariance functions of time, their sums and products, and draws from the prior."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from gp_cluster.ops.linalg import identity
from latentfit.errors import InputError

Numbers = float | Sequence[float] | Sequence[Sequence[float]] | np.ndarray | Tensor


def squared_exponential(lags: Tensor) -> Tensor:
    """The correlation at lags measured in length scales."""
    return torch.exp(-0.5 * lags.square())


def matern(lags: Tensor, order: float = 1.5) -> Tensor:
    """The correlation at lags measured in length scales, for an order of 0.5, 1.5 or 2.5."""
    scaled = math.sqrt(2 * order) * lags.abs()
    polynomial = 1 + (order > 1) * scaled + (order > 2) * scaled.square() / 3
    return polynomial * torch.exp(-scaled)


def periodic(cycles: Tensor, lengthscale: Tensor | float) -> Tensor:
    """The correlation at lags measured in periods."""
    return squared_exponential(torch.sin(math.pi * cycles) / lengthscale)


def _log_parameter(name: str, value: Numbers) -> nn.Parameter:
    tensor = torch.as_tensor(value, dtype=torch.float64).detach()
    if not ((tensor > 0) & tensor.isfinite()).all():
        raise InputError(f"a kernel's {name} must be above 0 and finite, not {tensor.tolist()}")
    return nn.Parameter(tensor.log())


def _positive(logarithm: Tensor) -> Tensor:
    return logarithm.exp()[..., None, None]


class Kernel(nn.Module):
    """A covariance function. Parameters of shape [...] make a batch of kernels.

    A subclass defines `covariance`, and holds its parameters unconstrained.
    """

    def covariance(self, first: Tensor, second: Tensor, same: Tensor) -> Tensor:
        """K between times [..., T, 1] and [..., 1, U]; `same` is 1 for the same observation."""
        raise NotImplementedError

    def forward(self, times: Numbers, others: Numbers | None = None) -> Tensor:
        """The covariance [..., T, T] of observations at `times`.

        With `others`, the covariance [..., T, U] between two sets, which share no noise.
        """
        first = self.as_tensor(times)
        if others is None:
            second, same = first, identity(first.shape[-1], first)
        else:
            second = self.as_tensor(others)
            same = first.new_zeros(first.shape[-1], second.shape[-1])
        return self.covariance(first[..., :, None], second[..., None, :], same)

    def as_tensor(self, numbers: Numbers) -> Tensor:
        """The numbers as float64 on the kernel's device."""
        parameter = next(self.parameters(), None)
        device = None if parameter is None else parameter.device
        return torch.as_tensor(numbers, dtype=torch.float64, device=device)

    @torch.no_grad()
    def sample(self, times: Numbers, count: int = 1, *, seed: int = 0) -> Tensor:
        """Draws from the zero-mean process at `times`, shaped [..., count, T]."""
        # On finely spaced times the matrix is singular, and has no Cholesky factor.
        variances, directions = torch.linalg.eigh(self(times))
        shape = (*variances.shape[:-1], count, variances.shape[-1])
        normal = self.as_tensor(np.random.default_rng(seed).standard_normal(shape))
        return (normal * variances.clamp(min=0).sqrt()[..., None, :]) @ directions.mT

    def __add__(self, other: "Kernel") -> "Kernel":
        return Sum(self, other)

    def __mul__(self, other: "Kernel") -> "Kernel":
        return Product(self, other)


class _Pair(Kernel):
    def __init__(self, left: Kernel, right: Kernel) -> None:
        super().__init__()
        self.left, self.right = left, right


class Sum(_Pair):
    def covariance(self, first: Tensor, second: Tensor, same: Tensor) -> Tensor:
        return self.left.covariance(first, second, same) + self.right.covariance(
            first, second, same
        )


class Product(_Pair):
    def covariance(self, first: Tensor, second: Tensor, same: Tensor) -> Tensor:
        return self.left.covariance(first, second, same) * self.right.covariance(
            first, second, same
        )


class Noise(Kernel):
    """`variance` for an observation with itself, else 0: replicates do not share noise."""

    def __init__(self, variance: Numbers = 1.0) -> None:
        super().__init__()
        self.log_variance = _log_parameter("variance", variance)

    def covariance(self, first: Tensor, second: Tensor, same: Tensor) -> Tensor:
        shape = torch.broadcast_tensors(first, second)[0].shape
        return _positive(self.log_variance) * same.expand(shape)


class SquaredExponential(Kernel):
    """variance · exp(-(t - t')² / (2 lengthscale²))"""

    def __init__(self, variance: Numbers = 1.0, lengthscale: Numbers = 1.0) -> None:
        super().__init__()
        self.log_variance = _log_parameter("variance", variance)
        self.log_lengthscale = _log_parameter("lengthscale", lengthscale)

    def covariance(self, first: Tensor, second: Tensor, same: Tensor) -> Tensor:
        lags = (first - second) / _positive(self.log_lengthscale)
        return _positive(self.log_variance) * squared_exponential(lags)


class Matern(Kernel):
    """variance · p(s) exp(-s), with s = √(2 order) |t - t'| / lengthscale.

    p is 1, 1 + s or 1 + s + s²/3 for an order of 0.5, 1.5 or 2.5.
    """

    def __init__(
        self, variance: Numbers = 1.0, lengthscale: Numbers = 1.0, order: float = 1.5
    ) -> None:
        super().__init__()
        if order not in (0.5, 1.5, 2.5):
            raise InputError(f"a Matérn kernel's order must be 0.5, 1.5 or 2.5, not {order}")
        self.order = order
        self.log_variance = _log_parameter("variance", variance)
        self.log_lengthscale = _log_parameter("lengthscale", lengthscale)

    def covariance(self, first: Tensor, second: Tensor, same: Tensor) -> Tensor:
        lags = (first - second) / _positive(self.log_lengthscale)
        return _positive(self.log_variance) * matern(lags, self.order)


class Periodic(Kernel):
    """variance · exp(-sin²(π (t - t') / period) / (2 lengthscale²))"""

    def __init__(
        self, variance: Numbers = 1.0, lengthscale: Numbers = 1.0, period: Numbers = 1.0
    ) -> None:
        super().__init__()
        self.log_variance = _log_parameter("variance", variance)
        self.log_lengthscale = _log_parameter("lengthscale", lengthscale)
        self.log_period = _log_parameter("period", period)

    def covariance(self, first: Tensor, second: Tensor, same: Tensor) -> Tensor:
        cycles = (first - second) / _positive(self.log_period)
        return _positive(self.log_variance) * periodic(cycles, _positive(self.log_lengthscale))


class Polynomial(Kernel):
    """variance · (t t' + offset)^degree. The degree and the offset are not fitted."""

    def __init__(self, variance: Numbers = 1.0, degree: int = 2, offset: float = 0.0) -> None:
        super().__init__()
        if degree < 0 or degree != int(degree) or not offset >= 0:
            raise InputError("a polynomial kernel needs a whole degree and an offset of 0 or more")
        self.degree, self.offset = int(degree), offset
        self.log_variance = _log_parameter("variance", variance)

    def covariance(self, first: Tensor, second: Tensor, same: Tensor) -> Tensor:
        return _positive(self.log_variance) * (first * second + self.offset) ** self.degree
