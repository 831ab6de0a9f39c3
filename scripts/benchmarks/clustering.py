"""Gaussian-process clustering: its quality and speed, beside scikit-learn and GPyTorch."""

import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import harness
import numpy as np
import torch

import gp_cluster
from gp_cluster import Expression, Noise, SquaredExponential, adjusted_rand_index, simulate

Rows = Iterator[list[object]]
SEEDS = range(5)
PARTS = ["quality", "speed", "scaling"]


def table(name: str) -> Expression:
    return gp_cluster.read_expression(harness.data_folder() / "expression" / f"{name}.tsv")


def labels_of(name: str) -> np.ndarray:
    path = harness.data_folder() / "expression" / f"{name}_labels.tsv"
    return np.loadtxt(path, skiprows=1, usecols=1, dtype=int)


def standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(1, keepdims=True)) / values.std(1, keepdims=True)


def agreement() -> Rows:
    from sklearn.cluster import KMeans
    from sklearn.metrics import adjusted_rand_score
    from sklearn.mixture import GaussianMixture

    for name, k in [("cho", 5), ("iyer", 10), ("cho", "auto")]:
        data, truth = table(name), labels_of(name)
        fits = [gp_cluster.fit(data, k=k, seed=seed) for seed in SEEDS]
        found = [[fit.assign(data).labels for fit in fits]]
        for peer in (KMeans, GaussianMixture) if k != "auto" else ():
            models = [peer(k, n_init=10, random_state=seed) for seed in SEEDS]
            found.append([model.fit_predict(standardised(data.values)) for model in models])
        known = truth >= 0
        scores = [
            np.mean([adjusted_rand_score(truth[known], f[known]) for f in fs]) for fs in found
        ]
        counts = ", ".join(sorted({str(fit.k) for fit in fits}))
        yield [name, k if k != "auto" else f"auto: {counts}", *scores, *[None] * (3 - len(scores))]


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


def hidden_cells(names: list[str]) -> Rows:
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

    for name in names:
        data, outcomes = table(name), []
        truth, times = (data.values - data.values[:, :1])[:, 1:], data.times[1:]
        truth = truth[np.isfinite(truth).any(1)]
        for seed in SEEDS:
            hidden = (np.random.default_rng(seed).random(truth.shape) < 0.1) & np.isfinite(truth)
            shown = np.where(hidden, np.nan, truth)
            hidden &= np.isfinite(shown).any(1, keepdims=True)
            band = gp_cluster.fit(shown, times, k=5, seed=seed).impute(shown, times)
            peer = IterativeImputer(random_state=seed).fit_transform(shown)
            errors = [np.sqrt(np.mean((fill - truth)[hidden] ** 2)) for fill in (band.mean, peer)]
            outcomes.append([*errors, ((band.lower < truth) & (truth < band.upper))[hidden].mean()])
        ours, theirs, covered = np.mean(outcomes, axis=0)
        yield [name, ours, theirs, f"{1 - ours / theirs:.1%}", f"{covered:.1%}"]


def likelihood(genes: int) -> Rows:
    import gpytorch

    times, batch = torch.linspace(0, 119, 18, dtype=torch.float64), torch.Size([10])
    variances, lengthscales, noises = (
        np.linspace(*ends, 10) for ends in [(1, 2), (8, 40), (0.1, 1)]
    )
    kernel = SquaredExponential(variances, lengthscales) + Noise(noises)
    peer = gpytorch.kernels.ScaleKernel(
        gpytorch.kernels.RBFKernel(batch_shape=batch), batch_shape=batch
    ).double()
    peer_noise = gpytorch.likelihoods.GaussianLikelihood(batch_shape=batch).double()
    peer.outputscale, peer_noise.noise = torch.tensor(variances), torch.tensor(noises)[:, None]
    peer.base_kernel.lengthscale = torch.tensor(lengthscales)[:, None, None]

    def ours(values: torch.Tensor) -> torch.Tensor:
        found = gp_cluster.log_likelihood(kernel, times, values)
        found.sum().backward()
        return found.detach()

    def theirs(groups: list[tuple[torch.Tensor, torch.Tensor]]) -> torch.Tensor:
        """One call for each pattern of gaps. Its dense Cholesky is GPyTorch's fastest path."""
        normal = gpytorch.distributions.MultivariateNormal
        whole = peer_noise(normal(torch.zeros(10, 18, dtype=torch.float64), peer(times[:, None])))
        parts = []
        with gpytorch.settings.fast_computations(False, False, False):
            for seen, rows in groups:
                part = whole
                if not seen.all():
                    part = normal(whole.mean[:, seen], whole.covariance_matrix[:, seen][:, :, seen])
                parts.append(part.log_prob(rows))
        found = torch.cat(parts).mT
        found.sum().backward()
        return found.detach()

    for missing in (0.0, 0.1):
        values = torch.tensor(simulate(genes, 10, times.numpy(), missing=missing).table.values)
        # The peer gets its genes grouped by pattern beforehand.
        patterns, which = values.isfinite().unique(dim=0, return_inverse=True)
        groups = [(seen, values[which == n][:, None, seen]) for n, seen in enumerate(patterns)]
        mine = harness.measure(partial(ours, values))
        other = harness.measure(partial(theirs, groups))
        in_order = mine.result[:, which.argsort(stable=True)]
        torch.testing.assert_close(in_order, other.result, rtol=1e-9, atol=0)
        yield [
            f"{missing:.0%}",
            1e3 * mine.seconds,
            1e3 * other.seconds,
            other.seconds / mine.seconds,
        ]


