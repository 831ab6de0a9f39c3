"""What `fit` recovers from simulated tables, and what it refuses."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from gp_cluster import (
    Expression,
    Noise,
    Periodic,
    SquaredExponential,
    adjusted_rand_index,
    cluster_stability,
    fit,
    simulate,
)
from gp_cluster.simulation import simulate_independent
from latentfit import InputError
from tests.gp_cluster.cases import TIMES, agreement, own_times, three_clusters

CLASSES = [
    (SquaredExponential(1, 8), 0.1),
    (SquaredExponential(1, 2), 0.1),
    (SquaredExponential(4, 8), 1.0),
]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"k": 3, "hard": True},
        {"k": 3, "backend": "torch"},
        {"k": 3, "method": "gradient", "max_iter": 10},
        {"k": 3, "method": "gradient", "batch_size": 30, "max_iter": 3},
    ],
    ids=str,
)
def test_shared_curves_are_recovered(options, device):
    table, labels, _ = three_clusters()
    clustering = fit(table, restarts=2, max_k=6, device=device, **options)
    assert agreement(clustering, table, labels) == 1
    assert clustering.description.sizes == sorted(np.bincount(labels), reverse=True)


@pytest.mark.parametrize("options", [{}, {"k": 3, "hard": True}], ids=str)
def test_independent_classes_are_recovered(options, device):
    table, labels, _ = simulate_independent(240, CLASSES, np.arange(24.0), missing=0.1)
    clustering = fit(table, model="independent", restarts=2, device=device, **options)
    assert agreement(clustering, table, labels) > 0.97
    found = clustering.mixture.hyperparameters[0].exp().numpy(force=True)
    scale = clustering.description.scale
    found = sorted((scale**2 * f, 23 * rho, scale * noise**0.5) for f, rho, noise in found)
    np.testing.assert_allclose(found[2], [4, 8, 1], rtol=0.25)
    np.testing.assert_allclose(sorted(rho for _, rho, _ in found), [2, 8, 8], rtol=0.15)


@pytest.mark.parametrize(("k", "times", "noise"), [(2, 6, 0.3), (9, 14, 0.3), (4, 60, 1.2)])
def test_the_true_k_is_chosen(k, times, noise, device):
    table = simulate(60 * k, k, np.arange(float(times)), noise=noise, seed=k).table
    assert fit(table, restarts=1, max_k=12, device=device).k == k


@pytest.mark.parametrize("kernel", [Noise(), SquaredExponential(1, 5) + Noise(0.1)])
def test_pure_noise_is_one_cluster(kernel, device):
    assert fit(kernel.sample(TIMES, 400).to(device), TIMES, restarts=1, max_k=6).k == 1


def test_rising_and_falling_genes_of_any_noise_are_not_one_cluster(device):
    random, signs = np.random.default_rng(0), np.resize([1, -1], (200, 1))
    values = signs * TIMES / 8 + random.lognormal(0, 0.8, (200, 1)) * random.normal(size=(200, 9))
    assert fit(values, TIMES, restarts=1, max_k=4, device=device).k == 2


def test_the_evidence_chooses_the_axis_and_the_kernel(device):
    def kernel_of(kernel, axis, times):
        curves = kernel.sample(axis, 6).numpy().repeat(20, 0)
        values = curves + np.random.default_rng(0).normal(0, 0.1, curves.shape)
        return fit(values, times, k=6, restarts=1, device=device).kernels["curves"]

    even = np.arange(24.0)
    assert "log time" in kernel_of(SquaredExponential(1, 2), even[:9], 2 ** even[:9] - 1)
    assert "linear time" in kernel_of(SquaredExponential(1, 3), even, even)
    assert "periodic" in kernel_of(Periodic(1, 0.7, 8), even, even)


def test_a_seed_fixes_the_result():
    table = three_clusters(noise=1).table
    first, second = (fit(table, k=5, restarts=2, seed=3).state_dict() for _ in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@pytest.mark.parametrize(("shift", "factor"), [(-1e9, 1), (0, 1e-8)])
def test_units_and_the_order_of_columns_do_not_matter(shift, factor, device):
    table = three_clusters(noise=0.8).table
    changed = Expression(shift + factor * table.values[:, ::-1], 1e9 + 3600 * TIMES[::-1])
    first, second = (
        fit(each, k=3, restarts=2, device=device).assign(each).probabilities
        for each in (table, changed)
    )
    np.testing.assert_allclose(first, second, atol=1e-4)


def test_conditions_are_clustered_jointly(device):
    labels, wave = np.arange(80) % 2, np.sin(TIMES / 4)
    curves = np.array([[*wave, *wave], [*wave, *-wave]])
    values = curves[labels] + np.random.default_rng(0).normal(0, 0.2, (80, 18))
    table = Expression(values, np.tile(TIMES, 2), conditions=["wt"] * 9 + ["mut"] * 9)
    clustering = fit(table, restarts=1, max_k=4, device=device)
    assert agreement(clustering, table, labels) == 1
    second = clustering.assign(table).labels[1]
    for name, sign in (("wt", 1), ("mut", -1)):
        curve = clustering.curves(TIMES, condition=name).mean[second]
        np.testing.assert_allclose(curve, sign * wave, atol=0.12)
    with pytest.raises(InputError, match="name the condition: the model has wt, mut"):
        clustering.curves(TIMES)


def test_a_fault_in_one_replicate_makes_no_cluster(device):
    _, labels, curves = three_clusters(300)
    random = np.random.default_rng(0)
    values = curves.repeat(3, axis=1) + random.normal(0, 0.3, (300, 27))
    values[:, 7] += random.choice([-1.5, 1.5], 300)
    table = Expression(values, TIMES.repeat(3))
    assert agreement(fit(table, restarts=2, max_k=8, device=device), table, labels) == 1


def test_genes_with_their_own_times(device):
    table, labels, waves = own_times()
    clustering, at = fit(table, restarts=2, max_k=4, device=device), np.linspace(1, 9, 7)
    assert clustering.grid.knots
    assert agreement(clustering, table, labels) == 1
    band = clustering.gene_curves(table, at=at)
    assert np.sqrt(np.mean((band.mean - waves(at)) ** 2)) < 0.07
    assert ((band.lower < waves(at)) & (waves(at) < band.upper)).mean() > 0.9


@pytest.mark.parametrize("model", ["shared", "independent"])
def test_genes_without_a_shape_are_listed_and_harm_nothing(model, device):
    table, nan = three_clusters().table, np.nan
    odd = [[nan] * 9, [2.5] * 9, [1.0] + [nan] * 8]
    wider = Expression(np.vstack([odd, table.values]), TIMES)
    with_odd, without = (
        fit(each, k=3, model=model, restarts=1, device=device).assign(each)
        for each in (wider, table)
    )
    assert list(with_odd.reasons[:4]) == ["no values", "constant", "only one value", ""]
    assert with_odd.labels[:3].tolist() == [-1] * 3
    np.testing.assert_allclose(with_odd.probabilities[3:], without.probabilities, atol=1e-9)


@pytest.mark.parametrize("model", ["shared", "independent"])
@pytest.mark.parametrize(
    ("values", "times", "k"),
    [
        ([[0.5, 2, -1]], [0, 1, 2], "auto"),
        (np.tile([0.5, 2, -1, 3], (9, 1)), [0, 1, 2, 3], 4),
        (np.outer([-1, 1, 2, -3, 5], TIMES), TIMES, 5),
        (three_clusters(20).table.values, [0, 1e-9, 2e-9, 1, 2, 3, 4, 5, 1e6], 2),
        (np.c_[three_clusters(20).table.values, np.full(20, np.nan)], np.arange(10), 2),
        (three_clusters(20, missing=0).table.values[:, :4], [0, 0, 1, 1], 2),
    ],
    ids=["one gene", "copies", "no noise", "nearly singular", "empty column", "two times"],
)
def test_degenerate_tables_give_a_valid_fit(values, times, k, model, device):
    clustering = fit(values, times, k=k, model=model, restarts=2, device=device)
    np.testing.assert_allclose(clustering.assign(values, times).probabilities.sum(1), 1)
    assert np.isfinite(clustering.impute(values, times)).all()
    assert np.isfinite(clustering.curves([0.5])).all()


def test_raw_counts_are_transformed_and_come_back_as_counts(device):
    _, labels, curves = three_clusters(1200)
    depths = np.random.default_rng(0).lognormal(0, 0.5, 9)
    means = 2 ** (7 + curves) * depths
    counts = np.random.default_rng(1).poisson(means).astype(float)
    counts[:100, 4] = np.nan
    table = Expression(counts, TIMES)
    clustering = fit(table, k=3, restarts=1, device=device)
    assert "log2(value + 1)" in " ".join(clustering.description.steps)
    assert agreement(clustering, table, labels) > 0.98
    assert np.median(abs(clustering.impute(table).mean / means - 1)[:100, 4]) < 0.1


def test_logarithms_that_are_all_positive_are_left_alone():
    table = three_clusters().table
    assert not fit(replace(table, values=table.values + 9), k=1).transform.logarithmic


def test_true_clusters_are_stable_and_arbitrary_ones_are_not(device):
    def stability(values):
        clustering = fit(values, TIMES, k=3, restarts=1, device=device)
        return cluster_stability(clustering, values, TIMES, resamples=2)

    assert stability(three_clusters().table.values).min() > 0.95
    assert stability(Noise().sample(TIMES, 90)).mean() < 0.7


def test_a_fit_that_runs_out_of_iterations_is_not_called_converged():
    assert not fit(three_clusters().table, k=3, restarts=1, max_iter=2).report.converged


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 91}, "more clusters than genes: k is 91, and 90"),
        ({"k": 0}, "k must be a whole number"),
        ({"k": 2.5}, "k must be a whole number"),
        ({"k": 10**9}, "too many clusters"),
        ({"restarts": 10**9}, "too many restarts"),
        ({"model": "other"}, "model must be one of"),
        ({"transform": "log"}, "cannot take the logarithm"),
        ({"times": np.zeros(9)}, "all samples have the same time"),
        ({"data": np.ones((5, 9)), "times": TIMES}, "no gene can be clustered"),
        ({"data": np.ones((5, 9))}, "needs times="),
        ({"data": "table.tsv"}, "read_expression"),
    ],
)
def test_bad_arguments(options, message):
    with pytest.raises(InputError, match=message):
        fit(**{"data": three_clusters().table} | options)


def test_adjusted_rand_index_equals_scikit_learn():
    from sklearn.metrics import adjusted_rand_score

    first, second = np.random.default_rng(0).integers(4, size=(2, 50))
    second[:30] = first[:30]
    assert adjusted_rand_index(first, second) == pytest.approx(adjusted_rand_score(first, second))
