"""Choosing the number of clusters, by a penalised likelihood."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gp_cluster.genes import Genes
from gp_cluster.grid import Grid
from gp_cluster.mixtures.independent import IndependentMixture
from gp_cluster.stages import SAMPLE, improve, merge_down, start_independent
from gp_cluster.starts import fill_roughly, shapes_and_scales
from latentfit.progress import Progress, bar
from latentfit.settings import Settings

_FEWEST_TRIED, _PATIENCE = 5, 2
_PENALTY, _TRUSTED_GENES = 2.0, 1200


class Candidate(NamedTuple):
    """One number of clusters. The lowest `criterion` wins."""

    k: int
    log_likelihood: float
    criterion: float


def _candidate(k: int, log_likelihood: float, per_class: float, genes: int) -> Candidate:
    """A parameter costs about what BIC asks up to a thousand genes, and more beyond.

    No real cluster is exactly Gaussian, and what splitting one gains grows with the genes.
    """
    cost = _PENALTY * (1 + genes / _TRUSTED_GENES)
    return Candidate(k, log_likelihood, k * per_class * cost - log_likelihood)


def _curve_parameters(grid: Grid) -> float:
    """Times beyond two dozen add little freedom to a smooth curve, and count half."""
    values = len(grid.replicate_groups)
    return (values + min(values, 24)) / 2


def best(candidates: list[Candidate]) -> Candidate:
    return min(candidates, key=lambda candidate: candidate.criterion)


def has_opposite_groups(genes: Genes) -> bool:
    """Whether genes that are not standardised avoid zero along their main direction.

    By their directions alone, genes that go up and genes that go down look like one smooth cloud.
    But a cloud is densest at zero.
    """
    sample = genes.take(slice(None, None, len(genes) // SAMPLE + 1))
    shapes, scales = shapes_and_scales(sample, fill_roughly(sample))
    main = torch.linalg.eigh(shapes.mT @ shapes).eigenvectors[:, -1]
    distances = (scales * (shapes @ main)).abs()
    within = int((distances < distances.median()).sum())
    nearest = int((distances < distances.median() / 2).sum())
    return within - 2 * nearest > 3 * within**0.5


def compare_shared(
    sample: Genes, fewest: int, max_k: int, settings: Settings, random: np.random.Generator
) -> tuple[list[Candidate], Tensor]:
    """Each k from `fewest` up, and the memberships [N, K] of the best."""
    most = max(1, min(max_k, len(sample) // 3))
    per_class = _curve_parameters(sample.grid)
    candidates: list[Candidate] = []
    with Progress("choice of k", most, unit="k", show=settings.progress) as progress:
        for mixture in merge_down(sample, fill_roughly(sample), most, settings, random):
            assert mixture.report is not None
            k, log_likelihood = mixture.logits.shape[1], mixture.report.log_likelihood
            candidates.insert(0, _candidate(k, log_likelihood, per_class, len(sample)))
            if best(candidates).k == k:
                members = mixture.memberships(sample)
            if k == fewest:
                break
            progress.advance()
    return candidates, members


def compare_independent(
    sample: Genes, max_k: int, restarts: int, settings: Settings, random: np.random.Generator
) -> tuple[list[Candidate], IndependentMixture]:
    """Each k from 1 until more classes stop helping, and the best mixture."""
    candidates: list[Candidate] = []
    counts = range(1, min(max_k, len(sample)) + 1)
    for k in bar(counts, "choice of k", unit="k", show=settings.progress):
        mixture = start_independent(sample, k, min(restarts, 3), settings, random)
        candidates.append(_candidate(k, improve(mixture, sample, settings, 20), 4, len(sample)))
        if best(candidates).k == k:
            winner = mixture
        if k >= max(_FEWEST_TRIED, best(candidates).k + _PATIENCE):
            break
    return candidates, winner
