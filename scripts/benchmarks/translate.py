"""The two decoders on Europarl: BLEU, speed beside NLTK's StackDecoder, and search errors."""

import math
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import harness
from sacrebleu import BLEU

from latentfit.text import read_lines
from translation import PhraseTranslator, Translator, fit_translator, tune
from translation.decoding.channel import search_objective
from translation.decoding.options import gather_options
from translation.sentences import Sentences

DATA = harness.data_folder() / "bitext/europarl"


def read(name: str) -> list[str]:
    return read_lines(DATA / name)


def bleu(outputs: list[str]) -> str:
    """Of translations of the first lines of the test set."""
    references = read("test.en")[: len(outputs)]
    return f"{BLEU(tokenize='none', force=True).corpus_score(outputs, [references]).score:.2f}"


def timed(translator: Translator, lines: list[str]) -> harness.Timing:
    translator.translate(lines[:1])
    return harness.measure(lambda: translator.translate(lines, progress=False), warm=False)


def quality(models: dict[str, Translator], quick: bool) -> Iterator[list]:
    """Train each decoder, leave it in `models`, and translate the test set."""
    test = read("test.de")
    for model in ("phrase",) if quick else ("phrase", "ibm2"):
        fit_translator(read("dev.de"), read("dev.en"), model=model)  # Loads the kernels.
        seconds, models[model] = harness.measure(
            lambda model=model: fit_translator(read("train.de"), read("train.en"), model=model),
            warm=False,
        )
        decoded = timed(models[model], test)
        yield [model, seconds, len(test) / decoded.seconds, bleu(decoded.result)]
    if not quick:
        phrase = models["phrase"]
        tuning = harness.measure(lambda: tune(phrase, read("dev.de"), read("dev.en")), warm=False)
        decoded = timed(phrase, test)
        yield [
            "phrase, then tuned",
            tuning.seconds,
            len(test) / decoded.seconds,
            bleu(decoded.result),
        ]


def search_errors(translator: Translator, count: int, beams: list[int]) -> Iterator[list]:
    """How often each beam ends below the best score that any of them found."""
    lines = read("dev.de")[:count]
    scores, seconds = [], []
    for beam in beams:
        n = 1 if translator.model == "phrase" else 4
        timing = harness.measure(
            lambda beam=beam, n=n: list(translator.n_best(lines, n, beam=beam, progress=False)),
            warm=False,
            budget=0,
        )
        seconds.append(timing.seconds)
        scores.append(
            [
                best[0].score if n == 1 else max(map(search_objective, best))
                for best in timing.result
            ]
        )
    highest = [max(column) for column in zip(*scores, strict=True)]
    for beam, found, taken in zip(beams, scores, seconds, strict=True):
        losses = [top - score for top, score in zip(highest, found, strict=True)]
        errors = sum(loss > 1e-3 for loss in losses) / count
        yield [translator.model, count, beam, f"{errors:.1%}", sum(losses) / count, count / taken]


class PeerLanguageModel:
    """Our language model, read by KenLM, behind the two calls that NLTK makes."""

    def __init__(self, path: Path, estimates: dict[tuple[str, ...], float]) -> None:
        import kenlm

        self.model, self.estimates = kenlm.Model(str(path)), estimates
        self.known: dict[tuple, float] = {}

    def probability(self, source_phrase: tuple[str, ...]) -> float:
        return self.estimates[source_phrase]

    def probability_change(self, hypothesis, phrase: tuple[str, ...]) -> float:
        context = tuple(hypothesis.translation_so_far()[1 - self.model.order :])
        if (context, phrase) not in self.known:
            opens = len(context) < self.model.order - 1
            before, after = (
                self.model.score(" ".join(words), bos=opens, eos=False)
                for words in (context, context + phrase)
            )
            self.known[context, phrase] = (after - before) * math.log(10)
        return self.known[context, phrase]


