"""Forward-backward on one short sequence in which a step may leave the state where it is.

These are pieces for other Numba kernels, such as a word aligner's, whose NULL word holds the
position. They work on probabilities, which the caller keeps clear of underflow:

    moved[t] = (α[t - 1] @ transitions) · emissions[t],  or start · emissions[0]
    α[t]     = moved[t] + hold[t] · α[t - 1],            or moved[0] + hold[0] · start

All matrices come from `work_matrix`, in one dtype, and may be larger than the problem. Row t + 1
of `alphas`, `emissions` and `moved` belongs to step t, and row 0 of `alphas` holds the start.
Columns from `states` to `padded(states, alphas)` must be zero in all that is passed in.
"""

import math

import numpy as np

from torch_hmm.ops.cpu.products import add_pair_counts, row_product
from torch_hmm.ops.cpu.simd import filled, helper, lanes, load, multiply_add, store, total


@helper
def forward(
    states: int,
    steps: int,
    transitions: np.ndarray,
    emissions: np.ndarray,
    hold: np.ndarray,
    alphas: np.ndarray,
    moved: np.ndarray,
) -> float:
    """The log-likelihood. Fills `alphas` and `moved`, and rescales `emissions` and `hold` [T]."""
    log_likelihood, pending, inverse = 0.0, 1.0, alphas.dtype.type(1)
    for t in range(steps):
        hold[t] *= inverse
        sums = filled(alphas, 0)
        for j in range(0, states, lanes(alphas)):
            before = load(alphas, t, j)
            predicted = row_product(alphas, t, transitions, 0, j, 0, states) if t else before
            gain = load(emissions, t + 1, j) * inverse
            alpha = multiply_add(before, hold[t], predicted * gain)
            store(emissions, t + 1, j, gain)
            store(moved, t + 1, j, predicted * gain)
            store(alphas, t + 1, j, alpha)
            sums = sums + alpha
        scale = total(sums)
        inverse = alphas.dtype.type(1) / scale
        pending *= scale
        if pending < 1e-100:
            log_likelihood, pending = log_likelihood + math.log(pending), 1.0
    return log_likelihood + math.log(pending)


@helper
def backward(
    states: int,
    steps: int,
    transitions: np.ndarray,
    transposed: np.ndarray,
    emissions: np.ndarray,
    hold: np.ndarray,
    alphas: np.ndarray,
    moved: np.ndarray,
    counts: np.ndarray,
) -> None:
    """After `forward`: turn `moved` into P(moved to each state), and add the moves to `counts`.

    `counts` is any C-contiguous matrix of at least [K, K], and may be float64. `emissions` and
    row 0 of `moved` are overwritten.
    """
    width, sums = lanes(alphas), filled(alphas, 0)
    for j in range(0, states, width):
        sums = sums + load(alphas, steps, j)
    for j in range(0, states, width):
        store(moved, 0, j, filled(alphas, 1 / total(sums)))

    for t in range(steps, 0, -1):
        for j in range(0, states, width):
            beta = load(moved, 0, j)
            store(moved, t, j, load(moved, t, j) * beta)
            store(emissions, t, j, load(emissions, t, j) * beta)
        for j in range(0, states, width):
            onward = row_product(emissions, t, transposed, 0, j, 0, states)
            store(moved, 0, j, multiply_add(load(moved, 0, j), hold[t - 1], onward))

    for j in range(0, states, width):
        add_pair_counts(alphas, emissions, 2, steps - 1, transitions, 0, j, 0, states, counts, 0)
