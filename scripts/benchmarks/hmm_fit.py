"""The HMM's features through Python and through the command, small and large."""

from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import harness
import numpy as np
import torch

import torch_hmm as th

MOVES = 0.9 * np.eye(4) + 0.025
MEANS = np.random.default_rng(0).normal(0, 1.5, (4, 3))
SHARES = np.random.default_rng(0).dirichlet([1] * 3, 4)
FAMILIES = {
    "categorical": lambda: th.Categorical(SHARES),
    "Poisson": lambda: th.Poisson(10 * SHARES),
    "negative binomial": lambda: th.NegativeBinomial(10 * SHARES, 3),
    "Bernoulli": lambda: th.Bernoulli(SHARES),
    "multinomial": lambda: th.Multinomial(SHARES, 10),
    "diagonal Gaussian": lambda: th.Gaussian(MEANS, 1),
    "full Gaussian": lambda: th.Gaussian(MEANS, covariances=[np.eye(3) + 0.3] * 4),
    "Student t": lambda: th.StudentT(MEANS, 1, 4),
    "mixture of 2": lambda: th.GaussianMixture(
        [[0.5] * 2] * 4, np.stack([MEANS, MEANS + 3], 1), np.ones((4, 2))
    ),
    "autoregressive": lambda: th.Autoregressive(MEANS, [[0.5 * np.eye(3)]] * 4, variances=1),
    "torch.distributions.Gamma": lambda: th.Family(
        torch.distributions.Gamma, concentration=1 + 10 * SHARES, rate=np.ones((4, 3))
    ),
}


def model_of(family: str, **structure: Any) -> th.HMM:
    return th.HMM([0.25] * 4, MOVES, FAMILIES[family](), **structure)


def milliseconds(function: Callable[[], Any]) -> float:
    return 1000 * harness.measure(function, budget=0.1).seconds


def family_rows(sizes: list[int]) -> Iterator[list[Any]]:
    def timings(family: str, size: int) -> list[float]:
        model = model_of(family)
        x = model.sample(size, seed=0)[0]
        tasks = [lambda: model.sample(size), lambda: model.posteriors(x)]
        return [*map(milliseconds, [*tasks, lambda: model.fit(x, max_iter=1, progress=False)])]

    for family in FAMILIES:
        yield [family, *np.transpose([timings(family, size) for size in sizes]).flat]


def features(size: int) -> dict[str, Callable[[], Any]]:
    model = model_of("diagonal Gaussian")
    x, states = model.sample(size, seed=0)
    gaps = x.masked_fill(
        torch.rand(x.shape, generator=torch.Generator().manual_seed(0)) < 0.1, torch.nan
    )
    driven, z = model_of("diagonal Gaussian", slopes=np.zeros((1, 4, 4))), np.sin(np.arange(size))
    full, fitted = model_of("full Gaussian"), model_of("diagonal Gaussian").fit(x)

    def stream() -> None:
        running = model.stream()
        for chunk in x.split(100):
            running.update(chunk)

    return {
        "default fit": lambda: th.fit(x, 4, progress=False),
        "fit to labelled states": lambda: th.fit(x, labels=states, progress=False),
        "EM step with covariates": lambda: driven.fit(x, covariates=z, max_iter=1, progress=False),
        "EM step, full covariances, 10% missing": lambda: full.fit(
            gaps, max_iter=1, progress=False
        ),
        "filter": lambda: model.filter(x),
        "stream, 100 steps a chunk": stream,
        "10 best paths": lambda: model.n_best(x, 10),
        "10 posterior paths": lambda: model.sample_paths(x, 10),
        "forecast 10 steps, with quantiles": lambda: model.forecast(x, 10).quantiles([0.05, 0.95]),
        "pseudo-residuals": lambda: model.pseudo_residuals(x),
        "standard errors": lambda: fitted.standard_errors(x),
    }


def feature_rows(sizes: list[int]) -> Iterator[list[Any]]:
    by_size = [features(size) for size in sizes]
    for name in by_size[0]:
        yield [name, *(milliseconds(tasks[name]) for tasks in by_size)]


def command_rows(sizes: list[int]) -> Iterator[list[Any]]:
    truth = model_of("diagonal Gaussian")
    truth.metadata["columns"] = ["a", "b", "c"]
    with TemporaryDirectory() as folder:
        source, model, out = (Path(folder, name) for name in ("truth", "model", "out.csv"))
        truth.save(source)
        for command in (
            ("sample", source, "--steps", "SIZE", "-o", "TABLE"),
            ("fit", "TABLE", "--columns", "a,b,c", "--states", 4, "-o", model),
            ("score", model, "TABLE"),
            ("decode", model, "TABLE", "-o", out),
            ("forecast", model, "TABLE"),
            ("plot", model, "TABLE"),
        ):
            filled = [{"SIZE": size, "TABLE": Path(folder, f"{size}.csv")} for size in sizes]
            runs = [harness.run_command("hmm", *(f.get(w, w) for w in command)) for f in filled]
            yield [command[0], *(run.seconds for run in runs), runs[-1].peak_megabytes]


def tagging_rows() -> Iterator[list[Any]]:
    train, test = (
        th.read_sequences(path, "word", sequence="sentence", labels="tag")
        for path in (harness.data_folder() / f"hmm/ewt_{part}.tsv" for part in ("train", "test"))
    )
    fitting = harness.measure(
        lambda: th.fit(train.values, **train.given(), progress=False), budget=2
    )
    tagging = harness.measure(lambda: fitting.result.viterbi(test.values, test.lengths)[0])
    tags = np.array(fitting.result.state_names)[tagging.result]
    yield ["ours", 100 * (tags == test.labels).mean(), fitting.seconds, tagging.seconds]
    if harness.installed("nltk"):
        from nltk.tag import HiddenMarkovModelTagger

        def sentences(recording: Any) -> list[list[tuple[str, str]]]:
            pairs = np.column_stack([recording.values, recording.labels])
            return [
                list(map(tuple, part)) for part in np.split(pairs, recording.lengths.cumsum()[:-1])
            ]

        given, asked = sentences(train), sentences(test)
        fitting = harness.measure(lambda: HiddenMarkovModelTagger.train(given), budget=2)
        tagging = harness.measure(lambda: fitting.result.accuracy(asked), budget=0, warm=False)
        yield ["NLTK", 100 * tagging.result, fitting.seconds, tagging.seconds]


def main() -> None:
    parts = ["families", "features", "commands", "tagging"]
    parser = harness.arguments(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    args = parser.parse_args()
    sizes = [1000] if args.quick else [1000, 100_000]
    rows = sizes if args.quick else [*sizes, 1_000_000]
    by_size = [
        f"{task}, {size:,}" for task in ("sample", "posteriors", "EM step") for size in sizes
    ]
    tables = {
        "families": (
            "Emissions: 4 states, 3 columns, by steps (ms)",
            ["family", *by_size],
            family_rows(sizes),
        ),
        "features": (
            "Features: 4 states, 3 Gaussian columns (ms)",
            ["feature", *(f"{size:,} steps" for size in sizes)],
            feature_rows(sizes),
        ),
        "commands": (
            "Commands on the same data, start-up included (s)",
            ["latentfit hmm", *(f"{size:,} rows" for size in rows), "peak MB"],
            command_rows(rows),
        ),
        "tagging": (
            "Tagging English-EWT",
            ["tagger", "accuracy (%)", "fit (s)", "tag (s)"],
            tagging_rows(),
        ),
    }
    for part in args.parts[:3] if args.quick else args.parts:
        harness.print_table(*tables[part])


if __name__ == "__main__":
    main()
