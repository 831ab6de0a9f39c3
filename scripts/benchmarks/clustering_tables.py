"""The tables on which clustering is measured: real ones with their labels, and simulations."""

from collections.abc import Callable
from functools import partial

import harness
import numpy as np

from gp_cluster import Expression, SquaredExponential, read_expression

Labelled = tuple[Expression, np.ndarray]


def table(name: str) -> Expression:
    return read_expression(harness.data_folder() / "expression" / f"{name}.tsv")


def labelled(name: str) -> Labelled:
    """A label of -1 is left out of scores."""
    path = harness.data_folder() / "expression" / f"{name}_labels.tsv"
    return table(name), np.loadtxt(path, skiprows=1, usecols=1, dtype=int)


def with_labels_of_cho(name: str) -> Labelled:
    """Cho's genes and phases, with the values of another experiment."""
    (cho, labels), other = labelled("cho"), table(name)
    phases = {gene.upper(): label for gene, label in zip(cho.names, labels, strict=True)}
    rows = np.flatnonzero(
        np.isin(other.names, list(phases)) & (np.isfinite(other.values).sum(1) > 6)
    )
    return Expression(other.values[rows], other.times), np.array(
        [phases[other.names[r]] for r in rows]
    )


def standardised(values: np.ndarray) -> np.ndarray:
    """Rows of mean 0 and variance 1, with gaps at 0, as scikit-learn needs them."""
    centred = values - np.nanmean(values, 1, keepdims=True)
    return np.nan_to_num(centred / np.nanstd(values, 1, keepdims=True))


def overlapping(
    seed: int,
    times: tuple[float, ...] = tuple(range(12)),
    evenness: float = 10,
    deviation: float = 0.4,
    noise: float = 0.5,
    tails: float = 1000,
    background: int = 0,
    missing: float = 0,
) -> Labelled:
    """500 genes around six random curves, some of which may be much alike."""
    random = np.random.default_rng([seed, 2])
    ranks = np.unique(times, return_inverse=True)[1]
    shares = random.dirichlet(np.full(6, evenness)) + 0.02
    labels = np.append(random.choice(6, 500, p=shares / shares.sum()), np.full(background, -1))

    def draws(lengthscale: float, count: int) -> np.ndarray:
        kernel = SquaredExponential(1, lengthscale * ranks.max())
        return kernel.sample(ranks, count, seed=int(random.integers(2**32))).numpy()

    amplitudes = random.lognormal(0, 0.3, len(labels)) * (labels >= 0)
    values = amplitudes[:, None] * standardised(draws(0.18, 6))[labels]
    values += deviation * draws(0.25, len(labels)) + noise * random.standard_t(tails, values.shape)
    values[random.random(values.shape) < missing] = np.nan
    return Expression(values, np.array(times)), labels


SIMULATIONS: dict[str, Callable[[int], Labelled]] = {
    "12 even times": overlapping,
    "unequal sizes": partial(overlapping, evenness=0.6),
    "uneven times": partial(overlapping, times=(0, 0.25, 0.5, 1, 2, 4, 8, 16, 24)),
    "5 times": partial(overlapping, times=tuple(range(5)), deviation=0.2, noise=0.25),
    "60 times": partial(overlapping, times=tuple(range(60)), noise=1.2),
    "6 times × 3 replicates": partial(overlapping, times=tuple(range(6)) * 3, noise=0.7),
    "large smooth deviations": partial(overlapping, deviation=0.9, noise=0.25),
    "heavy tails": partial(overlapping, tails=2.5, noise=0.4),
    "half the genes flat": partial(overlapping, background=500, noise=0.35),
    "30% missing": partial(overlapping, missing=0.3),
}
