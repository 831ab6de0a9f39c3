"""Inputs on which HMM libraries go wrong."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

import torch_hmm as th
from latentfit.errors import InputError, LatentfitWarning
from tests.torch_hmm.cases import START, TRANSITIONS, assert_rises, draw, model_of, numpy
from tests.torch_hmm.ops.cases import INTERPRETING


@pytest.fixture(params=["triton"] if INTERPRETING else ["auto", "torch"])
def build(request, device):
    return lambda *parts, **options: th.HMM(*parts, backend=request.param, **options).to(device)


def in_log_space(start, transitions, scores):
    with np.errstate(divide="ignore"):
        alpha, moves = np.log(start) + scores[0], np.log(transitions)
    for row in scores[1:]:
        alpha = logsumexp(alpha[:, None] + moves, 0) + row
    return logsumexp(alpha)


def test_a_state_that_underflows_comes_back(build):
    x = np.r_[np.full(100, 5.0), np.zeros(300)] + np.random.default_rng(0).normal(0, 0.1, 400)
    chain = [1, 0], [[0.9, 0.1], [0, 1]]
    model = build(*chain, th.Gaussian([0, 5], variances=[1, 1]))
    expected = in_log_space(*chain, stats.norm.logpdf(x[:, None], [0, 5]))
    assert model.log_prob(x).item() == pytest.approx(expected, rel=1e-12)
    assert model.posteriors(x)[:, 0].min() > 0.99


@pytest.mark.parametrize("means", [[0, 5], [0, 1e9], [1e9, 1e9 + 5]])
def test_far_points_and_far_means_are_exact(build, means):
    x = np.array([means[0] + 0.3, means[0] - 100, means[1] + 0.7, means[1] + 100])
    expected = in_log_space(START, TRANSITIONS, stats.norm.logpdf(x[:, None], means))
    model = build(START, TRANSITIONS, th.Gaussian(means, variances=[1, 1]))
    assert model.log_prob(x).item() == pytest.approx(expected, rel=1e-12)


def test_a_million_steps_in_float32(build):
    x = np.random.default_rng(0).normal(1, 2, 1_000_000).astype(np.float32)
    model = build(START, TRANSITIONS, th.Gaussian([0, 3], variances=[1, 2]))
    with torch.no_grad():
        wide = model.log_prob(x).item()
        assert model.float().log_prob(x).item() == pytest.approx(wide, rel=1e-6)


@pytest.mark.parametrize("method", ["em", "gradient"])
def test_zeros_stay_and_an_unvisited_state_keeps_its_parameters(build, method):
    moves = [[0.8, 0.1, 0, 0.1], [0.2, 0.8, 0, 0], [0.3, 0.3, 0.4, 0], [0.5, 0, 0, 0.5]]
    model = build([0.5, 0.5, 0, 0], moves, th.Gaussian([0, 3, 1, 1e6], variances=[1, 1, 2, 3]))
    x = draw(model_of("diagonal"), 200)[:, 0]
    model.log_prob(x).backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())
    model.fit(x, method=method, priors=None)
    assert (numpy(model.transitions)[np.array(moves) == 0] == 0).all()
    assert_allclose(numpy(model.transitions)[2:], moves[2:])
    assert_allclose(numpy(model.emissions.means)[2:, 0], [1, 1e6])
    assert_allclose(numpy(model.emissions.variances)[2:, 0], [2, 3])


def test_a_prior_does_not_revive_a_forbidden_move_but_does_an_unseen_one(build):
    model = build([1, 0], [[0.5, 0.5], [0, 1]], th.Categorical([[0.5, 0.3, 0.2], [0, 0.5, 0.5]]))
    model.fit([0, 0, 1, 1], max_iter=3).fit([0, 0, 1, 1], priors=th.Priors(1, 1, 1))
    assert model.transitions[1, 0] == model.start[1] == model.emissions.probs[1, 0] == 0
    assert (model.emissions.probs[:, 2] > 0.1).all()


def test_an_impossible_sequence(build):
    model = build([1, 0], [[0.5, 0.5], [0, 1]], th.Categorical([[1, 0], [0, 1]]))
    batch = [np.array([0, 1]), np.array([0, 1, 1, 0, 1])]
    assert_allclose(numpy(model.log_prob(batch)), [np.log(0.5), -np.inf])
    for call in (model.viterbi, model.posteriors, model.filter, model.fit, model.pair_posteriors):
        with pytest.raises(InputError, match=r"sequence 1, step 3 .*impossible"):
            call(batch)
    with pytest.raises(InputError, match="sequence 1, step 3"):
        model.fit(batch, method="gradient")
    assert_allclose(numpy(model.transitions), [[0.5, 0.5], [0, 1]])


@pytest.mark.parametrize("method", ["em", "gradient"])
@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e-4), (0, 1e12)])
@pytest.mark.parametrize(
    "options",
    [{}, {"covariance": "full"}, {"emissions": "student-t"}, {"emissions": "autoregressive"}],
    ids=str,
)
def test_the_fit_follows_a_change_of_units(options, shift, scale, method, device):
    x = draw(model_of("student"), 200)
    plain, moved = (
        th.fit(values, 2, restarts=4, method=method, device=device, **options)
        for values in (x, x * scale + shift)
    )
    assert_allclose(
        numpy(moved.posteriors(x * scale + shift)), numpy(plain.posteriors(x)), atol=5e-3
    )


@pytest.mark.parametrize("covariance", ["diagonal", "full", "tied"])
def test_a_constant_column_changes_nothing(covariance, device):
    x = draw(model_of("full"), 200)
    wider = np.c_[np.full(200, 7.3), x]
    plain, padded = (th.fit(v, 2, covariance=covariance, device=device) for v in (x, wider))
    assert_allclose(numpy(padded.posteriors(wider)), numpy(plain.posteriors(x)), atol=1e-3)


@pytest.mark.filterwarnings("ignore::latentfit.errors.LatentfitWarning")
@pytest.mark.parametrize("copied", [False, True])
def test_sine_and_cosine_with_full_covariances(copied, device):
    angles = np.arange(240) * 2 * np.pi / 24
    x = np.c_[np.sin(angles), np.cos(angles), draw(model_of("diagonal"), 240)[:, 0]]
    x = np.c_[x, x[:, 0] - x[:, 1]] if copied else x
    fits = [th.fit(x * scale, 3, covariance="full", device=device) for scale in (1, 1024)]
    shift = x.size * np.log(1024)
    assert fits[1].report.log_likelihood + shift == pytest.approx(fits[0].report.log_likelihood)
    assert (torch.linalg.eigvalsh(fits[0].emissions.covariances) > 0).all()


def test_clusters_far_apart_keep_their_own_variances(device):
    random = np.random.default_rng(0)
    x = np.r_[random.normal(0, 1, 300), random.normal(1e5, 2, 300)]
    variances = numpy(th.fit(x, 2, device=device).emissions.variances)[:, 0]
    assert_allclose(variances, [x[:300].var(), x[300:].var()], rtol=1e-4)


@pytest.mark.parametrize("method", ["em", "gradient"])
def test_the_floor_holds_when_a_state_collapses(build, method):
    x = np.r_[np.zeros(30), np.random.default_rng(0).normal(5, 1, 100)]
    model = build(START, TRANSITIONS, th.Gaussian([0, 5], variances=[1, 1]))
    with pytest.warns(LatentfitWarning, match="state 0 has shrunk"):
        model.fit(x, method=method)
    assert_rises(model)
    assert 1e-7 < model.emissions.variances.min() < 1e-4


@pytest.mark.filterwarnings("ignore::latentfit.errors.LatentfitWarning")
@pytest.mark.parametrize(
    "emissions",
    [
        "gaussian",
        "poisson",
        "categorical",
        "bernoulli",
        "student-t",
        "gaussian-mixture",
        "negative-binomial",
    ],
)
@pytest.mark.parametrize("batch", [[[1]], [[0], [0], [0]], [[0], [1], [1, 0, 0, 1]]], ids=str)
def test_short_sequences_and_more_states_than_values(emissions, batch, device):
    batch = [np.array(sequence) for sequence in batch]
    model = th.fit(batch, 4, emissions, device=device, max_iter=30, restarts=4)
    assert all(value.isfinite().all() for value in model.estimates().values())
    assert_allclose(numpy(model.transitions.sum(1)), 1)
    assert model.log_prob(batch).isfinite().all()


def test_symbols_never_seen(build):
    probs = [[0.5, 0.3, 0.2], [0.1, 0.3, 0.6]]
    closed = build(START, TRANSITIONS, th.Categorical(probs, ["a", "b", "c"]))
    with pytest.raises(InputError, match=r"step 1 .*no symbol 'z'"):
        closed.log_prob(["a", "z"])
    with pytest.raises(InputError, match="3 is not among the model's symbols"):
        closed.log_prob([0, 3])
    opened = build(START, TRANSITIONS, th.Categorical(probs, ["a", "b"], unknown=True))
    assert opened.log_prob(["a", "z"]) == closed.log_prob(["a", "c"]) == opened.log_prob([0, 9])
    for model in (closed, opened):
        with pytest.raises(InputError, match="-1 is negative"):
            model.log_prob([0, -1])


def test_rows_that_do_not_sum_to_one():
    with pytest.raises(InputError, match=r"row 1 of transitions sums to 1\.5"):
        th.HMM(START, [[0.5, 0.5], [1, 0.5]], th.Poisson([1, 2]))
    with pytest.raises(InputError, match=r"row 0 of probs sums to 1\.5"):
        th.Categorical([[1, 0.5], [0.5, 0.5]])


def test_running_out_of_iterations_is_not_convergence(device):
    model = model_of("diagonal", device)
    x = draw(model, 100)
    for fitted in (model.fit(x, max_iter=3), th.fit(x, 3, max_iter=3, device=device)):
        assert not fitted.report.converged
        assert fitted.report.iterations == 3
