"""Inputs on which rescaled probabilities, or plain float32, go wrong."""

import math
from dataclasses import replace

import pytest
import torch

from latentfit.errors import InputError
from tests.torch_hmm.ops.cases import (
    Case,
    Textbook,
    assert_close,
    check_against_textbook,
    random_case,
)
from torch_hmm import ops

precisions = pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float64, 1e-9), (torch.float32, 2e-3)], ids=["64", "32"]
)


def gaussian_case(start, transitions, means, points):
    means, points = (torch.as_tensor(values, dtype=torch.float64) for values in (means, points))
    return Case(
        torch.tensor(start, dtype=torch.float64).log(),
        torch.tensor(transitions, dtype=torch.float64).log(),
        torch.distributions.Normal(means, 1).log_prob(points[:, None]),
        torch.tensor([0, len(points)]),
    )


def noisy(*stretches):
    levels = torch.cat([torch.full((steps,), float(level)) for level, steps in stretches])
    return levels + torch.randn(len(levels), generator=torch.Generator().manual_seed(0))


@precisions
def test_a_state_that_underflows_and_then_wins(device, backend, dtype, tolerance):
    case = gaussian_case([1, 0], [[0.99, 0.01], [0, 1]], [0, 5], noisy((5, 100), (0, 300)))
    assert Textbook(case).posteriors[50, 0] > 0.99
    check_against_textbook(case.to(dtype), device, backend, tolerance)


def test_a_state_that_underflows_from_both_ends(device, backend):
    case = gaussian_case([0.5, 0.5], [[1, 0], [0, 1]], [0, 20], noisy((0, 5), (20, 12), (0, 5)))
    check_against_textbook(case, device, backend)


@precisions
def test_a_left_to_right_chain_that_fits_its_data(device, backend, dtype, tolerance):
    chain = (0.9 * torch.eye(10) + 0.1 * torch.eye(10).roll(1, 1).triu()).tolist()
    points = noisy(*((6 * state, 5) for state in range(10)))
    case = gaussian_case([1] + [0] * 9, chain, range(0, 60, 6), points)
    check_against_textbook(case.to(dtype), device, backend, tolerance)


@precisions
@pytest.mark.parametrize("transitions", [[[0.9, 0.1], [0.2, 0.8]], [[0.9, 0.1], [0, 1]]])
def test_a_far_outlier(device, backend, transitions, dtype, tolerance):
    points = noisy((0, 5), (105, 1), (0, 3), (5, 5), (-100, 1))
    case = gaussian_case([0.5, 0.5], transitions, [0, 5], points)
    check_against_textbook(case.to(dtype), device, backend, tolerance)


@pytest.mark.parametrize("spread", [30, 300, 3000])
@pytest.mark.parametrize("states", [3, 20])
def test_scores_of_any_size(device, backend, spread, states):
    case = random_case([6, 1, 9, 4], states, zeros=0.3, spread=spread, boundaries=True, seed=spread)
    check_against_textbook(case, device, backend, 1e-8)


def test_a_million_steps_in_float32(device, compiled_backend):
    case = random_case([1_000_000], 4, symbols=4)
    case = replace(case, **{name: s.log_softmax(-1) for name, s in case.scores().items()})
    for op in (ops.log_likelihood, ops.expected_counts):
        single = case.to(torch.float32).run(op, device, compiled_backend)
        assert_close(single, case.run(op, device, compiled_backend), 1e-5)
    exact = case.run(ops.log_likelihood, device, compiled_backend).item()
    assert single.log_likelihood.item() == pytest.approx(exact, rel=1e-6)


def test_an_unreachable_state_gets_exactly_nothing(device, backend):
    chain = [[0.5, 0.5, 0], [0.5, 0.5, 0], [0.2, 0.3, 0.5]]
    case = gaussian_case([0.5, 0.5, 0], chain, [0, 1, 9], noisy((9, 30)))
    counts = case.run(ops.expected_counts, device, backend)
    assert_close(counts, Textbook(case).counts())
    for unreachable in (counts.emissions[:, 2], counts.transitions[2], counts.transitions[:, 2]):
        assert not unreachable.any()


@pytest.mark.parametrize("length", [4, 100])
def test_an_impossible_sequence_harms_no_other(device, backend, length):
    case = random_case([3, length, 2], 3)
    case.emissions[5] = -math.inf
    check_against_textbook(case, device, backend)
    log_scales = case.run(ops.forward, device, backend).log_scales
    assert log_scales.isneginf().nonzero()[0].item() == 5

    case.emissions.requires_grad_()
    total = case.run(ops.log_likelihood, device, backend)
    assert total.isneginf().tolist() == [False, True, False]
    assert torch.autograd.grad(total.sum(), case.emissions)[0].isfinite().all()


@pytest.mark.parametrize("name", ["start", "transitions", "emissions", "end"])
@pytest.mark.parametrize("state", [0, 2])
def test_a_nan_score_is_not_hidden(device, backend, name, state):
    case = random_case([4], 3, boundaries=True)
    getattr(case, name)[0, state] = math.nan
    assert case.run(ops.log_likelihood, device, backend).isnan().all()
    assert case.run(ops.expected_counts, device, backend).log_likelihood.isnan().all()
    states, scores = case.run(ops.viterbi, device, backend)
    assert scores.isnan().all()
    assert set(states.tolist()) <= {0, 1, 2}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"start": torch.zeros(2)}, r"start must be shaped \[3\] or \[2, 3\]"),
        ({"end": torch.zeros(3, 3)}, "end must be shaped"),
        ({"transitions": torch.zeros(4, 3, 3)}, r"\[3, 3\] or \[5, 3, 3\]"),
        ({"emissions": torch.zeros(1, 5, 3)}, r"\[steps, states\]"),
        ({"emissions": torch.zeros(0, 3)}, "no steps"),
        ({"offsets": torch.tensor([0, 2, 6])}, "from 0 to the number of steps, 5"),
        ({"offsets": torch.tensor([0, 3, 3, 5])}, "sequence 1 has no steps"),
        ({"offsets": torch.tensor([0.0, 5.0])}, "int64"),
        ({"emission_index": torch.tensor([0, 1, -1, 2, 3])}, "is -1 at step 2"),
        ({"emission_index": torch.tensor([0, 5, 1, 2, 3])}, "is 5 at step 1, outside 0 to 4"),
        ({"transition_index": torch.zeros(5, dtype=torch.int64)}, r"\[G, 3, 3\]"),
        ({"start": torch.zeros(3, device="meta")}, "start is on meta"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(InputError, match=message):
        ops.log_likelihood(**vars(replace(random_case([2, 3], 3), **change)))
