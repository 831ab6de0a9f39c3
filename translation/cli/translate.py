"""The `lm` and `translate` commands."""

import json
import math
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from latentfit import options
from latentfit.errors import InputError, warn
from latentfit.interruption import interruption
from latentfit.output import check_outputs, print_json
from latentfit.text import read_lines, read_text, source_name

if TYPE_CHECKING:
    from translation.sentences import Sentences

app = typer.Typer()
lm = typer.Typer(help="Estimate n-gram language models, and score text.", no_args_is_help=True)
translate = typer.Typer(help="Learn to translate, and translate.", no_args_is_help=True)
app.add_typer(lm, name="lm", epilog="Example: latentfit lm fit train.en -o english.arpa")
app.add_typer(translate, name="translate", epilog="Example: latentfit translate decode de-en.model")

TokenizedText = Annotated[Path, typer.Argument(help="One tokenised sentence a line, or -.")]
Tokenize = Annotated[
    str | None,
    typer.Option(metavar="LANGUAGE", help="Tokenise and lowercase raw text, as `translate` does."),
]
Order = Annotated[int, typer.Option(min=1, max=5, help="Words in the longest n-grams.")]
TextForm = Annotated[
    Literal["auto", "raw", "tokenized"],
    typer.Option("--text", help="auto: a line is raw if it has a capital or attached punctuation."),
]


