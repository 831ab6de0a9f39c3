"""Small models of every family, each with its density written in SciPy."""

from itertools import product

import numpy as np
import torch
from scipy import stats
from scipy.special import logsumexp

import torch_hmm as th

START = [0.6, 0.4]
TRANSITIONS = [[0.85, 0.15], [0.25, 0.75]]

MEANS = np.array([[0.0, 1.0, -1.0], [3.0, -1.0, 0.5]])
VARIANCES = np.array([[1.0, 0.5, 2.0], [0.7, 1.5, 0.4]])
COVARIANCES = np.array(
    [[[1.0, 0.6, 0.2], [0.6, 2.0, -0.5], [0.2, -0.5, 1.0]], np.diag([0.5, 1.0, 0.8]) + 0.3]
)
PROBS = np.array([[0.6, 0.3, 0.1], [0.1, 0.2, 0.7]])
RATES = np.array([[2.0, 9.0], [11.0, 3.0]])
SIZES = np.array([[3.0, 8.0], [5.0, 2.0]])
WEIGHTS = np.array([[0.3, 0.7], [0.6, 0.4]])
CENTRES = np.array([[-4.0, 0.0], [4.0, 9.0]])


def _normal(covariances):
    def density(row, k):
        seen = ~np.isnan(row)
        matrix = covariances[k][np.ix_(seen, seen)]
        return stats.multivariate_normal(MEANS[k, seen], matrix).logpdf(row[seen])

    return density


def _multinomial(row, k):
    seen = ~np.isnan(row)
    shares = PROBS[k, seen] / PROBS[k, seen].sum()
    return stats.multinomial.logpmf(row[seen], row[seen].sum(), shares) if row[seen].any() else 0


def _columns(row, k):
    symbol = 0 if np.isnan(row[2]) else np.log(PROBS[k, int(row[2])])
    counts = stats.poisson.logpmf(row[1], RATES[k, 0])
    return symbol + np.nansum([stats.norm.logpdf(row[0], MEANS[k, 0]), counts])


def _cells(logpdf):
    return lambda row, k: np.nansum(logpdf(row, k))


# Each is (emissions, log density of a row that is not wholly missing).
FAMILIES = {
    "categorical": (lambda: th.Categorical(PROBS), lambda row, k: np.log(PROBS[k, int(row[0])])),
    "poisson": (lambda: th.Poisson(RATES), _cells(lambda x, k: stats.poisson.logpmf(x, RATES[k]))),
    "poisson, one column": (
        lambda: th.Poisson(RATES[:, 0]),
        _cells(lambda x, k: stats.poisson.logpmf(x, RATES[k, 0])),
    ),
    "negative binomial": (
        lambda: th.NegativeBinomial(RATES, SIZES),
        _cells(lambda x, k: stats.nbinom.logpmf(x, SIZES[k], SIZES[k] / (SIZES + RATES)[k])),
    ),
    "bernoulli": (
        lambda: th.Bernoulli(PROBS),
        _cells(lambda x, k: stats.bernoulli.logpmf(x, PROBS[k])),
    ),
    "multinomial": (lambda: th.Multinomial(PROBS, trials=6), _multinomial),
    "diagonal": (lambda: th.Gaussian(MEANS, VARIANCES), _normal([np.diag(v) for v in VARIANCES])),
    "spherical": (lambda: th.Gaussian(MEANS, [1.0, 0.5]), _normal([np.eye(3), np.eye(3) / 2])),
    "full": (lambda: th.Gaussian(MEANS, covariances=COVARIANCES), _normal(COVARIANCES)),
    "tied": (lambda: th.Gaussian(MEANS, covariances=COVARIANCES[0]), _normal(COVARIANCES[[0, 0]])),
    "student": (
        lambda: th.StudentT(MEANS[:, :2], VARIANCES[:, :2], [[3.0, 4.0], [2.5, 3.0]]),
        _cells(
            lambda x, k: stats.t.logpdf(x, [[3, 4], [2.5, 3]][k], MEANS[k, :2], VARIANCES[k, :2])
        ),
    ),
    "mixture": (
        lambda: th.GaussianMixture(WEIGHTS, CENTRES, np.ones((2, 2))),
        lambda row, k: logsumexp(stats.norm.logpdf(row, CENTRES[k]), b=WEIGHTS[k]),
    ),
    "columns": (
        lambda: th.Columns(
            th.Gaussian(MEANS[:, 0], 1), th.Poisson(RATES[:, 0]), th.Categorical(PROBS)
        ),
        _columns,
    ),
    "gamma": (
        lambda: th.Family(torch.distributions.Gamma, concentration=[2.0, 9.0], rate=[2.0, 1.0]),
        _cells(lambda x, k: stats.gamma.logpdf(x, [2, 9][k], scale=[0.5, 1][k])),
    ),
    "autoregressive": (
        lambda: th.Autoregressive([0.0, 3.0], [[0.7, -0.2], [-0.5, 0.1]], variances=[0.3, 1.0]),
        None,
    ),
}


def model_of(family, device="cpu", **options):
    return th.HMM(START, TRANSITIONS, FAMILIES[family][0](), **options).to(device)


def draw(model, steps, seed=0, missing=0.0):
    """Observations [T, D] as a float array."""
    x = numpy(model.sample(steps, seed=seed)[0]).astype(float).reshape(steps, -1)
    x[np.random.default_rng(seed).random(x.shape) < missing] = np.nan
    return x


def numpy(tensor):
    return tensor.detach().cpu().numpy()


def enumerate_paths(start, transitions, densities, end=None):
    """Every path [K^T, T], and its joint probability. `transitions` may be [T, K, K]."""
    steps, states = densities.shape
    moves = np.broadcast_to(transitions, (steps, states, states))
    paths = np.array(list(product(range(states), repeat=steps)))
    times = np.arange(steps)
    joint = np.asarray(start)[paths[:, 0]] * densities[times, paths].prod(1)
    joint = joint * moves[times[1:], paths[:, :-1], paths[:, 1:]].prod(1)
    return paths, joint if end is None else joint * np.asarray(end)[paths[:, -1]]


def objectives(model):
    return np.array([step.objective for step in model.report.history])


def assert_rises(model):
    assert np.diff(objectives(model)).min() > -1e-8
