"""Worked examples, and inference against the enumeration of all paths."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import torch_hmm as th
from tests.torch_hmm.cases import enumerate_paths, numpy

FACES = list("123456")
DICE = np.array([[0.3, 0.2, 0.2, 0.1, 0.1, 0.1], [0.1, 0.1, 0.1, 0.2, 0.2, 0.3]])
STAY = np.array([[0.8, 0.2], [0.2, 0.8]])


@pytest.fixture
def dice(device):
    return th.HMM([0.7, 0.3], STAY, th.Categorical(DICE, FACES), state_names="AB").to(device)


def test_alpha_of_three_rolls(dice):
    alpha = numpy(dice.log_alpha(["2", "3", "6"]).exp())
    assert_allclose(alpha[:2], [[0.14, 0.03], [0.0236, 0.0052]])
    assert alpha[2, 1] == pytest.approx(0.002664)


def test_numerals_are_names_and_not_columns(dice):
    assert dice.log_prob([2, 3, 6]) == dice.log_prob("236")


def test_counting_from_labelled_states(device):
    model = th.fit(list("1235632113456523"), labels=list("AAABBAAAABBBBBAA"), device=device)
    assert model.state_names == ["A", "B"]
    assert_allclose(numpy(model.transitions), [[6 / 8, 2 / 8], [2 / 7, 5 / 7]])
    counts = np.array([[3, 3, 3, 0, 0, 0], [0, 0, 1, 1, 3, 2]])
    assert_allclose(numpy(model.emissions.probs), counts / counts.sum(1, keepdims=True))
    assert_allclose(numpy(model.start), [1, 0])


def test_states_with_nothing_observed(dice):
    expected = [np.array([0.7, 0.3]) @ np.linalg.matrix_power(STAY, t) for t in range(4)]
    assert_allclose(numpy(dice.state_probs(4)), expected)
    assert_allclose(numpy(dice.stationary()), [0.5, 0.5])
    assert_allclose(numpy(dice.dwell_times()), [5, 5])


def test_a_six_in_any_of_the_next_three_rolls(dice):
    seen = DICE[:, [1, 2, 5]].T
    no_six = np.tile(1 - DICE[:, 5], (3, 1))
    total = enumerate_paths([0.7, 0.3], STAY, seen)[1].sum()
    without = [
        enumerate_paths([0.7, 0.3], STAY, np.r_[seen, no_six[:h]])[1].sum() for h in (1, 2, 3)
    ]
    forecast = dice.forecast("236", 3)
    assert_allclose(numpy(forecast.probability_of_any(["6", "6"])), 1 - np.array(without) / total)
    assert forecast.probs[0, 5].item() == pytest.approx(1 - without[0] / total)
    assert_allclose(numpy(forecast.log_prob(FACES).exp()), numpy(forecast.probs))


def test_bayes_rule_for_a_path(dice):
    path, rolls = list("ABB"), list("236")
    assert dice.log_prob_of_states(path).exp().item() == pytest.approx(0.7 * 0.2 * 0.8)
    assert dice.log_prob_given_states(rolls, path).exp().item() == pytest.approx(0.2 * 0.1 * 0.3)
    joint = 0.7 * 0.2 * 0.8 * 0.2 * 0.1 * 0.3
    assert dice.log_prob(rolls, labels=path).exp().item() == pytest.approx(joint)
    posterior = dice.log_prob_of_states(path, rolls).exp().item()
    assert posterior == pytest.approx(joint / dice.log_prob(rolls).exp().item())


def test_ice_cream_with_end_probabilities(data):
    cones = th.read_sequences(data / "hmm/icecream.csv", "cones", "categorical").values
    emissions = th.Categorical([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]], symbols=[1, 2, 3])
    model = th.HMM([0.5, 0.5], [[0.8, 0.1], [0.1, 0.8]], emissions, end=[0.1, 0.1])
    assert_allclose(numpy(model.posteriors(cones))[:2, 1], [0.871, 0.977], atol=5e-4)


@pytest.mark.parametrize("backend", ["auto", "torch"])
@given(
    states=st.integers(1, 3),
    steps=st.integers(1, 5),
    extra=st.sampled_from(["none", "end", "covariates", "labels"]),
    seed=st.integers(0, 1000),
)
def test_inference_equals_enumeration(device, backend, states, steps, extra, seed):
    random = np.random.default_rng(seed)
    start, probs = random.dirichlet(np.ones(states)), random.dirichlet(np.ones(4), states)
    moves = random.dirichlet(np.ones(states), states)
    x = random.integers(0, 4, steps)
    densities, options, known, end, matrices = probs[:, x].T, {}, {}, None, moves
    if extra == "end":
        end = options["end"] = random.uniform(0.1, 0.5, states)
        matrices = moves = moves * (1 - end[:, None])
    elif extra == "covariates":
        options["slopes"] = random.normal(size=(2, states, states))
        known["covariates"] = random.normal(size=(steps, 2))
        matrices = moves * np.exp(np.tensordot(known["covariates"], options["slopes"], 1))
        matrices /= matrices.sum(2, keepdims=True)
    elif extra == "labels":
        labels = known["labels"] = random.integers(-1, states, steps)
        densities = densities * ((labels[:, None] < 0) | (labels[:, None] == np.arange(states)))
    model = th.HMM(start, moves, th.Categorical(probs), backend=backend, **options).to(device)
    paths, joint = enumerate_paths(start, matrices, densities, end)
    hot = np.eye(states)[paths] * (joint / joint.sum())[:, None, None]

    assert model.log_prob(x, **known).item() == pytest.approx(np.log(joint.sum()))
    assert_allclose(numpy(model.posteriors(x, **known)), hot.sum(0), atol=1e-12)
    pairs = np.einsum("pti,ptj->tij", hot[:, :-1], np.eye(states)[paths[:, 1:]])
    assert_allclose(numpy(model.pair_posteriors(x, **known)), pairs, atol=1e-12)
    both = model.log_alpha(x, **known) + model.log_beta(x, **known)
    assert_allclose(numpy(both.exp()), hot.sum(0) * joint.sum(), atol=1e-14)
    for t in range(steps):
        so_far = matrices[: t + 1] if matrices.ndim == 3 else matrices
        some, weights = enumerate_paths(start, so_far, densities[: t + 1])
        filtered = np.bincount(some[:, -1], weights, states) / weights.sum()
        assert_allclose(numpy(model.filter(x, **known))[t], filtered, atol=1e-12)
    path, score = model.viterbi(x, **known)
    assert score.exp().item() == pytest.approx(joint.max())
    assert joint[(paths == numpy(path)).all(1)][0] == pytest.approx(joint.max())
    ranked = [score.exp().item() for _, score in model.n_best(x, 3, **known)]
    assert_allclose(ranked, np.r_[np.sort(joint)[::-1], 0, 0][:3])


def test_posterior_draws_have_the_posterior_frequencies(dice):
    _, joint = enumerate_paths([0.7, 0.3], STAY, DICE[:, [1, 2, 5]].T)
    paths = numpy(dice.sample_paths("236", 20_000, seed=0))
    assert_allclose(np.bincount(paths @ [4, 2, 1]) / 20_000, joint / joint.sum(), atol=0.012)


def test_samples_follow_the_model_and_the_seed(dice):
    before = torch.get_rng_state()
    rolls, states = dice.sample(40_000, seed=1)
    assert torch.equal(before, torch.get_rng_state())
    assert rolls == dice.sample(40_000, seed=1)[0] != dice.sample(40_000, seed=2)[0]
    counted = th.fit(rolls, labels=states.cpu())
    assert_allclose(numpy(counted.transitions), STAY, atol=0.012)
    assert_allclose(numpy(counted.emissions.probs), DICE, atol=0.012)


def test_one_step_of_baum_welch_over_many_sequences(device):
    batch = [np.array([0, 5, 5, 2]), np.array([3]), np.array([1, 1, 4])]
    firsts, moves, emitted = np.zeros(2), np.zeros((2, 2)), np.zeros((2, 6))
    for x in batch:
        paths, joint = enumerate_paths([0.7, 0.3], STAY, DICE[:, x].T)
        for path, weight in zip(paths, joint / joint.sum(), strict=True):
            firsts[path[0]] += weight
            np.add.at(moves, (path[:-1], path[1:]), weight)
            np.add.at(emitted, (path, x), weight)
    model = th.HMM([0.7, 0.3], STAY, th.Categorical(DICE)).to(device).fit(batch, max_iter=1)
    for found, counts in (
        (model.start, firsts),
        (model.transitions, moves),
        (model.emissions.probs, emitted),
    ):
        assert_allclose(numpy(found), counts / counts.sum(-1, keepdims=True))
