"""The posteriors of one `Sentence` under the alignment HMM, by `torch_hmm`'s recursions.

The weights and the statistics are widened by a register at each end, where the weight of the far
jumps repeats. The jumps from a position to a register of others are then one load.
"""

import math

import numpy as np
from numpy.typing import NDArray

from torch_hmm.ops.cpu import holding
from torch_hmm.ops.cpu.simd import (
    add_to,
    filled,
    first_lanes,
    if_below,
    inlined,
    lanes,
    load,
    maximum,
    padded,
    store,
    total,
)
from translation.ops.cpu.sentence import Sentence
from translation.ops.scores import FLOOR

_MARGIN = 16  # the most lanes in a register


def widened(weights: NDArray) -> NDArray:
    """From [2, classes, widths] to [2 · classes, widths and margins]."""
    return np.pad(weights.reshape(-1, weights.shape[-1]), ((0, 0), (_MARGIN, _MARGIN)), "edge")


def narrowed(statistics: NDArray, weights: NDArray) -> NDArray:
    """The statistics of `Jumps`, from the kernel's: the jumps seen, above those expected."""
    firsts = [0, *range(_MARGIN + 1, _MARGIN + weights.shape[-1])]
    jumps, expected = np.add.reduceat(statistics, firsts, axis=1).reshape(2, *weights.shape)
    return np.stack([jumps, expected / weights])


@inlined
def _column(width: int, reach: int) -> int:
    """Where the register that begins at a width lies in a widened row."""
    return min(max(width + reach, -_MARGIN), 2 * reach) + _MARGIN


def through_jumps(prior: tuple, sentence: Sentence, scratch: tuple, statistics: NDArray) -> float:
    emissions, posteriors = sentence.emissions, sentence.posteriors
    n, m, null = sentence.n_given, sentence.n_generated, sentence.null[sentence.direction]
    weights, null_share = prior[0], prior[1][sentence.pair, sentence.direction]
    classes, n_classes = prior[2][sentence.first_given :], len(weights) // 2
    first_class, reach = sentence.direction * n_classes, weights.shape[1] // 2 - _MARGIN
    alphas, moves, transposed, counts = scratch
    step, zeros, one = lanes(null), filled(null, 0), null.dtype.type(1)

    # Row n of the moves and of their counts is for position -1, where the chain starts.
    for i in range(n + 1):
        origin, kind = (i, classes[i] + 0) if i < n else (-1, n_classes - 1)
        behind = one / null.dtype.type(max(origin - reach + 1, 1))
        ahead = one / null.dtype.type(max(n - origin - reach, 1))
        sums = zeros
        for k in range(0, n, step):
            widths = load(sentence.positions, 0, k) - origin
            shares = if_below(widths, 1 - reach, behind, if_below(widths, reach, one, ahead))
            row = load(weights, first_class + kind, _column(k - origin, reach)) * shares
            row = first_lanes(row, n - k, zeros)
            store(moves, i, k, row)
            store(counts, i, k, zeros)
            sums = sums + row
        scale = one / total(sums)
        for k in range(0, n, step):
            store(moves, i, k, load(moves, i, k) * scale)
        store(transposed, i, padded(n, null) - step, zeros)
    for i in range(n):
        for k in range(n):
            transposed[k, i] = moves[i, k]
    odds = null_share / (one - null_share)
    for j in range(m):
        null[j] *= odds
    for k in range(0, n, step):
        store(alphas, 0, k, load(moves, n, k))
        # The chain also takes its first position when the first word comes from NULL.
        store(counts, n, k, filled(null, null[0]) / maximum(load(emissions, 1, k), FLOOR) + one)

    log_likelihood = holding.forward(n, m, moves, emissions, null, alphas, posteriors)
    holding.backward(n, m, moves, transposed, emissions, null, alphas, posteriors, counts)

    for j in range(m):
        sums = zeros
        for k in range(0, n, step):
            sums = sums + load(posteriors, j + 1, k)
        null[j] = max(one - total(sums), 0)
    if sentence.weight:
        for k in range(0, n, step):
            store(counts, n, k, load(counts, n, k) * load(posteriors, 1, k))
        for i in range(n + 1):
            origin, kind = (i, classes[i] + 0) if i < n else (-1, n_classes - 1)
            sums = zeros
            for k in range(0, n, step):
                jumps = load(counts, i, k) * sentence.weight
                add_to(statistics, first_class + kind, _column(k - origin, reach), jumps)
                sums = sums + jumps
            departures, row = total(sums), len(weights) + first_class + kind
            for k in range(0, n, step):
                add_to(statistics, row, _column(k - origin, reach), load(moves, i, k) * departures)
    return log_likelihood + m * math.log(1 - null_share)
