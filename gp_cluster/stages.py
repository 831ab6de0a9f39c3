"""The stages in which each mixture is fitted, all through the shared loop.

Starts are prepared and raced by EM on a sample of the genes, so their cost is bounded. The
winner is then fitted to all genes by the method asked for.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from gp_cluster.genes import Genes
from gp_cluster.mixtures.base import Mixture
from gp_cluster.mixtures.directions import DirectionMixture
from gp_cluster.mixtures.independent import IndependentMixture
from gp_cluster.mixtures.shared import SharedMixture
from gp_cluster.mixtures.smoother import Smoother
from gp_cluster.starts import begin_independent, begin_learned, fill_roughly, guess_members
from latentfit.loop import run
from latentfit.restarts import race
from latentfit.settings import Settings

SAMPLE, SAMPLE_ON_KNOTS = 4000, 1000

_PILOT_ITERATIONS, _RACE_ITERATIONS = 10, 40
_SPARE_CLASSES = 6
_SMOOTHER_SAMPLE, _SMOOTHER_CLASSES_IN_ALL = 8000, 36


def sample_of(genes: Genes, random: np.random.Generator, k: int = 1) -> Genes:
    return genes.sample(max(SAMPLE_ON_KNOTS if genes.grid.knots else SAMPLE, 50 * k), random)


def tolerance(genes: Genes) -> float:
    """The gain, in nats, that is not worth waiting for. On knots EM's last gains come slowly."""
    return (2e-3 if genes.grid.knots else 1e-4) * len(genes)


def _preparatory(settings: Settings, genes: Genes, iterations: int) -> Settings:
    tol = tolerance(genes)
    return replace(settings, method="em", batch_size=None, max_iter=iterations, tol=tol)


def improve(mixture: Mixture, genes: Genes, settings: Settings, iterations: int) -> float:
    """A few EM iterations. Returns the best start's last log-likelihood."""
    batches, brief = genes.batches(mixture.load), _preparatory(settings, genes, iterations)
    return run(mixture, batches, brief, description="starts").log_likelihood


def _keep_winner(mixture: Mixture, genes: Genes, settings: Settings) -> None:
    if len(mixture.logits) > 1:
        brief = _preparatory(settings, genes, _RACE_ITERATIONS)
        race([mixture], genes.batches(mixture.load), brief, first_round=5)


def merge_down(
    sample: Genes, filled: Tensor, k: int, settings: Settings, random: np.random.Generator
) -> Iterator[DirectionMixture]:
    """One mixture, fitted with k classes, then with k - 1, and so on down to 1.

    It starts with too many, so that no cluster is overlooked, and merges them pair by pair.
    """
    most = max(k, min(k + _SPARE_CLASSES, len(sample) // 3))
    mixture = DirectionMixture(sample.grid, most, sample.device)
    begin_learned(mixture, sample, filled, guess_members(sample, filled, most, 1, random))
    improve(mixture, sample, settings, 2)
    mixture.shrink_towards_kernel(sample)
    improve(mixture, sample, settings, 5)
    for classes in range(most, 0, -1):
        improve(mixture, sample, settings, 3)
        if classes <= k:
            mixture.shrink_towards_kernel(sample)
            improve(mixture, sample, settings, 5)
            yield mixture
        if classes > 1:
            mixture.merge_closest()


def start_shared(
    sample: Genes,
    k: int,
    restarts: int,
    settings: Settings,
    random: np.random.Generator,
    merged: Tensor | None = None,
) -> SharedMixture:
    """The best of several starts for standardised genes.

    Most are from k-means. One is from `merge_down`, whose memberships [N, K] may be given.
    """
    filled, restarts = fill_roughly(sample), restarts if k > 1 else 1
    if merged is None and restarts > 1:
        merged = next(merge_down(sample, filled, k, settings, random)).memberships(sample)
    guesses = [] if merged is None else [merged.mT[None]]
    if restarts > len(guesses):
        guesses.append(guess_members(sample, filled, k, restarts - len(guesses), random))
    members = torch.cat(guesses)
    mixture = SharedMixture(sample.grid, len(members), k, sample.device)
    begin_learned(mixture, sample, filled, members)
    improve(mixture, sample, settings, _PILOT_ITERATIONS)
    assert mixture.report is not None
    mixture.choose_kernels(sample, int(np.nanargmax(mixture.report.objectives)))
    mixture.shrink_for(len(sample))
    _keep_winner(mixture, sample, settings)
    return mixture


def start_independent(
    sample: Genes, k: int, restarts: int, settings: Settings, random: np.random.Generator
) -> IndependentMixture:
    mixture = IndependentMixture(sample.grid, restarts if k > 1 else 1, k, sample.device)
    begin_independent(mixture, sample, random)
    _keep_winner(mixture, sample, settings)
    return mixture


def fit_smoother(
    genes: Genes, restarts: int, settings: Settings, random: np.random.Generator
) -> Smoother:
    """Stopping early keeps the starts different, and their average is the better for it."""
    sample = genes.sample(SAMPLE_ON_KNOTS if genes.grid.knots else _SMOOTHER_SAMPLE, random)
    classes = int(
        np.clip(len(sample) // max(30, len(sample.grid)), 1, 6 if len(sample) < SAMPLE else 9)
    )
    starts = min(restarts, 2 if sample.grid.knots else _SMOOTHER_CLASSES_IN_ALL // max(classes, 6))
    filled = fill_roughly(sample)
    smoother = Smoother(sample.grid, starts, classes, sample.device)
    begin_learned(smoother, sample, filled, guess_members(sample, filled, classes, starts, random))
    improve(smoother, sample, settings, 3)
    smoother.pool(sample)
    improve(smoother, sample, settings, 8)
    smoother.choose_kernels()
    return smoother.requires_grad_(False)
