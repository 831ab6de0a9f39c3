"""The passes over the rows that Gaussian families make: quadratic scores, and weighted sums.

Each is written in tensor operations, and with `fused` runs as a kernel on the CPU. The gradient
of a kernel's scores is a weighted sum, and so takes one more pass.
"""

from typing import Any

import torch
from torch import Tensor

from torch_hmm import kernels
from torch_hmm.emissions.rows import Rows

# Expanding (x - mean)² loses as many digits as the squared distance of a mean from the centre
# has, in standard deviations.
_FARTHEST_EXPANDED = 1e4
# With more columns than this, matrix products beat the kernels.
_MOST_FUSED_COLUMNS = 32


def with_ones(cells: Tensor) -> Tensor:
    """[..., D] behind a column of ones, [..., 1 + D]."""
    return torch.nn.functional.pad(cells, (1, 0), value=1.0)


def _fusable(rows: Rows, *constants: Tensor) -> bool:
    narrow = rows.values.shape[1] <= _MOST_FUSED_COLUMNS
    return narrow and all(map(kernels.can_fuse, (rows.values, *constants)))


def diagonal_scores(
    rows: Rows, means: Tensor, heights: Tensor, curvatures: Tensor, centre: Tensor, fused: bool
) -> Tensor:
    """Σ heights + curvatures × (cell - means)² over a row's present cells: [K, D] to [V, K]."""
    if fused and _fusable(rows):
        if kernels.tracked(means, heights, curvatures):
            return _DiagonalScores.apply(rows, means, heights, curvatures, centre)
        return kernels.gaussian.diagonal_scores(rows, means, heights, curvatures)
    curvatures, shifts = curvatures.double(), means.double() - centre
    depths = curvatures * shifts * shifts

    def by_differences(block: Rows) -> Tensor:
        gaps = block.values[:, None].double() - means
        return block.masked(torch.addcmul(heights, gaps * gaps, curvatures)).sum(2).to(means.dtype)

    # Reading the depths would stall a GPU, which takes differences wherever it can afford to.
    narrow = means.shape[1] <= _MOST_FUSED_COLUMNS
    if depths.min().item() < -_FARTHEST_EXPANDED if means.is_cpu else narrow:
        return rows.map_blocks(by_differences, means.numel())
    constants = heights + depths
    if rows.present is None:
        constants = constants.sum(1, keepdim=True)
    coefficients = torch.cat([constants, -2 * curvatures * shifts, curvatures], 1).T
    return rows.map_blocks(
        lambda block: (_powers(block, centre) @ coefficients).to(means.dtype),
        sum(coefficients.shape),
    )


def power_sums(rows: Rows, weights: Tensor, centre: Tensor, fused: bool) -> Tensor:
    """The sums of weight × 1, x and x² over present cells x - centre, [3, K, D] in float64."""
    if fused and _fusable(rows, weights):
        return kernels.gaussian.power_sums(rows, weights, centre)
    width = rows.values.shape[1]
    sums = rows.sum_blocks(
        lambda block, shares: shares.T @ _powers(block, centre),
        weights,
        2 * width + weights.shape[1],
    )
    return torch.stack(torch.broadcast_tensors(*sums.tensor_split((-2 * width, -width), 1)))


def _powers(rows: Rows, centre: Tensor) -> Tensor:
    """1, x and x² of the centred cells, in float64; each column has its own 1 if any is missing."""
    centred = rows.values.double() - centre
    if rows.present is None:
        return torch.cat([torch.ones_like(centred[:, :1]), centred, centred * centred], 1)
    centred = centred * rows.present
    return torch.cat([rows.present, centred, centred * centred], 1)


def whitened_scores(
    rows: Rows, maps: Tensor, heights: Tensor, centre: Tensor, fused: bool
) -> Tensor:
    """heights [K] - |maps @ z|² / 2 with z = (1, row - centre) and maps [K, J, 1 + D]; [V, K]."""
    if fused and _fusable(rows):
        return _WhitenedScores.apply(rows, maps, heights, centre)
    stacked = maps.flatten(0, 1).T

    def score(block: Rows) -> Tensor:
        white = torch.addmm(stacked[0], block.values.double() - centre, stacked[1:])
        squares = white.unflatten(1, maps.shape[:2]).square().sum(2)
        return torch.add(heights, squares, alpha=-0.5).to(block.values.dtype)

    return rows.map_blocks(score, stacked.shape[1])


def product_sums(rows: Rows, weights: Tensor, centre: Tensor, fused: bool) -> Tensor:
    """The sum of weight × z zᵀ with z = (1, row - centre), [K, 1 + D, 1 + D] in float64."""
    if fused and _fusable(rows, weights):
        return kernels.gaussian.product_sums(rows, weights, centre)
    n_states, width = weights.shape[1], rows.values.shape[1] + 1

    def products(block: Rows, shares: Tensor) -> Tensor:
        cells = with_ones(block.values.double() - centre)
        if width <= n_states:
            return shares.T @ (cells[:, :, None] * cells[:, None]).flatten(1)
        return (shares[:, :, None] * cells[:, None]).flatten(1).T @ cells

    sums = rows.sum_blocks(products, weights, width * min(width, n_states))
    return sums.view(n_states, width, width)


class _DiagonalScores(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, rows: Rows, means: Tensor, heights: Tensor, curvatures: Tensor, centre: Tensor
    ) -> Tensor:
        ctx.rows, ctx.centre = rows, centre.clone()
        ctx.save_for_backward(means, curvatures)
        return kernels.gaussian.diagonal_scores(rows, means, heights, curvatures)

    @staticmethod
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor | None, ...]:
        means, curvatures = ctx.saved_tensors
        mass, first, second = power_sums(ctx.rows, weights, ctx.centre, True)
        shifts = means.double() - ctx.centre
        gaps = first - shifts * mass
        return None, -2 * curvatures * gaps, mass, second - shifts * (first + gaps), None


class _WhitenedScores(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Rows, maps: Tensor, heights: Tensor, centre: Tensor) -> Tensor:
        ctx.rows, ctx.centre = rows, centre.clone()
        ctx.save_for_backward(maps)
        return kernels.gaussian.whitened_scores(rows, maps, heights, centre)

    @staticmethod
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor | None, ...]:
        (maps,) = ctx.saved_tensors
        products = product_sums(ctx.rows, weights, ctx.centre, True)
        return None, -maps @ products, products[:, 0, 0], None
