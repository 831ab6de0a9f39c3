"""The two decoders: BLEU, speed beside NLTK's StackDecoder, the commands, and search errors."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import harness
from lm import DATA
from sacrebleu import BLEU

from latentfit.text import read_lines
from translation import PhraseTranslator, Translator, fit_translator, tune
from translation.decoding.channel import search_objective
from translation.decoding.text import Language

Pairs = tuple[list[str], list[str]]


def europarl(name: str) -> Pairs:
    return read_lines(DATA / f"{name}.de"), read_lines(DATA / f"{name}.en")


def hansards(lines: slice) -> Pairs:
    pairs = [line.split(" ||| ") for line in read_lines(DATA.parent / "hansards/corpus.fr-en")]
    return [french for french, _ in pairs[lines]], [english for _, english in pairs[lines]]


def bleu(outputs: list[str], references: list[str]) -> str:
    """Of translations of the first lines of a set."""
    score = BLEU(tokenize="none", force=True).corpus_score(outputs, [references[: len(outputs)]])
    return f"{score.score:.2f}"


def once(function: Callable, *arguments, **keywords) -> harness.Timing:
    return harness.measure(partial(function, *arguments, **keywords), warm=False, budget=0)


def translated(translator: Translator, lines: list[str]) -> harness.Timing:
    translator.translate(lines[:1])
    return harness.measure(lambda: translator.translate(lines, progress=False), warm=False)


def trained(name: str, train: Pairs, dev: Pairs | None, test: Pairs, **options) -> Iterator[list]:
    """A row for the translator as trained and one as tuned; and then the translator."""
    fit_translator(train[0][:1000], train[1][:1000], **options)  # Loads the kernels.
    seconds, translator = once(fit_translator, *train, progress=False, **options)

    def row(decoder: str, seconds: float) -> list:
        taken, outputs = translated(translator, test[0])
        return [name, decoder, seconds, len(outputs) / taken, bleu(outputs, test[1])]

    yield row(translator.model, seconds)
    if dev:
        yield row("phrase, then tuned", once(tune, translator, *dev, progress=False).seconds)
    return translator


def quality(models: dict[str, Translator], quick: bool) -> Iterator[list]:
    """Leaves Europarl's translators in `models`."""
    train, dev, test = map(europarl, ("train", "dev", "test"))
    models["phrase"] = yield from trained("Europarl", train, None if quick else dev, test)
    if not quick:
        models["ibm2"] = yield from trained("Europarl", train, None, test, model="ibm2")
        yield from trained("its first 2,000 pairs", (train[0][:2000], train[1][:2000]), dev, test)
        parts = slice(-2000), slice(-2000, -1000), slice(-1000, None)
        yield from trained("Hansards", *map(hansards, parts))


def beside_nltk(ours: PhraseTranslator, quick: bool, folder: Path) -> Iterator[list]:
    from translate_peer import peer_decoder

    sources, references = europarl("test")
    ours.lm.save(folder / "lm.arpa")
    for count, stack, options in [(10, 10, 5)] if quick else [(150, 10, 5), (3, 100, 20)]:
        sentences = [line.tokens for line in ours.prepare(sources[:count], "auto", 1)]
        peer = peer_decoder(ours, sentences, stack, options, folder / "lm.arpa")
        theirs = once(list, map(" ".join, map(peer.translate, sentences)))
        mine = translated(ours, sources[:count])
        speeds = [count / theirs.seconds, count / mine.seconds, theirs.seconds / mine.seconds]
        scores = [
            bleu(timing.result, references) if count >= 10 else None for timing in (theirs, mine)
        ]
        yield [count, f"{stack}, {options}", *speeds, *scores]


def commands(quick: bool, folder: Path) -> Iterator[list]:
    model, files = folder / "model", (folder / "de", folder / "en")

    def run(name: str, command: str, texts: list[list[str]], *options: object) -> list:
        for file, lines in zip(files, texts, strict=False):
            file.write_text("\n".join(lines), encoding="utf-8")
        arguments = [*files, "-o", model] if command == "fit" else [model, files[0]]
        done = harness.run_command("translate", command, *arguments, *options)
        return [f"`{command}`, {name}", done.seconds, done.peak_megabytes]

    def raw(lines: list[str], code: str) -> list[str]:
        return [Language(code).detokenize(line.capitalize().split()) for line in lines]

    train, test = europarl("train"), europarl("test")[0]
    yield run("1,000 pairs", "fit", [side[:1000] for side in train])
    if not quick:
        yield run("Europarl, raw", "fit", [raw(train[0], "de"), raw(train[1], "en")])
        yield run("Europarl, `--dev`", "fit", [*train], "--dev", DATA / "dev.de", DATA / "dev.en")
        yield run("Europarl", "fit", [*train])
    yield run("one raw line", "decode", [["Das ist eine gute Frage."]])
    yield run("1,000 lines", "decode", [test])
    if not quick:
        yield run("1,000 raw lines", "decode", [raw(test, "de")])
        yield run("1,000 lines, `--n-best 100`", "decode", [test], "--n-best", 100)
        yield run("10,000 lines", "decode", [test * 10])
        yield run(
            "a sentence of 9,500 tokens", "decode", [[" ".join(" ".join(test).split()[:9500])]]
        )


def search_errors(translator: Translator, count: int, beams: list[int]) -> Iterator[list]:
    """How often each beam ends below the best score that any of them found."""
    sources, references = (side[:count] for side in europarl("test"))
    is_phrase = translator.model == "phrase"
    runs = [
        once(list, translator.n_best(sources, 1 if is_phrase else 4, beam=beam, progress=False))
        for beam in beams
    ]
    scores = [
        [
            max(one.score if is_phrase else search_objective(one.scores) for one in found)
            for found in run.result
        ]
        for run in runs
    ]
    highest = [max(column) for column in zip(*scores, strict=True)]
    for beam, found, (seconds, lists) in zip(beams, scores, runs, strict=True):
        losses = [top - score for top, score in zip(highest, found, strict=True)]
        errors = f"{sum(loss > 1e-3 for loss in losses) / count:.1%}"
        name = f"{beam} (default)" if beam == translator.default_beam else beam
        quality = bleu([best[0].text for best in lists], references)
        yield [translator.model, count, name, errors, sum(losses) / count, quality, count / seconds]


def main() -> None:
    quick = harness.arguments(__doc__).parse_args().quick
    models: dict[str, Translator] = {}
    header = ["corpus", "decoder", "training, s", "lines a second", "BLEU"]
    harness.print_table("Translating 1,000 held-out lines", header, quality(models, quick))
    with TemporaryDirectory() as folder:
        if harness.installed("nltk") and harness.installed("kenlm"):
            header = ["lines", "NLTK's stack, options", "NLTK, lines/s", "ours", "×"]
            harness.print_table(
                "Beside NLTK's StackDecoder",
                [*header, "NLTK, BLEU", "ours"],
                beside_nltk(models["phrase"], quick, Path(folder)),
            )
        header = ["command", "seconds", "peak, MB"]
        harness.print_table("`latentfit translate`", header, commands(quick, Path(folder)))
    if not quick:
        header = ["decoder", "lines", "beam", "lines with an error", "mean loss, nats", "BLEU"]
        harness.print_table(
            "Search errors",
            [*header, "lines a second"],
            [
                *search_errors(models["phrase"], 300, [10, 50, 200, 2000]),
                *search_errors(models["ibm2"], 100, [10, 50, 200, 1000]),
            ],
        )


if __name__ == "__main__":
    main()
