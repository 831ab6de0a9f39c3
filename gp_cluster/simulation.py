"""Tables with known clusters, and a score for how well they are recovered."""

from typing import NamedTuple

import numpy as np

from gp_cluster.expression import Expression
from gp_cluster.kernels import Kernel, SquaredExponential


class Simulation(NamedTuple):
    table: Expression
    labels: np.ndarray  # [N]
    curves: np.ndarray  # [N, T]: each gene without its noise


def _hide(values: np.ndarray, share: float, random: np.random.Generator) -> np.ndarray:
    return np.where(random.random(values.shape) < share, np.nan, values)


def _distinct_curves(k: int, times: np.ndarray, seed: int) -> np.ndarray:
    """Standardised draws from a GP, picked one by one as the least like those before."""
    draws = SquaredExponential(1, 0.13 * np.ptp(times)).sample(times, 4 * k, seed=seed).numpy()
    draws = (draws - draws.mean(1, keepdims=True)) / draws.std(1, keepdims=True)
    picked = [0]
    while len(picked) < k:
        picked.append(int((draws @ draws[picked].T).max(1).argmin()))
    return draws[picked]


def simulate(
    genes: int,
    k: int,
    times: np.ndarray,
    *,
    deviation: float = 0.3,
    noise: float = 0.3,
    amplitude: float = 0.2,
    missing: float = 0.0,
    seed: int = 0,
) -> Simulation:
    """Genes that follow k curves of unit variance, each with its own level, smooth deviation and
    noise, and an amplitude whose logarithm has the standard deviation `amplitude`."""
    random = np.random.default_rng([seed, 1])
    labels = random.choice(k, genes, p=random.dirichlet(np.full(k, 10)))
    curves = _distinct_curves(k, times, seed)[labels] * random.lognormal(0, amplitude, (genes, 1))
    smooth = SquaredExponential(1, 0.2 * np.ptp(times)).sample(times, genes, seed=seed + 2**32)
    curves += deviation * smooth.numpy() + random.normal(size=(genes, 1))
    values = _hide(curves + random.normal(0, noise, curves.shape), missing, random)
    return Simulation(Expression(values, times), labels, curves)


def simulate_independent(
    genes: int,
    classes: list[tuple[Kernel, float]],
    times: np.ndarray,
    *,
    missing: float = 0.0,
    seed: int = 0,
) -> Simulation:
    """Genes drawn from zero-mean processes: for each class, a kernel and the noise's size."""
    random = np.random.default_rng([seed, 1])
    labels = random.integers(len(classes), size=genes)
    draws = np.stack([kernel.sample(times, genes, seed=seed).numpy() for kernel, _ in classes])
    curves, noises = draws[labels, np.arange(genes)], np.array([noise for _, noise in classes])
    values = _hide(curves + random.normal(0, noises[labels, None], curves.shape), missing, random)
    return Simulation(Expression(values, times), labels, curves)


def adjusted_rand_index(first: np.ndarray, second: np.ndarray) -> float:
    """1 for the same partition, and about 0 for unrelated ones."""

    def pairs(*labels: np.ndarray) -> float:
        counts = np.unique(np.stack(labels), axis=1, return_counts=True)[1].astype(float)
        return float((counts * (counts - 1)).sum() / 2)

    expected = pairs(first) * pairs(second) / pairs(np.zeros_like(first))
    most = (pairs(first) + pairs(second)) / 2
    return (pairs(first, second) - expected) / (most - expected) if most > expected else 1.0
