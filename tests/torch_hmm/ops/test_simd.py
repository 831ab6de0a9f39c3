"""The pieces that the Numba kernels are built from."""

import numba
import numpy as np
import pytest
import torch

from tests.torch_hmm.ops.cases import Case, Textbook
from torch_hmm.ops.cpu import holding
from torch_hmm.ops.cpu.elementary import exp, log
from torch_hmm.ops.cpu.simd import filled, lanes, read, work_matrix, write

dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@numba.njit
def exp_and_log(rows):
    for j in range(0, rows.shape[1], lanes(rows)):
        write(rows, 0, j, exp(read(rows, 0, j, filled(rows, 0))))
        write(rows, 1, j, log(read(rows, 1, j, filled(rows, 1))))


@dtypes
def test_exp_and_log_are_accurate_over_their_whole_range(dtype):
    info = np.finfo(dtype)
    powers = np.concatenate([np.linspace(np.log(info.tiny) + 1, 80, 5001), np.linspace(-1, 1, 500)])
    given = np.stack([powers, np.exp(powers)]).astype(dtype)
    results = given.copy()
    exp_and_log(results)
    exact = given.astype(np.longdouble)
    np.testing.assert_allclose(results, [np.exp(exact[0]), np.log(exact[1])], rtol=2 * info.eps)

    special = np.array([[-np.inf, np.nan, 0, -1e30], [0, np.nan, 1, 1]], dtype)
    exp_and_log(special)
    np.testing.assert_array_equal(special, [[0, np.nan, 1, 0], [-np.inf, np.nan, 0, 0]])


@numba.njit
def work_copy(values, top):
    matrix = work_matrix(top + len(values), values.shape[1], values)
    matrix.fill(0)
    for i in range(len(values)):
        for j in range(values.shape[1]):
            matrix[top + i, j] = values[i, j]
    return matrix


@numba.njit
def hold_or_move(states, transitions, transposed, emissions, hold, alphas, moved, counts):
    steps = len(hold)
    total = holding.forward(states, steps, transitions, emissions, hold, alphas, moved)
    holding.backward(states, steps, transitions, transposed, emissions, hold, alphas, moved, counts)
    return total


@dtypes
@pytest.mark.parametrize(("states", "steps"), [(1, 1), (3, 6), (19, 300)])
def test_holding_equals_a_chain_with_a_twin_for_each_state(dtype, states, steps):
    random = np.random.default_rng(states)
    shapes = [(states,), (states, states), (steps, states), (steps,)]
    start, transitions, emissions, hold = (random.random(s).astype(dtype) / states for s in shapes)
    twinned = (
        np.tile(start, 2),
        np.tile(np.hstack([transitions, np.eye(states)]), (2, 1)),
        np.hstack([emissions, np.outer(hold, np.ones(states))]),
    )
    expected = Textbook(Case(*(torch.from_numpy(part).double().log() for part in twinned)))

    alphas, moved = work_copy(emissions, 1), work_copy(emissions, 1)
    alphas[0, :states] = start
    counts = np.zeros((states, states))
    matrices = work_copy(transitions, 0), work_copy(transitions.T.copy(), 0)
    total = hold_or_move(states, *matrices, work_copy(emissions, 1), hold, alphas, moved, counts)

    tolerance = 100 * float(np.finfo(dtype).eps) * steps
    assert total == pytest.approx(expected.log_likelihood.item(), rel=tolerance)
    np.testing.assert_allclose(moved[1:, :states], expected.posteriors[:, :states], tolerance)
    moves = expected.moves.sum(0)[:, :states]
    np.testing.assert_allclose(counts, moves[:states] + moves[states:], tolerance)