@lm.command("fit", epilog="Example: latentfit lm fit train.en --order 4 -o english.arpa")
def fit_lm(
    text: TokenizedText,
    output: Annotated[Path, typer.Option("--output", "-o", help="The ARPA file to write.")],
    order: Order = 3,
    smoothing: Annotated[
        Literal["kneser-ney", "none"], typer.Option(help="none gives maximum likelihood.")
    ] = "kneser-ney",
    tokenize: Tokenize = None,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Estimate a language model, and write it as an ARPA file."""
    check_outputs([output], [text])
    if as_json and str(output) == "-":
        raise InputError("the model and --json cannot both go to standard output")
    from translation.lm.model import LanguageModel

    model = LanguageModel.fit(_read_sentences(text, tokenize), order, smoothing, device)
    model.save(output)
    sizes = [level.stop - level.start for level in model.ngrams.levels]
    if as_json:
        print_json({"ngrams": sizes})
    elif str(output) != "-":
        print(*(f"{n}-grams: {size:,}" for n, size in enumerate(sizes, 1)), sep="\n")


@lm.command("score", epilog="Example: latentfit lm score english.arpa test.en")
def score(
    model: Annotated[Path, typer.Argument(help="An ARPA file.")],
    text: TokenizedText = Path("-"),
    lines: Annotated[
        bool, typer.Option("--lines", help="Print each line's natural log-probability instead.")
    ] = False,
    tokenize: Tokenize = None,
    device: options.Device = "auto",
    as_json: options.Json = False,
) -> None:
    """Print the perplexity of a text."""
    _one_from_standard_input(model, text)
    from translation.lm.model import LanguageModel

    sentences = _read_sentences(text, tokenize)
    loaded = LanguageModel.load(model, device=device)
    if lines:
        scores = loaded.log_prob(sentences).tolist()
        if as_json:
            print_json({"log_probs": scores})
        else:
            print("".join(f"{value:.6f}\n" for value in scores), end="")
        return
    result = loaded.evaluate(sentences)
    if as_json:
        print_json(asdict(result))
        return
    print(f"{result.sentences:,} sentences, {result.tokens:,} tokens with their ends")
    print(f"log-likelihood {result.log_likelihood:.3f}")
    zero = " (the model gives some word no probability)" if math.isinf(result.perplexity) else ""
    print(f"perplexity {result.perplexity:.3f}{zero}")
    known = result.perplexity_without_unknown
    print(f"perplexity without the {result.unknown_words:,} unknown words {known:.3f}")


@translate.command(
    "fit",
    epilog="Example: latentfit translate fit train.de train.en --dev dev.de dev.en -o de-en.model",
)
def fit_translator(
    source: Annotated[Path, typer.Argument(help="One sentence a line, raw or tokenised.")],
    target: Annotated[Path, typer.Argument(help="Their translations, line for line.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    dev: Annotated[
        tuple[Path, Path] | None,
        typer.Option(metavar="SOURCE REFERENCE", help="Held-out pairs to tune the weights on."),
    ] = None,
    model: Annotated[
        Literal["phrase", "ibm2"], typer.Option(help="ibm2 is the plain noisy channel.")
    ] = "phrase",
    order: Order = 3,
    arpa: Annotated[
        Path | None,
        typer.Option("--lm", help="An ARPA model of lower-case tokens, instead of TARGET's own."),
    ] = None,
    languages: Annotated[
        tuple[str, str] | None,
        typer.Option(metavar="SOURCE TARGET", help="Codes, such as de en.", show_default="guessed"),
    ] = None,
    text: TextForm = "auto",
    method: options.Method = "em",
    max_iter: options.MaxIter = None,
    checkpoint: options.Checkpoint = None,
    device: options.Device = "auto",
    backend: options.Backend = "auto",
    seed: options.Seed = 0,
    as_json: options.Json = False,
) -> None:
    """Learn to translate from a parallel corpus."""
    inputs = [source, target, arpa, *(dev or ())]
    check_outputs([output], inputs)
    _one_from_standard_input(*inputs)
    if str(output) == "-":
        raise InputError("a translator is saved in a file; name one after -o")
    if dev and model == "ibm2":
        raise InputError("the plain noisy channel has no weights to tune; leave out --dev")
    from translation.decoding import training, tuning
    from translation.decoding.phrase import PhraseTranslator
    from translation.lm.model import LanguageModel

    sources, targets = _read_parallel(source, target)
    held_out = _read_parallel(*dev) if dev else None
    translator = training.fit_translator(
        sources,
        targets,
        model=model,
        order=order,
        lm=LanguageModel.load(arpa) if arpa else None,
        languages=languages,
        text=text,
        device=device,
        backend=backend,
        **options.fit_options(method=method, max_iter=max_iter, checkpoint=checkpoint, seed=seed),
    )
    summary: dict[str, Any] = {"pairs": len(sources), "ngrams": len(translator.lm.keys) - 1}
    summary["languages"] = f"{translator.spelling.source.code}-{translator.spelling.target.code}"
    if isinstance(translator, PhraseTranslator):
        summary["phrase_pairs"] = len(translator.table)
        if held_out and not interruption.requested:
            bleu = [tried.bleu for tried in tuning.tune(translator, *held_out, text=text)]
            summary |= {"untuned_bleu": bleu[0], "bleu": max(bleu)}
        summary["weights"] = translator.weights
    translator.save(output)
    (print_json if as_json else _print_fit)(summary)


def _print_fit(summary: dict[str, Any]) -> None:
    print("{pairs:,} sentence pairs ({languages}), {ngrams:,} n-grams".format(**summary))
    if "weights" in summary:
        print(f"{summary['phrase_pairs']:,} phrase pairs; weights: {_named(summary['weights'])}")
    if "bleu" in summary:
        before, after = summary["untuned_bleu"], summary["bleu"]
        print(f"development BLEU {before:.2f} before tuning, {after:.2f} after")


@translate.command(
    epilog='Example: echo "Das Haus ist klein." | latentfit translate decode de-en.model'
)
def decode(
    model: Annotated[Path, typer.Argument(help="A file from `translate fit`.")],
    source: Annotated[
        Path, typer.Argument(metavar="TEXT", help="One sentence a line, raw or tokenised.")
    ] = Path("-"),
    n_best: Annotated[
        int | None,
        typer.Option(min=1, help="Print lists: line from 0 ||| text ||| scores ||| total."),
    ] = None,
    beam: Annotated[
        int | None, typer.Option(min=1, help="Hypotheses kept at each step.", show_default="50")
    ] = None,
    text: TextForm = "auto",
    as_json: Annotated[
        bool, typer.Option("--json", help="Print each line's list, with scores, as a line of JSON.")
    ] = False,
) -> None:
    """Translate text, one line out for each line in."""
    from translation.decoding.translator import Translator

    translator = Translator.load(model)
    lists = translator.n_best(read_lines(source), n_best or 1, beam=beam, text=text)
    for number, translations in enumerate(lists):
        if as_json:
            print(json.dumps([one._asdict() for one in translations], ensure_ascii=False))
        elif n_best:
            for one in translations:
                print(number, one.text, _named(one.scores), f"{one.score:.4f}", sep=" ||| ")
        else:
            print(translations[0].text)


def _named(values: dict[str, float]) -> str:
    return " ".join(f"{name}= {round(value, 3):.10g}" for name, value in values.items())


def _read_sentences(path: Path, language: str | None) -> "Sentences":
    from translation.decoding.corpus import tokenize_corpus
    from translation.decoding.text import Language
    from translation.sentences import Sentences

    if language:
        lines = tokenize_corpus(read_lines(path), Language(language.lower()), "auto")
        sentences = Sentences.from_text(map(str.lower, lines))
    else:
        sentences = Sentences.from_bytes(read_text(path).encode())
    if len(sentences.ids) and (empty := int((sentences.lengths == 0).sum())):
        warn(f"{empty:,} of {len(sentences):,} lines are empty, and count as sentences of no words")
    return sentences


def _read_parallel(source: Path, target: Path) -> tuple[list[str], list[str]]:
    sources, targets = read_lines(source), read_lines(target)
    if len(sources) != len(targets):
        raise InputError(
            f"{source_name(source)} has {len(sources):,} lines, "
            f"but {source_name(target)} has {len(targets):,}; they must pair up line by line"
        )
    return sources, targets


def _one_from_standard_input(*paths: Path | None) -> None:
    if list(map(str, paths)).count("-") > 1:
        raise InputError("only one input can come from standard input")
