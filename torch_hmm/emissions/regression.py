"""Weighted least squares from sums of products, one regression for each state."""

import torch
from torch import Tensor

from torch_hmm.emissions.rows import Rows

_ROUNDING = 1e-13


def with_ones(cells: Tensor) -> Tensor:
    """[..., D] behind a column of ones, [..., 1 + D]."""
    return torch.nn.functional.pad(cells, (1, 0), value=1.0)


def product_sums(rows: Rows, weights: Tensor, centre: Tensor) -> Tensor:
    """The sum of weight × z zᵀ with z = (1, row - centre), [K, 1 + D, 1 + D] in float64."""
    n_states, width = weights.shape[1], rows.values.shape[1] + 1

    def products(block: Rows, shares: Tensor) -> Tensor:
        cells = with_ones(block.values.double() - centre)
        if width <= n_states:
            return shares.T @ (cells[:, :, None] * cells[:, None]).flatten(1)
        return (shares[:, :, None] * cells[:, None]).flatten(1).T @ cells

    sums = rows.sum_blocks(products, weights, width * min(width, n_states))
    return sums.view(n_states, width, width)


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
