"""The contract that every family of emissions keeps."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import stats

import torch_hmm as th
from latentfit.errors import InputError
from tests.torch_hmm.cases import (
    FAMILIES,
    START,
    TRANSITIONS,
    assert_rises,
    draw,
    enumerate_paths,
    model_of,
    numpy,
)

every_family = pytest.mark.parametrize("family", FAMILIES)
with_and_without_gaps = pytest.mark.parametrize("missing", [0.0, 0.25])


@with_and_without_gaps
@pytest.mark.parametrize("family", [name for name, case in FAMILIES.items() if case[1]])
def test_likelihood_equals_scipy(family, missing, device):
    model, density = model_of(family, device), FAMILIES[family][1]
    x = draw(model, 9, seed=3, missing=missing)
    x[4] = np.nan if missing else x[4]
    logs = [[0 if np.isnan(row).all() else density(row, k) for k in range(2)] for row in x]
    expected = np.log(enumerate_paths(START, TRANSITIONS, np.exp(logs))[1].sum())
    assert model.log_prob(x).item() == pytest.approx(expected, rel=1e-11)
    assert model.float().log_prob(x).item() == pytest.approx(expected, rel=1e-5)


def test_autoregression_is_conditional_on_each_sequences_first_steps(device):
    random = np.random.default_rng(0)
    lags, shifts, x = (
        random.normal(size=(2, 2, 2, 2)) / 2,
        random.normal(size=(2, 2)),
        random.normal(size=(9, 2)),
    )
    noise = np.array([[[1, 0.5], [0.5, 2]], [[0.5, 0], [0, 1]]])
    x[5, 1] = np.nan
    densities = np.ones((9, 2))
    for t, k in np.ndindex(7, 2):
        mean = shifts[k] + lags[k, 0] @ x[t + 1] + lags[k, 1] @ x[t]
        if not np.isnan(x[t : t + 3]).any():
            densities[t + 2, k] = stats.multivariate_normal(mean, noise[k]).pdf(x[t + 2])
    model = th.HMM(START, TRANSITIONS, th.Autoregressive(shifts, lags, covariances=noise)).to(
        device
    )
    expected = np.log(enumerate_paths(START, TRANSITIONS, densities)[1].sum())
    assert_allclose(numpy(model.log_prob([x, x])), [expected] * 2)
    model.freeze("emissions").fit(x + 3, max_iter=1)
    assert_allclose(numpy(model.emissions.intercepts), shifts)
    assert_allclose(numpy(model.emissions.coefficients), lags)


@with_and_without_gaps
@every_family
def test_gradients(family, missing, device):
    model = model_of(family, device)
    x = draw(model, 6, seed=1, missing=missing)
    names, values = zip(*model.named_parameters(), strict=True)

    def log_prob(*parameters):
        return torch.func.functional_call(
            model, dict(zip(names, parameters, strict=True)), (x, [4, 2])
        )

    assert torch.autograd.gradcheck(log_prob, values, fast_mode=True, nondet_tol=1e-10)


@with_and_without_gaps
@every_family
def test_em_rises_to_the_optimum_that_gradient_ascent_finds(family, missing, device):
    model = model_of(family, device)
    x = draw(model, 400, missing=missing)
    climber = deepcopy(model).fit(x, [20] * 20, method="gradient")
    model.fit(x, [20] * 20, max_iter=5000)
    assert_rises(model)
    assert model.report.converged
    assert model.report.log_likelihood == pytest.approx(climber.report.log_likelihood, abs=3e-3)


@every_family
def test_a_prior_is_part_of_the_objective(family, device):
    model = model_of(family, device)
    x, priors = draw(model, 80, missing=0.1), th.Priors(1, 2, 10)
    climber = deepcopy(model).fit(x, priors=priors, method="gradient")
    model.fit(x, priors=priors)
    assert_rises(model)
    assert model.report.objective < model.report.log_likelihood - 10
    assert model.report.objective == pytest.approx(climber.report.objective, abs=2e-2)


@every_family
def test_frozen_parameters_stay_and_the_rest_is_still_optimal(family, device):
    model = model_of(family, device)
    x, before = draw(model, 200), deepcopy(model).estimates()
    name = next(name for name in model.emissions.estimates() if name != "intercepts")
    model.freeze(name.split(".")[-1], "transitions")
    climber = deepcopy(model).fit(x, method="gradient")
    model.fit(x)
    assert_rises(model)
    for frozen in (name, "transitions"):
        assert_allclose(numpy(model.estimates()[frozen]), numpy(before[frozen]), rtol=1e-12)
    assert model.report.log_likelihood == pytest.approx(climber.report.log_likelihood, abs=2e-2)


@every_family
def test_draws_have_the_stated_mean_and_normal_residuals(family, device):
    model = model_of(family, device)
    x = draw(model, 4000)
    forecast = model.forecast(x, 3)
    drawn = forecast.sample(20_000, seed=1)
    assert ((drawn.mean(0) - forecast.mean).abs() < 6 * drawn.std(0) / 20_000**0.5).all()
    if family in ("categorical", "multinomial"):
        with pytest.raises(InputError, match="no distribution function"):
            model.pseudo_residuals(x)
        return
    for kind in ("ordinary", "forecast"):
        places = stats.norm.cdf(numpy(model.pseudo_residuals(x, kind=kind))[2:, 0])
        assert places.mean() == pytest.approx(0.5, abs=0.02)
        if not model.emissions.discrete:
            assert stats.kstest(places, "uniform").pvalue > 1e-3


@every_family
def test_a_saved_model_scores_the_same(family, device, tmp_path):
    model = model_of(family, device)
    x = draw(model, 60)
    model.freeze("start").fit(x, max_iter=3).save(tmp_path / "model")
    loaded = th.HMM.load(tmp_path / "model", device=device)
    assert loaded.log_prob(x) == model.log_prob(x)
    assert loaded.summary() == model.summary()
    assert loaded.report == model.report


@pytest.mark.parametrize(
    ("family", "name", "options"),
    [
        ("categorical", "categorical", {}),
        ("poisson", "poisson", {}),
        ("negative binomial", "negative-binomial", {}),
        ("bernoulli", "bernoulli", {}),
        ("multinomial", "multinomial", {}),
        ("diagonal", None, {}),
        ("spherical", "gaussian", {"covariance": "spherical"}),
        ("full", "gaussian", {"covariance": "full"}),
        ("tied", "gaussian", {"covariance": "tied"}),
        ("student", "student-t", {}),
        ("mixture", "gaussian-mixture", {"components": 2}),
        ("columns", ["gaussian", "poisson", "categorical"], {}),
        ("autoregressive", "autoregressive", {"order": 2}),
        (
            "gamma",
            th.Family(torch.distributions.Gamma, concentration=[1, 1], rate=[1, 1]),
            {"restarts": 2},
        ),
    ],
)
def test_a_fit_from_nothing_is_as_good_as_one_from_the_truth(family, name, options, device):
    truth = model_of(family, device)
    x = draw(truth, 400, missing=0.05)
    model = th.fit(x, 2, name, device=device, **options)
    assert model.n_parameters == truth.n_parameters
    assert model.log_prob(x).item() == pytest.approx(model.report.log_likelihood)
    assert model.report.log_likelihood > truth.fit(x).report.log_likelihood - 0.01


class Secant(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.centres = torch.nn.Parameter(torch.tensor([-1.0, 1.0], dtype=torch.float64))

    def forward(self, x):
        return -torch.log(torch.cosh(x - self.centres) * np.pi)


def test_any_module_is_fitted_saved_and_loaded(device, tmp_path):
    x = draw(model_of("diagonal"), 200, missing=0.1)[:, 0]
    model = th.HMM(START, TRANSITIONS, Secant()).to(device)
    climber = deepcopy(model).fit(x, method="gradient")
    assert_rises(model.fit(x))
    assert model.report.log_likelihood == pytest.approx(climber.report.log_likelihood, abs=1e-3)
    assert (
        th.fit(x, 2, Secant(), restarts=2).report.log_likelihood
        > model.report.log_likelihood - 1e-3
    )
    model.save(tmp_path / "model")
    assert th.HMM.load(tmp_path / "model", Secant(), device=device).log_prob(x) == model.log_prob(x)
    with pytest.raises(InputError, match="pass the module"):
        th.HMM.load(tmp_path / "model")
    with pytest.raises(InputError, match="other emissions"):
        th.HMM.load(tmp_path / "model", torch.nn.Linear(1, 2))


def test_a_multivariate_family_equals_the_built_in_one():
    built_in = model_of("full")
    emissions = th.Family(
        torch.distributions.MultivariateNormal,
        loc=built_in.emissions.means,
        covariance_matrix=built_in.emissions.covariances,
    )
    x = draw(built_in, 20)
    x[3] = np.nan
    model = th.HMM(START, TRANSITIONS, emissions)
    assert model.log_prob(x).item() == pytest.approx(built_in.log_prob(x).item())
    x[5, 0] = np.nan
    with pytest.raises(InputError, match=r"step 5 .*not some of its columns"):
        model.log_prob(x)


@pytest.mark.parametrize(
    ("family", "value", "message"),
    [
        ("poisson", -1, "-1 is not a count"),
        ("negative binomial", 1.5, "1.5 is not a count"),
        ("bernoulli", 2, "2 is not 0 or 1"),
        ("diagonal", np.inf, "inf is not a finite number"),
        ("categorical", 0.5, "0.5 is not a symbol"),
        ("gamma", -2, "-2.0 is outside Gamma's range"),
    ],
)
def test_a_value_outside_the_family_is_named(family, value, message):
    model = model_of(family)
    x = draw(model, 8)
    x[5, 0] = value
    with pytest.raises(InputError, match=f"sequence 1, step 2 .*{message}"):
        model.log_prob(x, [3, 5])
