"""How fast clustering is, through Python and the command, beside GPyTorch and scikit-learn."""

import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import harness
import numpy as np
import torch
from clustering_tables import standardised, table

import gp_cluster
from gp_cluster import Expression, Noise, SquaredExponential, simulate

Rows = Iterator[list[object]]
TIMES = np.arange(24.0)


def once(function: Callable[[], object]) -> float:
    return harness.measure(function, budget=0, warm=False).seconds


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


def fitting(restarts: int, seeds: range) -> list[object]:
    from sklearn.mixture import GaussianMixture

    data = table("spellman_alpha")
    filled = gp_cluster.fit(data, k=10, restarts=1).impute(data).mean
    filled, fit = standardised(filled[np.isfinite(filled).all(1)]), partial(gp_cluster.fit, data)
    seconds = [
        [
            once(partial(fit, k=10, restarts=restarts, seed=seed)),
            once(partial(GaussianMixture(10, n_init=restarts, random_state=seed).fit, filled)),
            once(partial(fit, restarts=restarts, seed=seed)),
        ]
        for seed in seeds
    ]
    ours, theirs, auto = np.mean(seconds, 0)
    return [restarts, len(seeds), ours, theirs, theirs / ours, auto, auto / ours]


def write_simulation(path: Path, genes: int) -> Expression:
    data = simulate(genes, 10, TIMES, missing=0.1).table
    rows, formats = np.c_[np.arange(genes), data.values], ["g%d"] + ["%.3f"] * len(TIMES)
    np.savetxt(path, rows, formats, ",", header=",".join(["gene", *data.headers]), comments="")
    return data


def features(genes: int, folder: Path) -> dict[str, list[float | None]]:
    """Seconds through Python, and through a whole command."""
    path, out = folder / "table.csv", folder / "out"
    data = write_simulation(path, genes)
    fit, model = partial(gp_cluster.fit, data), gp_cluster.fit(data, k=10)
    model.save(folder / "model")
    load = ["--load", folder / "model"]
    own_times = TIMES[::2] + np.random.default_rng(0).uniform(0, 0.5, (genes, 12))
    cases: dict[str, tuple[Callable[[], object], list[object] | None]] = {
        "read": (partial(gp_cluster.read_expression, path), None),
        "fit, k auto": (fit, []),
        "fit, gradient": (
            partial(fit, k=10, method="gradient"),
            ["-k", 10, "--method", "gradient"],
        ),
        "fit, independent": (
            partial(fit, k=4, model="independent"),
            ["-k", 4, "--model", "independent"],
        ),
        "fit, 12 own times a gene": (
            partial(gp_cluster.fit, data.values[:, ::2], own_times, k=10),
            None,
        ),
        "assign": (partial(model.assign, data), None),
        "fill gaps": (partial(model.impute, data), None),
        "all results": (partial(gp_cluster.write_results, model, out, data), load),
        "gene curves at 3 times": (
            partial(model.gene_curves, data, at=[1, 2.5, 4]),
            [*load, "--at", "1,2.5,4"],
        ),
        "stability, 2 resamples": (
            partial(gp_cluster.cluster_stability, model, data, resamples=2),
            [*load, "--stability", 2],
        ),
    }
    return {
        name: [
            once(function),
            None
            if options is None
            else harness.run_command("cluster", path, "-o", out, *options).seconds,
        ]
        for name, (function, options) in cases.items()
    }


_IN_PYTHON = """
import sys, time, numpy, torch, gp_cluster
data = gp_cluster.simulate(int(sys.argv[1]), 10, numpy.arange(24.0), missing=0.1).table
gp_cluster.fit(data.values[:100], data.times, k=2)
began = time.perf_counter()
model = gp_cluster.fit(data, k=10)
seconds, steps = time.perf_counter() - began, model.report.history
with torch.no_grad():
    sent = model.mixture.statistics(model.for_mixture(model.transformed(data)[0]).take(slice(9)))
print(seconds, 1e3 * (steps[-1].seconds - steps[-2].seconds), sum(t.nbytes for t in sent.values()))
"""


def scaling(genes: int, folder: Path) -> list[object]:
    fit = harness.run_process(sys.executable, "-c", _IN_PYTHON, genes)
    seconds, iteration, sent = map(float, fit.out.split())
    write_simulation(folder / "table.csv", genes)
    command = harness.run_command("cluster", folder / "table.csv", "-o", folder / "out")
    return [f"{genes:,}", seconds, fit.peak_megabytes, iteration, sent, *command[:2]]


def main() -> None:
    quick = harness.arguments(__doc__).parse_args().quick
    warnings.simplefilter("ignore")
    if harness.installed("gpytorch"):
        title = "Likelihood and gradient, 6,000 genes × 18 times × 10 kernels (ms)"
        harness.print_table(title, ["missing", "latentfit", "GPyTorch", "ratio"], likelihood(6000))
    if harness.installed("sklearn"):
        header = [
            "restarts",
            "seeds",
            "k = 10",
            "GaussianMixture",
            "ratio",
            "k auto",
            "auto / k = 10",
        ]
        runs = [(1, range(1))] if quick else [(1, range(5)), (10, range(1))]
        rows = (fitting(*run) for run in runs)
        harness.print_table("Fitting all of spellman_alpha.tsv (s)", header, rows)
    with TemporaryDirectory() as name:
        header = ["genes", "fit, k = 10 (s)", "peak MB", "EM iteration (ms)", "statistics (bytes)"]
        header += ["command, k auto (s)", "peak MB"]
        rows = (scaling(genes, Path(name)) for genes in ([1000] if quick else [30_000, 300_000]))
        harness.print_table("24 times, 10% missing", header, rows)
        if not quick:
            small, large = features(600, Path(name)), features(6000, Path(name))
            header = ["", "Python, 600", "command, 600", "Python, 6,000", "command, 6,000"]
            rows = ([feature, *small[feature], *large[feature]] for feature in small)
            harness.print_table("Each feature, by the number of genes (s)", header, rows)


if __name__ == "__main__":
    main()
