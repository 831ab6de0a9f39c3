"""Word alignment beside Thot, fast_align and eflomal; its other features; and large corpora."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import align_peers
from align_corpora import Corpus, real_corpus, write_generated
from harness import arguments, data_folder, installed, measure, print_table, run_command

import translation
from latentfit.text import read_lines
from translation import Aligner, Bitext, read_bitext, read_links, write_links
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

    seconds = measure(train_and_align, budget=3).seconds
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


def features(corpus: Corpus, unseen: Path) -> Iterator[list[object]]:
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
            "write the lexicon",
            lambda: write_table(aligner.lexicon("forward", 0.01, 0.1), scratch),
            ("lexicon", model),
        ),
    ]:
        milliseconds = 1000 * measure(function).seconds
        yield [corpus.name, name, milliseconds, command and run_command(*command).seconds]


def at_scale(pairs: int, scratch: Path) -> list[object]:
    corpus, path = write_generated(pairs, scratch), scratch / "generated.links"
    done = run_command("align", corpus.path, "--links", path, "--device", "cpu")
    assert corpus.error_rate(read_links(path).sure) < 15, "the generated links were not found"
    return [corpus.name, done.seconds, 1e6 * done.seconds / pairs, done.peak_megabytes / 1024]


def main() -> None:
    parser = arguments(__doc__)
    parts = [*CONTESTS, "features", "scale"]
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--pairs", nargs="+", type=int, help="sizes of the generated corpora")
    options, data = parser.parse_args(), data_folder()
    with TemporaryDirectory() as folder:
        scratch, sizes = Path(folder), [1500] if options.quick else [1500, None]
        corpora = [
            real_corpus(data, n, scratch, s) for n in ("Europarl", "Hansards") for s in sizes
        ]
        if models := [model for model in CONTESTS if model in options.only]:
            header = ["corpus", "model", "AER", "Python, s", "command, s", "peer", "its AER"]
            header += ["its s", "Python's lead", "command's lead"]
            rows = (contest(corpus, model) for model in models for corpus in corpora)
            print_table("Training and aligning", header, rows)
        if "features" in options.only:
            unseen = data / "bitext" / "europarl" / "test"
            rows = (row for corpus in corpora[: len(sizes)] for row in features(corpus, unseen))
            print_table(
                "With a trained model", ["trained on", "job", "Python, ms", "command, s"], rows
            )
        if "scale" in options.only:
            pairs = options.pairs or ([20_000] if options.quick else [200_000, 2_000_000])
            header = ["pairs", "command, s", "µs a pair", "peak GiB"]
            print_table("Generated corpora", header, (at_scale(size, scratch) for size in pairs))


if __name__ == "__main__":
    main()
