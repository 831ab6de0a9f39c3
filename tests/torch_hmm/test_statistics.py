"""Standard errors, the choice of states, streams and forecasts."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import stats

import torch_hmm as th
from latentfit.errors import InputError, LatentfitWarning
from tests.torch_hmm.cases import START, TRANSITIONS, draw, model_of, numpy


def test_standard_errors_of_labelled_states_are_the_textbook_ones(device):
    x, states = th.HMM(START, TRANSITIONS, th.Gaussian([1e6, 1e6 + 3], [1, 4])).sample(500, seed=0)
    model = th.fit(x, labels=states, device=device)
    errors = {name: numpy(value) for name, value in model.standard_errors(x, labels=states).items()}
    counts, leaving = np.bincount(states), np.bincount(states[:-1])
    variances, moves = numpy(model.emissions.variances)[:, 0], numpy(model.transitions)
    assert_allclose(errors["means"][:, 0], np.sqrt(variances / counts), rtol=1e-4)
    assert_allclose(errors["variances"][:, 0], variances * np.sqrt(2 / counts), rtol=1e-4)
    assert_allclose(
        errors["transitions"], np.sqrt(moves * (1 - moves) / leaving[:, None]), rtol=1e-4
    )
    assert np.isnan(errors["start"]).all()
    assert "±" in model.summary(model.standard_errors(x, labels=states))


def test_standard_errors_match_the_spread_over_simulations():
    truth = th.HMM("stationary", TRANSITIONS, th.Poisson([4, 9]))
    fits = []
    for seed in range(60):
        x, _ = truth.sample(600, seed=seed)
        model = th.HMM("stationary", TRANSITIONS, th.Poisson([4, 9])).fit(x, tol=1e-2)
        fits.append(numpy(model.emissions.rates))
    assert_allclose(numpy(model.standard_errors(x)["rates"]), np.std(fits, 0), rtol=0.3)


def test_standard_errors_away_from_a_maximum_warn():
    x = draw(model_of("poisson, one column"), 200)
    with pytest.warns(LatentfitWarning, match="not at a maximum"):
        th.HMM(START, TRANSITIONS, th.Poisson([5.4, 5.5])).standard_errors(x)


@pytest.mark.parametrize("criterion", ["bic", "aic", "held-out"])
def test_the_number_of_states_is_chosen(criterion, device):
    moves = np.full((3, 3), 0.05) + 0.85 * np.eye(3)
    x, _ = th.HMM("stationary", moves, th.Poisson([2, 10, 25])).sample(400, seed=0)
    choice = th.choose(x, [1, 2, 3], "poisson", criterion=criterion, restarts=8, device=device)
    assert choice.model.n_states == 3
    assert str(choice).splitlines()[3].endswith("chosen")
    assert th.choose(x, [3, 5], "poisson", restarts=8, tol=1e-2).model.n_states == 3


def test_published_information_criteria(data):
    x = th.read_sequences(data / "hmm/earthquakes.csv", "count").values
    criteria = th.fit(x, 3, "poisson", stationary=True).criteria(x)
    assert criteria["aic"] == pytest.approx(2 * 329.4603 + 2 * 9, abs=1e-3)
    assert criteria["bic"] == pytest.approx(2 * 329.4603 + 9 * np.log(107), abs=1e-3)


@pytest.mark.parametrize("family", ["categorical", "full", "autoregressive"])
def test_a_stream_equals_the_filter(family, device):
    model = th.HMM(START, TRANSITIONS, model_of(family).emissions, slopes=[[[0, 1], [2, 0]]]).to(
        device
    )
    x, z = draw(model_of(family), 30, missing=0.1), np.linspace(-1, 1, 30)
    x[-3:] = 1
    stream, found = model.stream(), []
    for steps in np.split(np.arange(30), [1, 2, 9, 29]):
        with pytest.raises(InputError, match=f"step {steps[0]} "):
            stream.update(np.full_like(x[steps], np.inf), z[steps])
        found.append(stream.update(x[steps], z[steps]))
    torch.testing.assert_close(torch.cat(found), model.filter(x, covariates=z))
    assert stream.log_likelihood == pytest.approx(model.log_prob(x, covariates=z).item())
    whole = model.forecast(x, 2, covariates=z, future_covariates=[0.0, 1.0])
    torch.testing.assert_close(stream.forecast(2, [0.0, 1.0]).mean, whole.mean)


def test_forecast_density_is_a_ratio_of_likelihoods(device):
    model = model_of("poisson, one column", device)
    x = draw(model, 10)[:, 0]
    forecast = model.forecast(x, 2)
    ratio = model.log_prob(np.r_[x, np.nan, 7]) - model.log_prob(x)
    assert forecast.log_prob([7])[1, 0].item() == pytest.approx(ratio.item())
    below = numpy(forecast.log_prob(np.arange(60)).exp().cumsum(1))
    exact = [[np.searchsorted(row, level) for level in (0.05, 0.95)] for row in below]
    assert_allclose(numpy(forecast.quantiles([0.05, 0.95]))[:, 0], exact, atol=1)


def test_forecast_quantiles_invert_the_mixtures_distribution(device):
    model = th.HMM(START, TRANSITIONS, th.Gaussian([0, 4], [1, 9])).to(device)
    forecast = model.forecast([np.array([0.2]), np.array([7.0, 5.0])], 3)
    levels = [0.05, 0.5, 0.95]
    below = stats.norm.cdf(numpy(forecast.quantiles(levels))[:, :, 0, :, None], [0, 4], [1, 3])
    found = (below * numpy(forecast.states)[:, :, None]).sum(3)
    assert_allclose(found, np.broadcast_to(levels, found.shape), atol=0.005)


def test_an_autoregressive_forecast_follows_the_last_steps(device):
    model = th.HMM([1], [[1]], th.Autoregressive([1], [[0.5, 0.25]], variances=[4])).to(device)
    forecast = model.forecast([np.array([0.0, 8, 4]), np.array([0.0, 0])], 2)
    assert_allclose(numpy(forecast.mean)[..., 0], [[5, 4.5], [1, 1.5]], atol=0.06)
    assert forecast.quantiles([0.9])[0, 0].item() == pytest.approx(
        stats.norm.ppf(0.9, 5, 2), abs=0.1
    )


def test_a_forecast_knows_that_sequences_end(device):
    model = th.HMM([1], [[0.5]], th.Categorical([[0.2, 0.8]]), end=[0.5]).to(device)
    forecast = model.forecast([0], 2)
    assert_allclose(numpy(forecast.states)[:, 0], [0.5, 0.25])
    assert_allclose(numpy(forecast.probability_of_any(0)), [0.1, 0.1 + 0.25 * 0.8 * 0.2])
    assert_allclose(
        numpy(forecast.sample(10_000, 0).isnan().double().mean(0))[:, 0], [0.5, 0.75], atol=0.02
    )


def test_ordinary_residuals_condition_on_every_other_step():
    model = th.HMM(START, TRANSITIONS, th.Gaussian([0, 2], variances=[1, 4]))
    x = np.array([0.1, 2.5, 1.0, -0.3])
    weights = numpy(model.posteriors(np.where(np.arange(4) == 2, np.nan, x)))[2]
    expected = stats.norm.ppf(weights @ stats.norm.cdf(1.0, [0, 2], [1, 2]))
    assert model.pseudo_residuals(x)[2, 0].item() == pytest.approx(expected)
