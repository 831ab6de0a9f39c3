"""The mixtures' objectives, and the updates that raise them."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from scipy import special, stats

from gp_cluster import Expression, SquaredExponential
from gp_cluster.genes import Genes
from gp_cluster.grid import Grid
from gp_cluster.mixtures.directions import DirectionMixture
from gp_cluster.mixtures.independent import IndependentMixture
from gp_cluster.mixtures.shared import SharedMixture
from gp_cluster.mixtures.smoother import Smoother
from gp_cluster.preprocessing import standardise
from gp_cluster.simulation import simulate_independent
from gp_cluster.starts import begin_independent, begin_learned, fill_roughly, guess_members
from latentfit.batches import Batches
from latentfit.loop import run
from latentfit.settings import Settings
from tests.gp_cluster.cases import TIMES, own_times, three_clusters

TABLES = {
    "samples": three_clusters(noise=0.8, missing=0.2).table,
    "replicates": Expression(three_clusters(noise=0.8).table.values, [0, 0, 0, 1, 1, 2, 3, 3, 4]),
    "knots": own_times(45)[0],
}


def placed(table, device):
    return standardise(Genes.place(table, Grid.of(table), device))


def started(kind, genes, k=3, starts=1):
    random = np.random.default_rng(0)
    if kind is IndependentMixture:
        begin_independent(mixture := kind(genes.grid, starts, k, genes.device), genes, random)
        return mixture
    mixture = kind(genes.grid, *([k] if kind is DirectionMixture else [starts, k]), genes.device)
    filled = fill_roughly(genes)
    begin_learned(mixture, genes, filled, guess_members(genes, filled, k, starts, random))
    return mixture


def fit(mixture, genes, **options):
    return run(mixture, genes.batches(mixture.load), Settings(**options))


@pytest.mark.parametrize("design", TABLES)
@pytest.mark.parametrize(
    ("kind", "hard"),
    [
        *((kind, hard) for kind in (SharedMixture, IndependentMixture) for hard in (False, True)),
        (Smoother, False),
        (DirectionMixture, False),
    ],
)
def test_no_em_step_lowers_the_objective(kind, hard, design, device):
    genes = placed(TABLES[design], device)
    mixture = started(kind, genes, k=4)
    mixture.hard = hard
    objectives = [step.objective for step in fit(mixture, genes, max_iter=15, tol=0).history]
    assert np.diff(objectives).min() > -1e-9
    assert objectives[-1] > objectives[0] + 1


@pytest.mark.parametrize("kind", [SharedMixture, IndependentMixture])
def test_em_and_gradient_ascent_reach_one_optimum(kind, device):
    classes = [(SquaredExponential(1, 3), 0.3), (SquaredExponential(9, 8), 0.1)]
    table = simulate_independent(60, classes, TIMES[::2], missing=0.1).table
    genes = Genes.place(table, Grid.of(table), device)
    genes = genes.take(np.flatnonzero(np.isfinite(genes.values).sum(1) > 2))
    start = started(kind, genes, k=2)
    fit(start, genes, max_iter=3)
    em, gradient = (fit(deepcopy(start), genes, method=m, tol=1e-7) for m in ("em", "gradient"))
    assert em.converged
    assert gradient.objective == pytest.approx(em.objective, abs=1e-3)
    assert em.objective > start.report.objective + 1e-2


@pytest.mark.parametrize("times", [TIMES, TIMES // 7])
def test_the_shared_objective_is_the_marginal_likelihood(times, device):
    genes = placed(Expression(three_clusters(15, missing=0).table.values, times), device)
    mixture = started(SharedMixture, genes)
    mixture.hard = True
    objective = fit(mixture, genes, max_iter=200, tol=0).objective
    labels = mixture.memberships(genes).argmax(1).numpy(force=True)
    basis, prior, deviations, target, weights = (
        tensor.numpy(force=True)
        for tensor in (
            mixture.basis,
            mixture.curve_basis.mT @ mixture.curve_precision.inverse() @ mixture.curve_basis,
            mixture.covariances()[0, 0],
            mixture.target,
            mixture.logits[0].softmax(0),
        )
    )
    joint = np.kron(labels[:, None] == labels, prior) + np.kron(np.eye(15), deviations)
    marginal = stats.multivariate_normal.logpdf((genes.values @ basis.T).ravel(), cov=joint)
    ratio = np.linalg.solve(deviations, target)
    shrinkage = float(mixture.strength) * (ratio.trace() - np.linalg.slogdet(ratio)[1] - 8) / 2
    of_labels = np.log(weights[labels]).sum() + np.log(weights).sum()
    assert objective == pytest.approx(marginal + of_labels - shrinkage, rel=1e-9)


def test_the_scale_of_a_direction_is_integrated_out(device):
    genes = placed(three_clusters(12, missing=0).table, device)
    mixture = started(DirectionMixture, genes, k=1)
    basis, mean, covariance = (
        tensor.numpy(force=True)
        for tensor in (mixture.basis, mixture.means[0, 0], mixture.covariances()[0, 0])
    )
    density = stats.multivariate_normal(mean, covariance + 0.3**2 * np.outer(mean, mean))
    logs = np.linspace(-4, 3, 2000)
    scaled = np.exp(logs)[:, None, None] * (genes.values @ basis.T)
    exact = special.logsumexp(density.logpdf(scaled) + 8 * logs[:, None], 0, logs[1] - logs[0])
    found = mixture.log_joint(genes.select(slice(None), device), mixture.components())[0]
    np.testing.assert_allclose(found[0, 0].numpy(force=True), exact, atol=0.03)


@pytest.mark.parametrize("kind", [SharedMixture, IndependentMixture])
def test_starts_in_one_batch_and_in_chunks_equal_each_alone(kind, device):
    genes = placed(three_clusters(noise=1).table, device)
    together = started(kind, genes, starts=3)
    alone = deepcopy(together)
    alone.keep([2])
    chunks = Batches(genes, device, chunk_bytes=int(genes.sizes().sum()) // 4)
    assert len(chunks.chunks) > 3
    objectives = run(together, chunks, Settings(max_iter=5, tol=0)).objectives
    assert fit(alone, genes, max_iter=5, tol=0).objective == pytest.approx(objectives[2], rel=1e-10)


@pytest.mark.parametrize("hard", [False, True])
@pytest.mark.parametrize("kind", [SharedMixture, IndependentMixture])
def test_a_cluster_that_empties(kind, hard, device):
    genes = placed(three_clusters().table, device)
    mixture = started(kind, genes)
    mixture.hard, mixture.logits.data[0, 0] = hard, -1e4
    assert np.isfinite(fit(mixture, genes, max_iter=5).objective)
    assert all(parameter.isfinite().all() for parameter in mixture.parameters())
    torch.testing.assert_close(mixture.memberships(genes).sum().item(), len(genes) * 1.0)
