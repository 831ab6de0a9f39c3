"""What the fit loop asks of a latent-variable model."""

from collections.abc import Sequence
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn

from latentfit.report import Report

Batch = TypeVar("Batch")


class Statistics(dict[str, Tensor]):
    """Named sums over the data, which add across chunks and across devices.

    `kept` is for what an M-step needs but cannot be summed. It stays on its own rank.
    """

    def __init__(self) -> None:
        self.kept: list[Any] = []

    def add(self, name: str, value: Tensor) -> None:
        """Add `value` to a sum. `value` is never written to."""
        self[name] = self[name] + value if name in self else value

    def accumulator(self, name: str, like: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        """The running sum itself, zeros at first, for scatter-adding into a large table."""
        if name not in self:
            self[name] = torch.zeros_like(like, dtype=dtype)
        return self[name]


class LatentModel(nn.Module, Generic[Batch]):
    """A model whose objective is `log_likelihood`, summed over batches, plus `log_prior`.

    EM raises the objective and gradient ascent climbs it, over every parameter that requires a
    gradient; so parameters are unconstrained, and -inf stands for a probability fixed at zero.
    Everything that a fit changes is in `state_dict()`, and keeps its shape during a fit.

    A model may hold R starts side by side. Its likelihood and prior are then shaped [R] instead
    of [], and it implements `keep`.
    """

    report: Report | None = None

    def log_likelihood(self, batch: Batch) -> Tensor:
        """The batch's term of the objective; differentiable."""
        raise NotImplementedError

    def log_prior(self) -> Tensor | float:
        """The term of the objective that does not depend on the data; differentiable."""
        return 0.0

    def e_step(self, batch: Batch, totals: Statistics) -> Tensor:
        """Add the batch's expected statistics to `totals`, and return its log-likelihood."""
        raise NotImplementedError

    def m_step(self, totals: Statistics) -> None:
        """Update the parameters in place. Raise `FitError` where this start has broken down."""
        raise NotImplementedError

    def keep(self, starts: Sequence[int]) -> None:
        """Drop all of the model's starts but these."""
        raise NotImplementedError

    def degenerate(self) -> Sequence[bool]:
        """For each start, whether its objective is high for a bad reason, as when a variance
        has collapsed onto one point. A race ranks such starts last. Empty means none is."""
        return ()
