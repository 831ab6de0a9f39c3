"""The estimators beside hmmlearn's."""

import pickle

import numpy as np
import pytest
from hmmlearn import hmm
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from latentfit.errors import InputError
from tests.torch_hmm import cases
from torch_hmm import estimators

NO_PRIOR = {"covars_prior": 0.0, "covars_weight": 0}
CASES = {
    "categorical": ("CategoricalHMM", {}, {"emissionprob_": cases.PROBS}),
    "poisson": ("PoissonHMM", {}, {"lambdas_": cases.RATES}),
    "multinomial": ("MultinomialHMM", {"n_trials": 6}, {"emissionprob_": cases.PROBS}),
    "mixture": (
        "GMMHMM",
        {"n_mix": 2},
        {
            "weights_": cases.WEIGHTS,
            "means_": cases.CENTRES[..., None],
            "covars_": np.ones((2, 2, 1)),
        },
    ),
    "tied mixture": (
        "GMMHMM",
        {"n_mix": 2, "covariance_type": "tied"},
        {
            "weights_": cases.WEIGHTS,
            "means_": np.stack([cases.MEANS, cases.MEANS + 6]),
            "covars_": cases.COVARIANCES,
        },
    ),
} | {
    form: ("GaussianHMM", {"covariance_type": form}, {"means_": cases.MEANS, "covars_": covars})
    for form, covars in {
        "diag": cases.VARIANCES,
        "full": cases.COVARIANCES,
        "tied": cases.COVARIANCES[0],
        "spherical": np.array([1.0, 2.0]),
    }.items()
}


def build(module, case, **options):
    name, arguments, attributes = CASES[case]
    if module is hmm and name == "GaussianHMM":
        options |= NO_PRIOR
    model = getattr(module, name)(2, init_params="", **arguments, **options)
    model.startprob_, model.transmat_ = np.array(cases.START), np.array(cases.TRANSITIONS)
    for attribute, value in attributes.items():
        setattr(model, attribute, value.copy())
    return model


@pytest.mark.parametrize("case", CASES)
def test_inference_and_an_em_step_equal_hmmlearns(case):
    ours, theirs = build(estimators, case, n_iter=1), build(hmm, case, n_iter=1)
    X, states = ours.sample(200, random_state=0)
    assert X.dtype.kind == theirs.sample(3)[0].dtype.kind
    assert states.shape == (200,)
    lengths = [120, 80]
    # hmmlearn counts the free weights of only one state's mixture.
    criteria = () if "mixture" in case else ("aic", "bic")
    for method in ("score", "predict", "predict_proba", *criteria):
        assert_allclose(
            getattr(ours, method)(X, lengths), getattr(theirs, method)(X, lengths), atol=1e-9
        )
    for algorithm in ("viterbi", "map"):
        assert ours.decode(X, lengths, algorithm)[0] == pytest.approx(
            theirs.decode(X, lengths, algorithm)[0]
        )
    assert_allclose(ours.get_stationary_distribution(), theirs.get_stationary_distribution())
    ours.fit(X, lengths), theirs.fit(X, lengths)
    # hmmlearn takes a mixture's variances about the old means, and repeats spherical ones.
    skipped = {"covars_"} if case in ("mixture", "tied mixture", "spherical") else set()
    for attribute in {"startprob_", "transmat_", *CASES[case][2]} - skipped:
        assert_allclose(getattr(ours, attribute), getattr(theirs, attribute), atol=1e-9)
    assert not ours.monitor_.converged


@pytest.mark.parametrize("case", CASES)
def test_a_fit_from_nothing_beats_the_truth(case):
    truth = build(estimators, case)
    X, _ = truth.sample(200, random_state=0)
    model = clone(truth).set_params(init_params=None, random_state=0, tol=1e-2).fit(X)
    assert model.monitor_.converged
    assert pickle.loads(pickle.dumps(model)).score(X) > truth.score(X)
    for attribute in CASES[case][2]:
        assert getattr(model, attribute).shape == getattr(truth, attribute).shape


def test_the_left_to_right_recipe():
    X = np.repeat([4.0, 0.0, 2.0], 40)[:, None] + np.random.default_rng(0).normal(0, 0.3, (120, 1))
    model = estimators.GaussianHMM(3, init_params="cm", params="cmt", random_state=0)
    model.startprob_ = np.array([1.0, 0, 0])
    model.transmat_ = np.array([[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0, 1]])
    assert_allclose(model.fit(X).means_[:, 0], [4, 0, 2], atol=0.2)
    assert model.transmat_[1, 0] == 0


def test_given_means_keep_their_order():
    X, _ = build(estimators, "diag").sample(300, random_state=0)
    model = estimators.GaussianHMM(2, "full", init_params="stc")
    model.means_ = cases.MEANS[::-1]
    assert_allclose(model.fit(X).means_, cases.MEANS[::-1], atol=0.4)


def test_min_covar_is_a_floor():
    X = np.repeat([1.0, 5.0], 30)[:, None]
    model = estimators.GaussianHMM(2, min_covar=0.25).fit(X)
    assert_allclose(model.covars_.ravel(), 0.25)
    assert model.n_features == 1


def test_an_attribute_changed_in_place_is_seen():
    model, X = build(estimators, "poisson"), [[1, 2]]
    before = model.score(X)
    model.lambdas_[0] += 1
    assert model.score(X) == pytest.approx(model.to_model().log_prob(X).item()) != before


def test_what_is_not_supported_is_an_error():
    X = np.zeros((5, 1))
    with pytest.raises(TypeError, match="means_prior"):
        estimators.GaussianHMM(2, means_prior=1)
    for model in (
        estimators.GMMHMM(2, covariance_type="banded"),
        estimators.GaussianHMM(2, params="x"),
        estimators.PoissonHMM(2, transmat_prior=0.5),
    ):
        with pytest.raises(InputError):
            model.fit(X)
    with pytest.raises(NotFittedError):
        estimators.PoissonHMM(2).score(X)
