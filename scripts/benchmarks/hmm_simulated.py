"""Simulated data sets on which EM has many local optima."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

import torch_hmm as th


class Case(NamedTuple):
    """`options` are the keywords with which `fit` makes a model like `truth`."""

    name: str
    truth: th.HMM
    x: np.ndarray
    lengths: list[int]
    options: dict[str, Any]


def cases(seed: int) -> Iterator[Case]:
    random = np.random.default_rng(seed)

    def case(
        name: str,
        emissions: th.Emissions,
        lengths: list[int],
        stay: float,
        spread: float = 2.0,
        rare: int = 0,
        **options: Any,
    ) -> Case:
        """A low `spread` makes the moves uneven. The first `rare` states are seldom entered."""
        count = emissions.n_states
        moves = random.dirichlet(np.full(count, spread), count) + 0.02 / count
        moves[:, :rare] *= 0.08
        moves = stay * np.eye(count) + (1 - stay) * moves / moves.sum(1, keepdims=True)
        truth = th.HMM(np.full(count, 1 / count), moves, emissions)
        x = np.concatenate(truth.sample(lengths, seed=seed)[0]).reshape(sum(lengths), -1)
        return Case(name, truth, x, lengths, {"emissions": emissions.kind, **options})

    def normal(count: int, width: int, apart: float) -> th.Gaussian:
        shape = (count, width)
        return th.Gaussian(random.normal(0, apart, shape), random.uniform(0.3, 1.5, shape))

    def symbols(count: int, size: int, evenness: float) -> th.Categorical:
        return th.Categorical(random.dirichlet(np.full(size, evenness), count))

    yield case("6 Gaussians in 1 column", normal(6, 1, 3), [3000], 0.9)
    yield case("8 in 3 columns, never staying", normal(8, 3, 2), [3000], 0, 0.5)
    yield case("15 in 5 columns, 4 of them rare", normal(15, 5, 1.5), [6000], 0.8, rare=4)
    yield case("5 in 2 columns, 2 of them rare", normal(5, 2, 2), [2000], 0.8, rare=2)
    yield case("7 in 2 columns, 400 sequences of 6", normal(7, 2, 2.5), [6] * 400, 0.5)
    yield case("4 variances", th.Gaussian([0] * 4, [0.2, 1, 4, 25]), [2500], 0.97)
    roots = random.normal(size=(5, 4, 5))
    correlated = th.Gaussian(np.zeros((5, 4)), covariances=roots @ roots.mT)
    yield case("5 full covariances", correlated, [2000], 0.9, covariance="full")
    yield case("5 Poisson rates", th.Poisson([0.5, 3, 7, 12, 40]), [800], 0.8, rare=1)
    yield case("4 Poisson rates, 150 steps", th.Poisson([8, 13, 19, 27]), [150], 0.8)
    yield case("4 states, 8 symbols", symbols(4, 8, 2), [5000], 0.97)
    yield case("6 states, 30 symbols, 500 sequences", symbols(6, 30, 0.2), [10] * 500, 0, 0.3)
    yield case("10 states, 50 symbols", symbols(10, 50, 0.1), [8000], 0.3, 0.2)
    bits = th.Bernoulli(random.beta(0.7, 0.7, (6, 10)))
    yield case("6 states, 10 bits, 200 sequences", bits, [10] * 200, 0.6, rare=1)
    lags = th.Autoregressive([0, 0, 0.5], [[0.9, -0.3], [-0.6, 0], [0.2, 0.5]], [1, 1, 0.7])
    yield case("3 autoregressions", lags, [1500], 0.95, order=2)
