"""Fits from nothing, structure, and data too long to score at once."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import torch_hmm as th
from latentfit.errors import LatentfitWarning
from latentfit.model import Statistics
from latentfit.settings import Settings
from tests.torch_hmm.cases import START, TRANSITIONS, assert_rises, draw, model_of, numpy
from torch_hmm import learning, search
from torch_hmm.momentum import MomentumEM


@pytest.mark.parametrize(
    ("name", "column", "emissions", "states", "stationary", "best"),
    [
        ("earthquakes.csv", "count", "poisson", 2, False, 341.8787),
        ("earthquakes.csv", "count", "poisson", 3, False, 328.5275),
        ("earthquakes.csv", "count", "poisson", 4, False, 326.2850),
        ("earthquakes.csv", "count", "poisson", 2, True, 342.3183),
        ("earthquakes.csv", "count", "poisson", 3, True, 329.4603),
        ("earthquakes.csv", "count", "poisson", 4, True, 327.8316),
        ("geyser.csv", "waiting", "gaussian", 2, False, 1092.3995),
        ("geyser.csv", "waiting", "gaussian", 3, False, 1050.3263),
        ("geyser.csv", "waiting", "gaussian", 3, True, 1051.137),
        ("speed.csv", "rt", "gaussian", 2, False, 88.7306),
        ("lambda_phage.fa", (), "categorical", 2, False, 66678.0713),
    ],
)
@pytest.mark.filterwarnings("ignore:.*read as one sequence")
def test_the_default_fit_reaches_the_best_known(
    data, device, name, column, emissions, states, stationary, best
):
    x = th.read_sequences(data / "hmm" / name, column, emissions).values
    model = th.fit(x, states, emissions, stationary=stationary, device=device)
    assert model.report.converged
    assert -model.log_prob(x).item() == pytest.approx(best, abs=1e-3)


def test_tagging_english_with_unknown_words(data):
    train, test = (
        th.read_sequences(data / f"hmm/ewt_{part}.tsv", "word", sequence="sentence", labels="tag")
        for part in ("train", "test")
    )
    model = th.fit(train.values, **train.given())
    assert "None" in model.emissions.symbols
    states, _ = model.viterbi(test.values, test.lengths)
    assert (np.array(model.state_names)[states] == test.labels).mean() >= 0.90


def test_a_seed_repeats_and_states_come_in_a_stable_order():
    x = draw(model_of("poisson"), 300)
    first, again, other = (th.fit(x, 2, "poisson", seed=seed) for seed in (0, 0, 1))
    assert torch.equal(first.emissions.rates, again.emissions.rates)
    assert first.emissions.rates[0, 0] < first.emissions.rates[1, 0]
    assert_allclose(numpy(other.transitions), numpy(first.transitions), atol=1e-3)


def test_a_start_that_collapses_on_ties_does_not_win():
    x = np.random.default_rng(1).normal(size=150)
    x[[20, 21, 90]] = 2.5
    assert th.fit(x, 3, tol=1e-3).emissions.variances.min() > 1e-4


def test_the_history_of_a_raced_fit_rises_to_the_models_own_likelihood():
    x = np.random.default_rng(1).normal(size=150).round(1)
    model = th.fit(x, 3)
    assert_rises(model)
    assert model.report.log_likelihood == pytest.approx(model.log_prob(x).item())


def test_merges_and_splits_find_rare_states_that_fresh_starts_miss(device):
    means = np.array([0, 4, 8, 12, 16, 20, 40, 43, 46.0])
    shares = np.array([20.0] * 6 + [1] * 3)
    truth = th.HMM("stationary", np.tile(shares / shares.sum(), (9, 1)), th.Gaussian(means, 0.1))
    x = draw(truth, 1500)
    optimum = truth.fit(x).report.log_likelihood
    assert th.fit(x, 9, restarts=1).report.log_likelihood < optimum - 10
    assert th.fit(x, 9, restarts=3, device=device).report.log_likelihood > optimum - 0.1


def test_momentum_reaches_plain_ems_optimum_in_far_fewer_iterations(device):
    x = draw(th.HMM(START, TRANSITIONS, th.Gaussian([0, 1], variances=1)), 500)
    plain = th.HMM([0.5, 0.5], [[0.6, 0.4], [0.4, 0.6]], th.Gaussian([0, 1], 1)).to(device)
    fast = deepcopy(plain)
    fast.fit_sequences(fast.read(x, None)[0], Settings(), None, solver=MomentumEM)
    plain.fit(x, max_iter=5000)
    assert_rises(fast)
    assert fast.report.log_likelihood == pytest.approx(fast.log_prob(x).item(), abs=1e-9)
    assert fast.report.log_likelihood == pytest.approx(plain.report.log_likelihood, abs=1e-3)
    assert fast.report.iterations < plain.report.iterations / 2


def test_starts_raced_in_groups_give_the_same_model(monkeypatch):
    x = draw(model_of("diagonal"), 200)
    together = th.fit(x, 2, restarts=7)
    for room in (1, 1300):
        monkeypatch.setattr(search, "_MOST_TOGETHER", room)
        torch.testing.assert_close(
            th.fit(x, 2, restarts=7).estimates(), together.estimates(), atol=1e-4, rtol=0
        )


def test_labelled_rare_words_keep_their_tags_and_teach_the_unknown_one(device):
    nouns = ["cat", "dog", "fish", "bird", "mouse"]
    words = [["the", noun, "runs"] for noun in nouns] + [["the", "cat", "sleeps"]]
    model = th.fit(words, labels=[["D", "N", "V"]] * 6, device=device)
    assert model.emissions.symbols == sorted([*nouns, "runs", "sleeps", "the"])
    # Six nouns, four of them rare, which count once more as the unknown word.
    assert model.emissions.probs[1, -1].item() == pytest.approx(4 / 10)
    assert model.viterbi(["sleeps", "the", "zebra"])[0].tolist() == [2, 0, 1]


def test_the_printed_rates_are_the_published_ones(data):
    x = th.read_sequences(data / "hmm/earthquakes.csv", "count").values
    for rates in ([15.421, 26.018], [13.134, 19.713, 29.710]):
        assert_allclose(
            numpy(th.fit(x, len(rates), "poisson").emissions.rates)[:, 0], rates, atol=5e-4
        )


@pytest.mark.parametrize("family", ["diagonal", "student"])
def test_a_search_keeps_what_a_given_module_has_frozen(family):
    truth = model_of(family).freeze("means")
    model = th.fit(draw(truth, 200), emissions=truth.emissions, restarts=4)
    torch.testing.assert_close(model.emissions.means, truth.emissions.means)


def test_a_state_of_one_value_is_pointed_out_and_a_floor_allows_it():
    random = np.random.default_rng(0)
    states = np.repeat(random.integers(3, size=40), 15)
    x = random.normal(np.array([0, 3, 7])[states]) * (states > 0)
    with pytest.warns(LatentfitWarning, match="the value 0 fills"):
        th.fit(x, 3)
    assert (numpy(th.fit(x, 3, min_variance=0.01).viterbi(x)[0]) == states).mean() > 0.99


def test_autocast_leaves_the_scores_alone(device):
    model, x = model_of("bernoulli", device).float(), np.ones((50, 3))
    with torch.autocast(device.type, torch.bfloat16):
        inside = model.log_prob(x)
    torch.testing.assert_close(inside, model.log_prob(x))


def test_a_few_labels_name_the_states(device):
    truth = model_of("diagonal")
    x, states = truth.sample(400, seed=0)
    labels = [["calm", "busy"][s] if t % 40 == 0 else None for t, s in enumerate(states)]
    model = th.fit(x, labels=labels, device=device)
    assert model.state_names == ["busy", "calm"]
    assert (model.viterbi(x)[0].cpu() == 1 - states).double().mean() > 0.95
    assert th.fit(x, 3, labels=labels, max_iter=5).state_names[2] == "unlabelled 2"


def test_left_to_right_with_ends(device):
    moves = [[0.8, 0.2, 0], [0, 0.8, 0.2], [0, 0, 0.75]]
    truth = th.HMM([1, 0, 0], moves, th.Gaussian([5, 0, 2], variances=0.3), end=[0, 0, 0.25])
    batch, states = truth.to(device).sample([500] * 200, seed=0)
    assert all(path[-1] == 2 for path in states)
    assert np.mean([len(path) for path in states]) == pytest.approx(5 + 5 + 4, abs=1.5)
    model = th.fit(batch, 3, allowed="left-to-right", end=True)
    assert model.n_parameters == 2 + 2 + 1 + 6
    assert_allclose(numpy(model.emissions.means)[:, 0], [5, 0, 2], atol=0.1)
    assert_allclose(numpy(model.transitions), moves, atol=0.04)
    assert_allclose(numpy(model.end), [0, 0, 0.25], atol=0.04)


@pytest.mark.parametrize("structure", ["stationary", "end", "covariates"])
def test_em_and_gradient_ascent_agree_under_structure(structure, device):
    x, given = draw(model_of("poisson"), 120), {"priors": th.Priors(0.5, 0.5)}
    chain, options = (START, TRANSITIONS), {}
    if structure == "stationary":
        chain = ("stationary", TRANSITIONS)
    elif structure == "end":
        chain, options = (START, np.array(TRANSITIONS) * 0.9), {"end": [0.1, 0.1]}
    else:
        options, given["covariates"] = {"slopes": np.zeros((1, 2, 2))}, 1900 + np.arange(120.0)
    model = th.HMM(*chain, th.Poisson([[3, 7], [8, 4]]), **options).to(device)
    climber = deepcopy(model).fit(x, [4] * 30, method="gradient", **given)
    assert_rises(model.fit(x, [4] * 30, **given))
    assert model.report.objective == pytest.approx(climber.report.objective, abs=1e-3)


def test_slopes_on_covariates_are_recovered(device):
    slopes = [[[0, 1.5], [-1.0, 0]]]
    truth = th.HMM(START, TRANSITIONS, th.Gaussian([0, 4], variances=1), slopes=slopes)
    z = np.random.default_rng(0).normal(size=3000)
    x, _ = truth.sample(3000, covariates=z, seed=0)
    model = th.fit(x, 2, covariates=z, device=device)
    errors = model.standard_errors(x, covariates=z)["slopes"].nan_to_num(1e-9)
    assert ((model.estimates()["slopes"] - errors.new_tensor(slopes)).abs() < 3 * errors).all()
    assert errors.max() < 0.15
    assert_allclose(numpy(model.transitions_at([0.0]))[0], TRANSITIONS, atol=0.04)


def test_minibatches_come_near_the_optimum(device):
    x = draw(model_of("diagonal"), 400)
    start = th.HMM(START, TRANSITIONS, th.Gaussian([[1, 0, 0], [2, 0, 0]], variances=1)).to(device)
    adam = deepcopy(start).fit(x, [20] * 20, method="gradient", batch_size=5, max_iter=60)
    best = start.fit(x, [20] * 20).report.log_likelihood
    assert adam.report.log_likelihood == pytest.approx(best, abs=1)


@pytest.mark.parametrize("family", ["diagonal", "categorical", "autoregressive", "columns"])
def test_blocks_of_time_change_nothing(family, device, monkeypatch):
    model = th.HMM(START, np.array(TRANSITIONS) * 0.9, model_of(family).emissions, end=[0.1, 0.1])
    x, lengths = draw(model_of(family), 100, missing=0.1), [3, 4, 61, 2, 30]
    labels = np.where(np.arange(100) % 9, -1, 0)
    whole = deepcopy(model.to(device)).fit(x, lengths, labels=labels, max_iter=3)
    expected = whole.log_prob(x, lengths, labels=labels)
    monkeypatch.setattr(learning, "BLOCK_VALUES", 20)
    model.fit(x, lengths, labels=labels, max_iter=3)
    torch.testing.assert_close(model.estimates(), whole.estimates())
    assert model.report.log_likelihood == pytest.approx(whole.report.log_likelihood)
    with torch.no_grad():
        torch.testing.assert_close(model.log_prob(x, lengths, labels=labels), expected)


def test_long_data_is_raced_on_an_excerpt_that_may_lack_a_symbol(monkeypatch):
    x = draw(model_of("categorical"), 12_000)
    x[-1] = 3
    whole = th.fit(x, 2, "categorical", restarts=8)
    monkeypatch.setattr(search, "_RACED_STEPS", 2000)
    raced = th.fit(x, 2, "categorical", restarts=8)
    assert raced.report.log_likelihood == pytest.approx(whole.report.log_likelihood, abs=1.5)


@pytest.mark.parametrize("end", [None, [0.1, 0.2]])
def test_counting_known_states_equals_the_recursions(end, device):
    random = np.random.default_rng(0)
    x, labels, lengths = random.integers(3, size=40) * 1.0, random.integers(2, size=40), [1, 30, 9]
    x[5] = np.nan
    moves = np.array([[0.7, 0.3], [0.4, 0.6]]) * (1 - np.array(end or [0, 0]))[:, None]
    emissions = th.Categorical([[0.2, 0.3, 0.5], [0.6, 0.3, 0.1]])
    model = th.HMM([0.5, 0.5], moves, emissions, end=end).to(device)
    data = model.read(x, lengths, labels)[0].to(device)
    assert data.all_labelled and data.rows.index is not None
    found = []
    for batch in (data, replace(data, all_labelled=False)):
        totals = Statistics()
        with torch.no_grad():
            totals.add("log_likelihood", model.e_step(batch, totals))
        found.append(dict(totals))
    torch.testing.assert_close(*found)
