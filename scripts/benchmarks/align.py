"""Word alignment beside Thot, fast_align and eflomal, and what a trained model does."""

import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

import align_peers
import numpy as np
from align_corpora import Corpus, real_corpus
from harness import (
    arguments,
    data_folder,
    installed,
    measure,
    print_table,
    run_command,
    run_process,
)
from sklearn.metrics import roc_auc_score

import translation
from latentfit.plotting import render
from latentfit.text import read_lines
from translation import Aligner, Bitext, read_bitext, read_links, write_links
from translation.choices import Directions, Model
from translation.lexicon import write_table

# Our model and direction, and the peer's name, module and function.
CONTESTS = {
    "hmm": ("both", "eflomal", "eflomal", align_peers.eflomal),
    "diagonal": ("both", "fast_align", "systran_align", align_peers.fast_align),
    "ibm2": ("forward", "Thot", "thot", align_peers.thot),
}


def contest(corpus: Corpus, model: str) -> list[object]:
    direction, peer, module, run_peer = CONTESTS[model]
    path = corpus.path.with_suffix(".links")

    def train_and_align() -> None:
        bitext = read_bitext(corpus.path)
        write_links(translation.fit(bitext, model, direction=direction).align(bitext), path)

    seconds = measure(train_and_align, budget=1.5).seconds
    options = "--model", model, "--direction", direction, "--device", "cpu"
    runs = [run_command("align", corpus.path, *options) for _ in range(2)]
    assert runs[0].out == path.read_text(), "the command and Python disagree"
    command, error = min(run.seconds for run in runs), corpus.error_rate(read_links(path).sure)
    row: list[object] = [corpus.name, model, error, seconds, command]
    if not installed(module):
        return [*row, *[None] * 5]
    theirs = run_peer(corpus)
    ratios = [f"{theirs.seconds / ours:.1f}×" for ours in (seconds, command)]
    return [*row, peer, corpus.error_rate(theirs.links), theirs.seconds, *ratios]


def features(corpus: Corpus, unseen: Path, commands: bool) -> Iterator[list[object]]:
    bitext = read_bitext(corpus.path)
    aligner = translation.fit(bitext)
    model, forward, reverse, scratch = (corpus.path.with_suffix(f".{n}") for n in range(4))
    aligner.save(model)
    write_links(aligner.align(bitext, "forward"), forward)
    write_links(aligner.align(bitext, "reverse"), reverse)
    new_paths = unseen.with_suffix(".de"), unseen.with_suffix(".en")
    new, one = read_bitext(*new_paths), [read_lines(path)[:1] for path in new_paths]

    def symmetrize() -> None:
        directions = (read_links(path).sure for path in (forward, reverse))
        write_links(translation.symmetrize(*directions), scratch)

    loading = "align", "--load", model
    for name, function, command in [
        ("load, and align one pair", lambda: Aligner.load(model).align(Bitext(*one)), None),
        ("align one unseen pair", lambda: aligner.align(Bitext(*one)), None),
        (f"align {len(new):,} unseen pairs", lambda: aligner.align(new), (*loading, *new_paths)),
        (
            "load, and train on them",
            lambda: Aligner.load(model).fit(new),
            (*loading, *new_paths, "--train"),
        ),
        (
            "score every pair",
            lambda: aligner.pair_scores(bitext),
            (*loading, corpus.path, "--scores", scratch),
        ),
        ("symmetrize link files", symmetrize, ("links", "symmetrize", forward, reverse)),
        (
            "score a link file",
            lambda: corpus.error_rate(read_links(forward).sure),
            ("links", "score", forward, unseen.with_name("gold.links")),
        ),
        (
            "draw one pair",
            lambda: render(translation.plot_alignment(bitext.source[1], bitext.target[1], [])),
            ("links", "plot", forward, corpus.path, "--line", 2, "-o", scratch.with_suffix(".png")),
        ),
        (
            "write the lexicon",
            lambda: write_table(aligner.lexicon("forward", 0.01, 0.1), scratch),
            ("lexicon", model),
        ),
    ]:
        milliseconds = 1000 * measure(function, budget=0.2).seconds
        seconds = run_command(*command).seconds if command and commands else None
        yield [corpus.name, name, milliseconds, seconds]


def errors(corpus: Corpus, model: Model) -> list[object]:
    bitext = read_bitext(corpus.path)
    aligner = translation.fit(bitext, model)
    found = (aligner.align(bitext, direction) for direction in get_args(Directions))
    return [corpus.name, model, *map(corpus.error_rate, found)]


def filtering(corpus: Corpus) -> list[object]:
    """A tenth more pairs, each of two sentences drawn at random, are mixed into the text."""
    source, target = map(list, corpus.sides())
    first, second = np.random.default_rng(0).integers(len(source), size=(2, len(source) // 10))
    mixed = Bitext(source + [source[k] for k in first], target + [target[k] for k in second])
    true = np.arange(len(mixed)) < len(source)
    scores = translation.fit(mixed).pair_scores(mixed)
    return [corpus.name, *(f"{roc_auc_score(true, column):.4f}" for column in scores.T)]


def new_text(corpus: Corpus) -> list[object]:
    """The gold pairs and their repeats are kept out, and the rest is cut in half."""
    pairs, count = list(zip(*corpus.sides(), strict=True)), len(corpus.gold.sure)
    kept_out = {source for source, _ in pairs[:count]}
    rest = [pair for pair in pairs if pair[0] not in kept_out]
    gold, first, second, both = (
        Bitext(*zip(*part, strict=True))
        for part in (pairs[:count], rest[: len(rest) // 2], rest[len(rest) // 2 :], rest)
    )
    models = translation.fit(first), translation.fit(first).fit(second), translation.fit(both)
    return [corpus.name, *(corpus.error_rate(aligner.align(gold)) for aligner in models)]


def main() -> None:
    quick, data = arguments(__doc__).parse_args().quick, data_folder()
    with TemporaryDirectory() as folder:
        sizes = [1500] if quick else [None, 1500]
        names = ["Europarl"] if quick else ["Europarl", "Hansards"]
        corpora = [real_corpus(data, name, Path(folder), size) for size in sizes for name in names]
        europarl, largest = corpora[:: len(names)], corpora[: len(names)]

        header = ["corpus", "model", "AER", "Python, s", "command, s", "peer", "its AER", "its s"]
        entrants = {"hmm": corpora, "diagonal": largest, "ibm2": corpora[:1]}
        rows = (contest(corpus, model) for model in entrants for corpus in entrants[model])
        print_table("Beside other aligners", [*header, "Python's lead", "command's lead"], rows)

        rows = (errors(corpus, model) for corpus in largest for model in get_args(Model))
        print_table("AER of each model", ["corpus", "model", *get_args(Directions)], rows)
        header = ["corpus", "first half", "then the second", "both at once"]
        print_table("AER on unseen text, by what trained the model", header, map(new_text, largest))
        header = ["corpus", "forward", "reverse"]
        print_table("AUC of true against shuffled pairs", header, map(filtering, europarl))

        unseen = data / "bitext" / "europarl" / "test"
        rows = (row for corpus in europarl for row in features(corpus, unseen, not quick))
        print_table("With a trained model", ["trained on", "job", "Python, ms", "command, s"], rows)

        script = Path(__file__).parents[1] / "compare_regularizers.py"
        options = "--gold", unseen.with_name("gold.links"), "--device", "cpu"
        table = run_process(sys.executable, script, corpora[0].path, *options).out
        print(f"\n### Model 2's starts and regularisers, on {corpora[0].name}\n\n{table}")


if __name__ == "__main__":
    main()
