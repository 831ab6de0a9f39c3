"""How well the defaults cluster, choose k and fill gaps, beside scikit-learn."""

import warnings
from collections.abc import Iterator, Sequence

import harness
import numpy as np
from clustering_tables import (
    SIMULATIONS,
    Labelled,
    labelled,
    standardised,
    table,
    with_labels_of_cho,
)

import gp_cluster
from gp_cluster import Noise, SquaredExponential, adjusted_rand_index, simulate

Rows = Iterator[list[object]]
SEEDS = range(5)
SPELLMAN = ["spellman_alpha", "spellman_cdc15", "spellman_cdc28"]


def agreement(name: str, cases: Sequence[Labelled]) -> list[object]:
    """Mean adjusted Rand indices over the cases, each with a seed of its own."""
    from sklearn.cluster import KMeans
    from sklearn.metrics import adjusted_rand_score
    from sklearn.mixture import GaussianMixture

    scores, chosen = [], []
    for seed, (data, truth) in enumerate(cases):
        known, rows = truth >= 0, standardised(data.values)
        k = len(set(truth[known]))
        given, automatic = (gp_cluster.fit(data, k=count, seed=seed) for count in (k, "auto"))
        peers = [KMeans(k, n_init=10, random_state=seed)] + [
            GaussianMixture(k, covariance_type=kind, n_init=10, random_state=seed)
            for kind in ("full", "tied")
        ]
        found = [given.assign(data).labels, *(peer.fit_predict(rows) for peer in peers)]
        found.append(automatic.assign(data).labels)
        scores.append([adjusted_rand_score(truth[known], labels[known]) for labels in found])
        chosen.append(automatic.k)
    return [name, k, *(f"{score:.3f}" for score in np.mean(scores, 0)), " ".join(map(str, chosen))]


def real_tables(quick: bool) -> Rows:
    for name in ("cho", "iyer"):
        yield agreement(name, [labelled(name)] * (1 if quick else len(SEEDS)))
    for name in [] if quick else SPELLMAN:
        yield agreement(f"Cho's phases in {name}", [with_labels_of_cho(name)] * 2)


def choice_of_k() -> Rows:
    right, scores = 0, []
    for seed, k in enumerate(np.linspace(2, 12, 20).round().astype(int)):
        times = np.linspace(0, 24, (10, 13, 18, 24)[seed % 4])
        data, truth, _ = simulate(50 * k, k, times, missing=0.05 * (seed % 3), seed=seed)
        fit = gp_cluster.fit(data, seed=seed)
        right += fit.k == k
        scores.append(adjusted_rand_index(truth, fit.assign(data).labels))
    yield ["2 to 12 clusters", f"{right} of 20", np.mean(scores)]
    times = np.linspace(0, 24, 12)
    for name, kernel in [("white", Noise()), ("smooth", SquaredExponential(1, 5) + Noise(0.1))]:
        noises = [kernel.sample(times, 1000, seed=seed) for seed in SEEDS]
        yield [
            f"{name} noise",
            f"{sum(gp_cluster.fit(n, times).k == 1 for n in noises)} of 5",
            None,
        ]


def hidden_cells(names: list[str], seeds: range) -> Rows:
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    for name in names:
        data, outcomes = table(name), []
        truth, times = (data.values - data.values[:, :1])[:, 1:], data.times[1:]
        truth = truth[np.isfinite(truth).any(1)]
        for seed in seeds:
            hidden = (np.random.default_rng(seed).random(truth.shape) < 0.1) & np.isfinite(truth)
            shown = np.where(hidden, np.nan, truth)
            hidden &= np.isfinite(shown).any(1, keepdims=True)
            band = gp_cluster.fit(shown, times, k=5, seed=seed).impute(shown, times)
            peer = IterativeImputer(random_state=seed).fit_transform(shown)
            errors = [np.sqrt(np.mean((fill - truth)[hidden] ** 2)) for fill in (band.mean, peer)]
            outcomes.append([*errors, ((band.lower < truth) & (truth < band.upper))[hidden].mean()])
        ours, theirs, covered = np.mean(outcomes, axis=0)
        yield [name, ours, theirs, f"{1 - ours / theirs:.1%}", f"{covered:.1%}"]


def main() -> None:
    quick = harness.arguments(__doc__).parse_args().quick
    warnings.simplefilter("ignore")
    if not harness.installed("sklearn"):
        return
    header = ["table", "k", "latentfit", "k-means", "GMM, full", "GMM, tied", "-k auto", "k chosen"]
    harness.print_table("Adjusted Rand index on real tables", header, real_tables(quick))
    if not quick:
        rows = (agreement(name, [make(0), make(1)]) for name, make in SIMULATIONS.items())
        harness.print_table("Adjusted Rand index on overlapping simulated clusters", header, rows)
        header = ["simulation", "true k found", "adjusted Rand index"]
        harness.print_table("Choice of k where clusters are distinct", header, choice_of_k())
    header = ["table", "latentfit", "IterativeImputer", "less error", "inside the 95% band"]
    errors = hidden_cells(["cho", "iyer", *([] if quick else SPELLMAN)], SEEDS[: 1 if quick else 5])
    harness.print_table("RMSE on hidden cells", header, errors)


if __name__ == "__main__":
    main()