def fitting(restart_counts: list[int]) -> Rows:
    from sklearn.mixture import GaussianMixture

    data = table("spellman_alpha")
    filled = gp_cluster.fit(data, k=10, restarts=1).impute(data).mean
    filled = standardised(filled[np.isfinite(filled).all(1)])

    def mean_seconds(function: Callable[[int], object], seeds: range) -> float:
        runs = [harness.measure(lambda s=s: function(s), budget=0, warm=False) for s in seeds]
        return float(np.mean([run.seconds for run in runs]))

    for count in restart_counts:
        seeds = SEEDS if count == 1 else range(2)
        ours = mean_seconds(
            lambda s, n=count: gp_cluster.fit(data, k=10, restarts=n, seed=s), seeds
        )
        auto = mean_seconds(lambda s, n=count: gp_cluster.fit(data, restarts=n, seed=s), seeds)
        theirs = mean_seconds(
            lambda s, n=count: GaussianMixture(10, n_init=n, random_state=s).fit(filled), seeds
        )
        yield [count, ours, theirs, theirs / ours, auto, auto / ours]


_IN_PYTHON = """
import sys, time, numpy, gp_cluster
data = gp_cluster.simulate(int(sys.argv[1]), 10, numpy.arange(24.0), missing=0.1).table
gp_cluster.fit(data.values[:100], data.times, k=2)
began = time.perf_counter()
gp_cluster.fit(data, k=10)
print(time.perf_counter() - began)
"""


def scaling(sizes: list[int]) -> Rows:
    for genes in sizes:
        fit = harness.run_process(sys.executable, "-c", _IN_PYTHON, genes)
        data = simulate(genes, 10, np.arange(24.0), missing=0.1).table
        with TemporaryDirectory() as folder:
            path, header = Path(folder, "table.csv"), ",".join(["gene", *data.headers])
            rows, formats = np.c_[np.arange(genes), data.values], ["g%d"] + ["%.3f"] * 24
            np.savetxt(path, rows, formats, ",", header=header, comments="")
            command = harness.run_command("cluster", path, "-o", Path(folder, "out"))
        yield [f"{genes:,}", float(fit.out), fit.peak_megabytes, *command[:2]]


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("--only", choices=PARTS)
    arguments = parser.parse_args()
    quick, parts = arguments.quick, [arguments.only] if arguments.only else PARTS
    warnings.simplefilter("ignore")
    if "quality" in parts and harness.installed("sklearn"):
        header = ["table", "k", "latentfit", "k-means", "GaussianMixture"]
        harness.print_table("Clustering: adjusted Rand index", header, agreement())
        if not quick:
            header = ["simulation", "true k found", "adjusted Rand index"]
            harness.print_table("Clustering: choice of k", header, choice_of_k())
        names = ["cho", "iyer"] + [
            f"spellman_{n}" for n in ("alpha", "cdc15", "cdc28") if not quick
        ]
        header = ["table", "latentfit", "IterativeImputer", "less error", "inside the 95% band"]
        harness.print_table("Clustering: RMSE on hidden cells", header, hidden_cells(names))
    if "speed" in parts and harness.installed("gpytorch"):
        genes = 600 if quick else 6000
        title = f"GP likelihood and gradient, {genes:,} genes × 18 times × 10 kernels (ms)"
        harness.print_table(title, ["missing", "latentfit", "GPyTorch", "ratio"], likelihood(genes))
    if "speed" in parts and harness.installed("sklearn"):
        header = ["restarts", "k = 10", "GaussianMixture", "ratio", "k auto", "auto / one fit"]
        rows = fitting([1] if quick else [1, 10])
        harness.print_table("Clustering all of spellman_alpha.tsv (s)", header, rows)
    if "scaling" in parts:
        header = ["genes", "fit, k = 10 (s)", "peak MB", "command, k auto (s)", "peak MB"]
        rows = scaling([3000] if quick else [3000, 30_000, 300_000])
        harness.print_table("Clustering 24 times with 10% missing", header, rows)


if __name__ == "__main__":
    main()
