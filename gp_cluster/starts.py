"""Starting points for the mixtures, from a first guess at the genes' classes."""

import math

import numpy as np
import torch
from torch import Tensor

from gp_cluster.genes import Batch, Genes
from gp_cluster.grid import even_axis
from gp_cluster.kernels import matern
from gp_cluster.mixtures.independent import IndependentMixture
from gp_cluster.mixtures.learned import LearnedMixture
from gp_cluster.ops.linalg import identity, inverse_root, invert
from latentfit.kmeans import kmeans

_NOISE_SHARE = 0.4


def _guessed_covariance(genes: Genes) -> Tensor:
    """Unit variance, part smooth and part noise. On knots the noise is apart."""
    grid, device = genes.grid, genes.device
    positions = torch.as_tensor(even_axis(grid.distinct).position(grid.times), device=device)
    together = torch.as_tensor(grid.conditions[:, None] == grid.conditions, device=device)
    smooth = matern((positions[:, None] - positions) / 0.2) * together
    noise = 0.01 if grid.knots else _NOISE_SHARE
    return (1 - _NOISE_SHARE) * smooth + noise * identity(len(grid), smooth)


def fill_roughly(genes: Genes) -> Tensor:
    """Each gene at every point of the grid, [N, P], by a guessed process around its own level."""
    precision = invert(_guessed_covariance(genes) + 1e4)[0][None]
    zero, noise = torch.zeros_like(precision[:, 0]), precision.new_full([1], 1 / _NOISE_SHARE)
    rows = identity(len(genes.grid), precision)[None]
    return genes.map(lambda batch: [batch.project(zero, precision, noise, rows)[0][0]], (1, 1))[0]


def shapes_and_scales(genes: Genes, filled: Tensor) -> tuple[Tensor, Tensor]:
    """Rows with replicates averaged, less their level and scale, [N, E]; and the scales [N]."""
    groups = torch.as_tensor(genes.grid.replicate_groups, device=genes.device).double()
    curves = filled @ groups.mT / groups.sum(1)
    scales = curves.std(1, keepdim=True).clamp(min=1e-9)
    return (curves - curves.mean(1, keepdim=True)) / scales, scales[:, 0]


def _tightest(
    points: Tensor, k: int, starts: int, random: np.random.Generator, tries: int = 1
) -> Tensor:
    """Memberships [R, K, N] of points [N, D]: the R best of R · `tries` runs of k-means."""
    equal, trials = np.ones((starts * tries, len(points))), 2 + int(math.log(k))
    found = kmeans(points.numpy(force=True), k, equal, random, rounds=9, trials=trials)
    labels = found.labels[np.argsort(found.errors, kind="stable")[:starts]]
    return torch.as_tensor(labels[:, None] == np.arange(k)[:, None], device=points.device).double()


def _class_means(members: Tensor, points: Tensor) -> Tensor:
    """[R, K, D]; zero for an empty class."""
    return members @ points / members.sum(-1, keepdim=True).clamp(min=1e-9)


def guess_members(
    genes: Genes, filled: Tensor, k: int, starts: int, random: np.random.Generator
) -> Tensor:
    """Memberships [R, K, N] by k-means on the genes' shapes.

    A third of the starts first damp the directions of most variance, which may be the
    deviations' and not the clusters'.
    """
    shapes, damped = shapes_and_scales(genes, filled)[0], starts // 3
    guesses = [_tightest(shapes, k, starts - damped, random, tries=2)]
    if damped:
        root = inverse_root(shapes.mT @ shapes / len(shapes) + identity(shapes.shape[1], shapes))
        guesses.append(_tightest(shapes @ root, k, damped, random))
    return torch.cat(guesses)


def begin_learned(mixture: LearnedMixture, genes: Genes, filled: Tensor, members: Tensor) -> None:
    """Start from memberships [R, K, N], with a guessed covariance of the residuals' size."""
    means = _class_means(members, filled)
    residuals = filled - members[0].mT @ means[0]
    variance = residuals.var(1).median() + 1e-3
    covariance = variance * _guessed_covariance(genes) + residuals.mean(1).square().median()
    mixture.begin(means, covariance, _NOISE_SHARE * variance)


def begin_independent(
    mixture: IndependentMixture, genes: Genes, random: np.random.Generator
) -> None:
    """Estimate each gene's own hyperparameters on a lattice, and cluster the estimates."""
    lengthscales = np.geomspace(0.7 / len(genes.grid.distinct), 1, 6)
    lattice = [(1.0, rho, ratio) for rho in lengthscales for ratio in np.geomspace(1e-3, 3, 6)]
    logs = torch.tensor(lattice, dtype=torch.float64, device=genes.device).log()
    probe = IndependentMixture(genes.grid, 1, len(logs), genes.device)
    probe.assume(logs)

    def estimate(batch: Batch) -> list[Tensor]:
        found = probe.products(batch, probe.components())
        log_scales = (found.own[0] / batch.observed).clamp(min=1e-12).log()
        belief = (-0.5 * (batch.observed * log_scales + found.log_det[0])).softmax(0)
        log_scale = (belief * log_scales).sum(0)
        shift = torch.stack([log_scale, torch.zeros_like(log_scale), log_scale], dim=1)
        return [belief.mT @ logs + shift]

    (estimates,) = genes.map(estimate, probe.load)
    starts, classes = mixture.logits.shape
    spread = estimates.std(0, correction=0).clamp(min=0.5)
    mixture.assume(_class_means(_tightest(estimates / spread, classes, starts, random), estimates))
