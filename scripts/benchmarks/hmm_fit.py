"""How often the default fit finds the best known optimum, and how long it takes, beside hmmlearn."""

import logging
import statistics
import warnings
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import harness
import numpy as np

import torch_hmm

# File, column, emissions, states, and the best known negative log-likelihood.
CASES = [
    ("earthquakes.csv", "count", "poisson", 2, 341.8787),
    ("earthquakes.csv", "count", "poisson", 3, 328.5275),
    ("earthquakes.csv", "count", "poisson", 4, 326.2850),
    ("geyser.csv", "waiting", "gaussian", 2, 1092.3995),
    ("geyser.csv", "waiting", "gaussian", 3, 1050.3263),
    ("speed.csv", "rt", "gaussian", 2, 88.7306),
    ("lambda_phage.fa", (), "categorical", 2, 66678.0713),
]
WITHIN = 0.1


def ten_hmmlearn_fits(x: np.ndarray, emissions: str, states: int, mode: str) -> list[Any]:
    """Run until a step gains less than hmmlearn's own default tolerance."""
    from hmmlearn import hmm

    family = {"poisson": hmm.PoissonHMM, "gaussian": hmm.GaussianHMM}.get(
        emissions, hmm.CategoricalHMM
    )
    return [
        family(states, n_iter=10_000, random_state=seed, implementation=mode).fit(x)
        for seed in range(10)
    ]


def optimum_rows(seeds: int, with_peer: bool) -> Iterator[list[Any]]:
    for name, column, emissions, states, best in CASES:
        x = torch_hmm.read_sequences(harness.data_folder() / "hmm" / name, column, emissions).values
        x = np.unique(x, return_inverse=True)[1] if emissions == "categorical" else x
        x = x.astype(int) if emissions == "poisson" else x
        torch_hmm.fit(x, states, emissions, max_iter=2)
        runs = [
            harness.measure(
                lambda: torch_hmm.fit(x, states, emissions, seed=seed),  # noqa: B023
                budget=0,
                warm=False,
            )
            for seed in range(seeds)
        ]
        models = [run.result for run in runs if not any(run.result.degenerate())]
        found = sum(-model.log_prob(x).item() < best + WITHIN for model in models)
        ours = statistics.median(run.seconds for run in runs)
        row = [f"{name}, {states}", f"{found} of {seeds}", 1000 * ours]
        if not with_peer:
            yield [*row, None, None, None]
            continue
        theirs = min(
            (
                harness.measure(
                    lambda: ten_hmmlearn_fits(x, emissions, states, mode), budget=0, warm=False
                )
                for mode in ("log", "scaling")
            ),
            key=lambda timing: timing.seconds,
        )
        check_peer(theirs.result[0], x)
        hits = sum(-peer.score(x) < best + WITHIN for peer in theirs.result)
        yield [*row, f"{hits} of 10", 1000 * theirs.seconds, theirs.seconds / ours]


def check_peer(peer: Any, x: np.ndarray) -> None:
    """The same parameters must give the same likelihood in both libraries."""
    if hasattr(peer, "means_"):
        emissions = torch_hmm.Gaussian(peer.means_, covariances=peer.covars_)
    elif hasattr(peer, "lambdas_"):
        emissions = torch_hmm.Poisson(peer.lambdas_)
    else:
        emissions = torch_hmm.Categorical(peer.emissionprob_)
    ours = torch_hmm.HMM(peer.startprob_, peer.transmat_, emissions).log_prob(x).item()
    np.testing.assert_allclose(ours, peer.score(x), rtol=1e-9)


def command_rows(sizes: list[int]) -> Iterator[list[Any]]:
    """Each command on a table of three Gaussian columns from four states."""
    means = np.random.default_rng(0).normal(0, 1.5, (4, 3))
    truth = torch_hmm.HMM("stationary", 0.9 * np.eye(4) + 0.025, torch_hmm.Gaussian(means, 1))
    with TemporaryDirectory() as folder:
        source, table, model, out = (
            Path(folder, n) for n in ("truth", "x.csv", "model", "out.csv")
        )
        truth.metadata["columns"] = ["a", "b", "c"]
        truth.save(source)
        for size in sizes:
            for command in (
                ("sample", source, "--steps", size, "-o", table),
                ("fit", table, "--columns", "a,b,c", "--states", 4, "-o", model),
                ("score", model, table),
                ("decode", model, table, "-o", out),
                ("forecast", model, table),
                ("plot", model, table),
            ):
                done = harness.run_command("hmm", *command)
                yield [command[0], f"{size:,}", done.seconds, done.peak_megabytes]


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("--only", choices=["optimum", "commands"])
    args = parser.parse_args()
    warnings.filterwarnings("ignore", ".*read as one sequence")
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    if args.only != "commands":
        harness.print_table(
            "HMM: the default fit",
            ["data, states", "best found", "ms", "hmmlearn: best found", "ten fits, ms", "ratio"],
            optimum_rows(3 if args.quick else 50, harness.installed("hmmlearn")),
        )
    if args.only != "optimum":
        sizes = [1000] if args.quick else [1000, 100_000, 1_000_000]
        harness.print_table(
            "HMM: commands", ["command", "rows", "seconds", "peak MB"], command_rows(sizes)
        )


if __name__ == "__main__":
    main()