def peer_decoder(ours: PhraseTranslator, sentences: list[list[str]], options: int, folder: Path):
    """NLTK's decoder with our phrases, weights and language model; it has no model of turns."""
    from nltk.translate import PhraseTable, StackDecoder

    text = Sentences.from_text(sentences)
    offered = gather_options(text, ours.table, ours.lm, ours.lm_numbers, ours.weights)
    tokens = [token for sentence in sentences for token in sentence]
    words = ours.table.target_vocabulary.words + offered.copied
    table, estimates = PhraseTable(), {}
    for start, spans in enumerate(offered.spans):
        for width, (low, high) in enumerate(spans, 1):
            source, records = (
                tuple(tokens[start : start + width]),
                offered.records[low:high][:options],
            )
            if len(records) and source not in table:
                estimates[source] = float(records["estimate"].max() - records["score"].max())
                for record in records:
                    target = tuple(words[word] for word in record["words"][: record["length"]])
                    table.add(source, target, float(record["score"]))
    ours.lm.save(folder / "lm.arpa")
    decoder = StackDecoder(table, PeerLanguageModel(folder / "lm.arpa", estimates))
    decoder.distortion_factor = 0.5
    return decoder


def beside_nltk(ours: PhraseTranslator, quick: bool, folder: Path) -> Iterator[list]:
    for count, stack, options in [(10, 10, 5)] if quick else [(200, 10, 5), (5, 100, 20)]:
        lines = read("test.de")[:count]
        sentences = [line.tokens for line in ours.prepare(lines, "auto", 1)]
        peer = peer_decoder(ours, sentences, options, folder)
        peer.stack_size = stack
        theirs = harness.measure(
            lambda peer=peer, sentences=sentences: [" ".join(peer.translate(s)) for s in sentences],
            warm=False,
            budget=0,
        )
        mine = timed(ours, lines)
        speeds = [count / theirs.seconds, count / mine.seconds, theirs.seconds / mine.seconds]
        yield [count, f"{stack}, {options}", *speeds, bleu(theirs.result), bleu(mine.result)]


def commands(quick: bool, folder: Path) -> Iterator[list]:
    model, text = folder / "model", folder / "text"
    done = harness.run_command(
        "translate", "fit", DATA / "train.de", DATA / "train.en", "-o", model
    )
    yield ["`translate fit`, 31,334 pairs", done.seconds, done.peak_megabytes]
    test = read("test.de")
    inputs = {"one raw line": ["Das ist eine gute Frage."], "1,000 lines": test}
    if not quick:
        inputs |= {
            "10,000 lines": test * 10,
            "one line of 9,500 tokens": [" ".join(" ".join(test).split()[:9_500])],
        }
    for name, lines in inputs.items():
        text.write_text("\n".join(lines), encoding="utf-8")
        done = harness.run_command("translate", "decode", model, text)
        yield [f"`translate decode`, {name}", done.seconds, done.peak_megabytes]


def main() -> None:
    quick = harness.arguments(__doc__).parse_args().quick
    models: dict[str, Translator] = {}
    header = ["decoder", "training, s", "lines a second", "BLEU"]
    harness.print_table("Translating Europarl's test set", header, quality(models, quick))
    with TemporaryDirectory() as folder:
        if harness.installed("nltk") and harness.installed("kenlm"):
            harness.print_table(
                "Beside NLTK's StackDecoder",
                [
                    "lines",
                    "NLTK's stack, options",
                    "NLTK, lines/s",
                    "ours",
                    "×",
                    "NLTK, BLEU",
                    "ours",
                ],
                beside_nltk(models["phrase"], quick, Path(folder)),
            )
        header = ["command", "seconds", "peak, MB"]
        harness.print_table("Translation commands", header, commands(quick, Path(folder)))
    if not quick:
        harness.print_table(
            "Search errors",
            [
                "decoder",
                "lines",
                "beam",
                "lines with an error",
                "mean loss, nats",
                "lines a second",
            ],
            [
                *search_errors(models["phrase"], 300, [10, 50, 200, 2000]),
                *search_errors(models["ibm2"], 50, [10, 50, 200, 1000]),
            ],
        )


if __name__ == "__main__":
    main()
