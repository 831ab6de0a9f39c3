"""Quadratic forms yᵀ Q y of many genes under many precisions, and their gradient, for the CPU.

Genes run along the vector lanes, a tile at a time, and Q is read in 3 × 3 blocks of its lower
triangle, so that the sums stay in registers and no [G, N, P] array is made.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import pad

from latentfit.cpu import kernel, run_threads, thread_count

_TILE = 256
_WORK_FOR_A_THREAD = 2_000_000


@kernel(inline=True)
def _load(values: np.ndarray, first: int, count: int, tile: np.ndarray) -> None:
    for p in range(values.shape[1]):
        for n in range(count):
            tile[p, n] = values[np.uintp(first + n), p]


@kernel(fastmath=True)
def _forward(
    values: np.ndarray, precisions: np.ndarray, tiles: np.ndarray, out: np.ndarray
) -> None:
    y, sums = np.zeros((precisions.shape[1], _TILE)), np.empty(_TILE)
    for first in tiles:
        count = min(_TILE, len(values) - first)
        _load(values, first, count, y)
        for g in range(len(precisions)):
            sums.fill(0.0)
            for a in range(0, len(y), 3):
                a0, a1, a2 = y[a], y[a + 1], y[a + 2]
                q0, q1, q2 = precisions[g, a], precisions[g, a + 1], precisions[g, a + 2]
                for b in range(0, a + 1, 3):
                    b0, b1, b2 = y[b], y[b + 1], y[b + 2]
                    copies = 1.0 if a == b else 2.0
                    q00, q01, q02 = copies * q0[b], copies * q0[b + 1], copies * q0[b + 2]
                    q10, q11, q12 = copies * q1[b], copies * q1[b + 1], copies * q1[b + 2]
                    q20, q21, q22 = copies * q2[b], copies * q2[b + 1], copies * q2[b + 2]
                    for n in range(_TILE):
                        sums[n] += (
                            a0[n] * (q00 * b0[n] + q01 * b1[n] + q02 * b2[n])
                            + a1[n] * (q10 * b0[n] + q11 * b1[n] + q12 * b2[n])
                            + a2[n] * (q20 * b0[n] + q21 * b1[n] + q22 * b2[n])
                        )
            for n in range(count):
                out[g, np.uintp(first + n)] = sums[n]


@kernel(fastmath=True)
def _backward(values: np.ndarray, weights: np.ndarray, tiles: np.ndarray, out: np.ndarray) -> None:
    """Add Σ weight · y yᵀ to the blocks on and below the diagonal."""
    y = np.zeros((out.shape[1], _TILE))
    for first in tiles:
        count = min(_TILE, len(values) - first)
        _load(values, first, count, y)
        for g in range(len(out)):
            w = weights[g, first:]
            for a in range(0, len(y), 3):
                a0, a1, a2 = y[a], y[a + 1], y[a + 2]
                for b in range(0, a + 1, 3):
                    b0, b1, b2 = y[b], y[b + 1], y[b + 2]
                    s00 = s01 = s02 = s10 = s11 = s12 = s20 = s21 = s22 = 0.0
                    for n in range(count):
                        w0, w1, w2 = w[n] * a0[n], w[n] * a1[n], w[n] * a2[n]
                        s00, s01, s02 = s00 + w0 * b0[n], s01 + w0 * b1[n], s02 + w0 * b2[n]
                        s10, s11, s12 = s10 + w1 * b0[n], s11 + w1 * b1[n], s12 + w1 * b2[n]
                        s20, s21, s22 = s20 + w2 * b0[n], s21 + w2 * b1[n], s22 + w2 * b2[n]
                    for place, total in enumerate((s00, s01, s02, s10, s11, s12, s20, s21, s22)):
                        out[g, a + place // 3, b + place % 3] += total


class _Forms(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, precisions: Tensor) -> Tensor:
        rows, spare = values.numpy(), -values.shape[1] % 3
        padded = pad(precisions.detach(), (0, spare, 0, spare)).contiguous().numpy()
        threads = min(thread_count(), len(rows) * padded.size // _WORK_FOR_A_THREAD + 1)
        pieces = np.array_split(np.arange(0, len(rows), _TILE), threads)
        out = np.empty((len(padded), len(rows)))
        run_threads(lambda tiles: _forward(rows, padded, tiles, out), pieces)
        ctx.inputs = rows, padded.shape, pieces
        return torch.from_numpy(out)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, incoming: Tensor) -> tuple[None, Tensor]:
        rows, shape, pieces = ctx.inputs
        weights, size = incoming.contiguous().numpy(), rows.shape[1]

        def share(tiles: np.ndarray) -> np.ndarray:
            out = np.zeros(shape)
            _backward(rows, weights, tiles, out)
            return out[:, :size, :size]

        lower = torch.from_numpy(np.sum(run_threads(share, pieces), axis=0)).tril()
        return None, lower + lower.tril(-1).mT


def quadratic_forms(values: Tensor, precisions: Tensor) -> Tensor:
    """[G, N], for contiguous values [N, P] and symmetric precisions [G, P, P]."""
    return _Forms.apply(values, precisions)
