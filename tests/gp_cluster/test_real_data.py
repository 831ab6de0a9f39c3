import json

import numpy as np
import pytest
from scipy import special

from gp_cluster import Clustering, adjusted_rand_index, fit, read_expression
from tests.gp_cluster.cases import class_densities


@pytest.fixture(scope="module")
def folder(data):
    return data / "expression"


@pytest.mark.parametrize(
    ("names", "shape", "times", "conditions"),
    [
        ("cho.tsv", (384, 17), [0, 10, 160], 1),
        ("iyer.tsv", (517, 12), [0, 0.25, 24], 1),
        ("spellman_alpha.tsv", (6178, 18), [0, 7, 119], 1),
        ("spellman_cdc15.tsv", (6178, 24), [10, 30, 290], 1),
        ("spellman_cdc28.tsv", (6178, 17), [0, 10, 160], 1),
        ("fission_replicates.csv", (6011, 36), [0, 15, 180], 2),
        ("forms/cho_pcl.csv", (200, 17), [0, 10, 160], 1),
        ("forms/cyano.cdt", (90, 5), [0, 0.25, 15], 1),
        ("forms/cyano.txt", (90, 5), [0, 0.25, 15], 1),
        ("forms/dpgp_rep1.txt forms/dpgp_rep2.txt", (120, 16), [0, 1, 7], 1),
        ("forms/fission_long.csv", (100, 36), [0, 15, 180], 2),
        ("forms/mfuzz_time_row.txt", (200, 17), [0, 10, 160], 1),
    ],
)
def test_every_table_is_read(folder, names, shape, times, conditions):
    table = read_expression(*(folder / name for name in names.split()))
    assert table.values.shape == shape
    assert np.unique(table.times)[[0, 1, -1]].tolist() == times
    assert len(set(table.conditions)) == conditions


def test_the_long_form_holds_the_wide_table(folder):
    long, wide = (
        read_expression(folder / name)
        for name in ("forms/fission_long.csv", "fission_replicates.csv")
    )
    assert long.headers == wide.headers
    np.testing.assert_array_equal(long.values, wide.values[:100])


@pytest.mark.parametrize(
    ("name", "k", "least"), [("cho", 5, 0.49), ("iyer", 10, 0.5), ("cho", "auto", 0.45)]
)
def test_agreement_with_published_classes(folder, name, k, least):
    table = read_expression(folder / f"{name}.tsv")
    truth = np.loadtxt(folder / f"{name}_labels.tsv", skiprows=1, usecols=1)
    clustering = fit(table, k=k)
    assert (
        adjusted_rand_index(truth[truth >= 0], clustering.assign(table).labels[truth >= 0]) > least
    )
    assert k != "auto" or 4 <= clustering.k <= 8


@pytest.mark.parametrize("model", ["shared", "independent"])
def test_all_of_spellman_alpha(folder, model, cli, tmp_path):
    path, options = folder / "spellman_alpha.tsv", ["--model", model, "-k", 4, "--restarts", 1]
    summary = json.loads(cli("cluster", path, *options, "-o", tmp_path, "--json").out)
    assert (summary["genes"], summary["converged"]) == (6178, True)
    table, clustering = read_expression(path), Clustering.load(tmp_path / "model.safetensors")
    usable = np.flatnonzero(np.isfinite(table.values).sum(1) > 2)
    assert summary["clustered"] == len(usable)
    weights = clustering.mixture.logits[0].log_softmax(0).numpy(force=True)
    expected = special.logsumexp(
        weights + class_densities(clustering, table.values[usable[::40]]), 1
    )
    found = clustering.log_prob(table).numpy(force=True)[usable[::40]]
    np.testing.assert_allclose(found, expected, rtol=1e-9)
