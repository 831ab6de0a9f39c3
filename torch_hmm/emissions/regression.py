"""Weighted least squares from sums of products, one regression for each state."""

import torch
from torch import Tensor

_ROUNDING = 1e-13


def regress(scatter: Tensor, sizes: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Regress each column on those of the first `count` that come before it.

    Returns the unit lower-triangular [K, D, D] that turns columns into residuals, and a matrix
    whose diagonal and whose block past `count` are the residuals' `scatter`. A column explains
    nothing once what is left of it is rounding error in its sum of squares, `sizes` [K, D].
    """
    width = scatter.shape[1]
    identity = torch.eye(width, dtype=scatter.dtype, device=scatter.device)
    work = torch.cat([scatter, identity.expand_as(scatter)], 2)
    for column in range(min(count, width - 1)):
        pivot = work[:, column, column, None]
        usable = pivot > _ROUNDING * sizes[:, column, None]
        slopes = torch.where(usable, work[:, column + 1 :, column] / pivot, 0)
        work[:, column + 1 :] -= slopes[:, :, None] * work[:, column, None]
    return work[:, :, width:], work[:, :, :width]
