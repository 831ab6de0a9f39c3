"""What a fitted clustering says of genes, and what survives saving it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy import special

from gp_cluster import Clustering, Expression, fit, simulate
from latentfit import InputError, LatentfitWarning, modelfile
from tests.gp_cluster.cases import TIMES, agreement, class_densities, own_times, three_clusters

FINE = np.linspace(0, 24, 25)


@pytest.fixture(scope="module")
def experiment(device):
    """Every other time is held back."""
    table, labels, curves = simulate(400, 4, FINE, missing=0.1)
    shown = Expression(table.values[:, ::2], FINE[::2])
    return fit(shown, k=4, restarts=2, device=device), shown, table, labels, curves


def covered(band, values):
    return ((band.lower < values) & (values < band.upper))[np.isfinite(values)].mean()


def test_gene_curves_between_the_samples(experiment):
    clustering, shown, table, _, curves = experiment
    band = clustering.gene_curves(shown, at=FINE[1::2])
    assert np.sqrt(np.mean((band.mean - curves[:, 1::2]) ** 2)) < 0.2
    assert 0.92 < covered(band, curves[:, 1::2]) < 0.995
    noisy = clustering.gene_curves(shown, at=FINE[1::2], noise=True)
    assert 0.92 < covered(noisy, table.values[:, 1::2]) < 0.98


def test_filling_keeps_what_was_measured(experiment):
    clustering, shown, _, _, curves = experiment
    band, gaps = clustering.impute(shown), np.isnan(shown.values)
    for part in band:
        np.testing.assert_array_equal(part[~gaps], shown.values[~gaps])
    assert np.sqrt(np.mean((band.mean - curves[:, ::2])[gaps] ** 2)) < 0.3


def test_cluster_curves_are_in_the_units_of_the_input(experiment):
    clustering, shown, _, _, curves = experiment
    labels = clustering.assign(shown).labels
    expected = [curves[labels == label].mean(0) for label in range(4)]
    np.testing.assert_allclose(clustering.curves(FINE).mean, expected, atol=0.15)


def test_genes_that_fit_no_cluster_are_flagged(experiment):
    clustering, shown, *_ = experiment
    assert clustering.assign(shown).outliers.mean() < 0.02
    strangers = np.random.default_rng(0).normal(size=(50, 13))
    assert clustering.assign(strangers, shown.times).outliers.mean() > 0.9


def test_new_genes_may_lack_samples_and_have_them_in_another_order(experiment):
    clustering, shown, _, labels, _ = experiment
    fewer = Expression(shown.values[:, :1:-1], shown.times[:1:-1])
    assert agreement(clustering, fewer, labels) > 0.95


def test_new_genes_in_another_unit_of_time(device):
    table = replace(three_clusters().table, unit="h")
    clustering = fit(table, k=3, restarts=1, device=device)
    in_minutes = replace(table, times=60 * TIMES, unit="min")
    np.testing.assert_allclose(clustering.impute(in_minutes), clustering.impute(table))
    with pytest.raises(InputError, match=r"no place for the sample '3' at time 180"):
        clustering.assign(replace(in_minutes, unit=""))


def test_counts_given_to_a_model_of_logarithms(experiment):
    clustering, shown, *_ = experiment
    with pytest.warns(LatentfitWarning, match="raw counts"):
        clustering.assign(2 ** (shown.values + 8), shown.times)


def test_replicates_narrow_the_bands_by_how_well_they_agree(device):
    curves = three_clusters(150).curves.repeat(3, axis=1)

    def width(noise, columns):
        values = curves + np.random.default_rng(0).normal(0, noise, curves.shape)
        table = Expression(values[:, columns], TIMES.repeat(3)[columns])
        band = fit(table, k=3, restarts=1, device=device).gene_curves(table, at=TIMES)
        assert covered(band, curves[:, ::3]) > 0.9
        return np.mean(band.upper - band.lower)

    assert width(0.1, slice(None)) < width(0.4, slice(None)) < width(0.4, slice(None, None, 3))


@pytest.mark.parametrize("model", ["shared", "independent"])
def test_log_prob_is_a_mixture_of_dense_gaussians(model, device):
    table = three_clusters(30, missing=0.2).table
    clustering = fit(table, k=2, model=model, restarts=1, device=device)
    weights = clustering.mixture.logits[0].log_softmax(0).numpy(force=True)
    expected = special.logsumexp(weights + class_densities(clustering, table.values), axis=1)
    found = clustering.log_prob(table)
    np.testing.assert_allclose(found.numpy(force=True), expected, rtol=1e-9)
    assert torch.autograd.grad(found.sum(), clustering.mixture.logits)[0].isfinite().all()


@pytest.mark.parametrize("model", ["shared", "independent"])
@pytest.mark.parametrize("on_knots", [False, True])
def test_a_saved_model_gives_the_same_results(model, on_knots, device, tmp_path):
    table = own_times(30)[0] if on_knots else three_clusters().table
    clustering = fit(table, model=model, restarts=1, max_k=3, max_iter=5, device=device)
    clustering.save(tmp_path / "model")
    loaded = Clustering.load(tmp_path / "model", device=device)
    for result in (
        lambda c: c.assign(table).probabilities,
        lambda c: c.curves([1, 2.5]),
        lambda c: c.gene_curves(table, at=[1, 2.5]),
    ):
        np.testing.assert_allclose(result(loaded), result(clustering), atol=1e-12)
    assert (loaded.kernels, loaded.comparison) == (clustering.kernels, clustering.comparison)
    assert loaded.report == clustering.report


def test_the_first_format_still_opens():
    clustering = Clustering.load(Path(__file__).with_name("format1.safetensors"))
    rising, falling = [0, 1, np.nan, 3], [3, 2, 1, 0]
    assert clustering.assign([rising, falling], range(4)).labels.tolist() == [0, 1]
    assert clustering.impute([rising], range(4)).mean[0, 2] == pytest.approx(2, abs=0.2)


@pytest.mark.parametrize(
    "damage",
    [
        lambda config, _: config["grid"].update(points=[[n, 0, 0] for n in range(600)]),
        lambda config, _: config.pop("transform"),
        lambda _, tensors: tensors.update({"mixture.logits": torch.zeros(1, 10**5)}),
        lambda _, tensors: tensors.update({"mixture.means": torch.zeros(1)}),
    ],
)
def test_a_model_file_that_contradicts_itself(damage, tmp_path):
    with modelfile.load(Path(__file__).with_name("format1.safetensors"), "clustering") as saved:
        damage(*saved)
        modelfile.save(tmp_path / "model", "clustering", *saved)
    with pytest.raises(InputError, match=r"damaged|too many"):
        Clustering.load(tmp_path / "model")
