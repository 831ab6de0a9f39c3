"""The stages in which each mixture is fitted, all through the shared loop.

Starts are prepared and raced by EM on a sample of the genes, so their cost is bounded. The
winner is then fitted to all genes by the method asked for.
"""

from dataclasses import replace

import numpy as np
from torch import Tensor

from gp_cluster.genes import Genes
from gp_cluster.mixtures.base import Mixture
from gp_cluster.mixtures.independent import IndependentMixture
from gp_cluster.mixtures.shared import SharedMixture
from gp_cluster.mixtures.smoother import Smoother
from gp_cluster.starts import begin_independent, begin_learned, fill_roughly, guess_members
from latentfit.loop import run
from latentfit.restarts import race
from latentfit.settings import Settings

SAMPLE, SAMPLE_ON_KNOTS = 4000, 1000
TOLERANCE_A_GENE = 1e-4

_PILOT_ITERATIONS, _RACE_ITERATIONS = 10, 40
_SMOOTHER_CLASSES, _SMOOTHER_STARTS = 6, 6


def sample_of(genes: Genes, random: np.random.Generator, k: int = 1) -> Genes:
    return genes.sample(max(SAMPLE_ON_KNOTS if genes.grid.knots else SAMPLE, 50 * k), random)


def _preparatory(settings: Settings, genes: Genes, iterations: int) -> Settings:
    tol = TOLERANCE_A_GENE * len(genes)
    return replace(settings, method="em", batch_size=None, max_iter=iterations, tol=tol)


def improve(mixture: Mixture, genes: Genes, settings: Settings, iterations: int) -> float:
    """A few EM iterations. Returns the best start's last log-likelihood."""
    batches, brief = genes.batches(mixture.load), _preparatory(settings, genes, iterations)
    return run(mixture, batches, brief, description="starts").log_likelihood


def _keep_winner(mixture: Mixture, genes: Genes, settings: Settings) -> None:
    if len(mixture.logits) > 1:
        race(
            [mixture], genes.batches(mixture.load), _preparatory(settings, genes, _RACE_ITERATIONS)
        )


def start_shared(
    sample: Genes,
    k: int,
    restarts: int,
    settings: Settings,
    random: np.random.Generator,
    members: Tensor | None = None,
) -> SharedMixture:
    """The best start for standardised genes: of k-means clusterings, or from `members`."""
    filled = fill_roughly(sample)
    if members is None:
        members = guess_members(filled, k, restarts if k > 1 else 1, random)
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
    sample: Genes, restarts: int, settings: Settings, random: np.random.Generator
) -> Smoother:
    """Stopping early keeps the starts different, and their average is the better for it."""
    classes = int(np.clip(len(sample) // 30, 1, _SMOOTHER_CLASSES))
    starts = min(restarts, 2 if sample.grid.knots else _SMOOTHER_STARTS)
    filled = fill_roughly(sample)
    smoother = Smoother(sample.grid, starts, classes, sample.device)
    begin_learned(smoother, sample, filled, guess_members(filled, classes, starts, random))
    improve(smoother, sample, settings, 3)
    smoother.pool(sample)
    improve(smoother, sample, settings, 8)
    smoother.choose_kernels()
    return smoother.requires_grad_(False)
