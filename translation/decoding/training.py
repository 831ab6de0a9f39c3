"""From a parallel corpus to a translator."""

from collections.abc import Iterable
from typing import Any, Literal, Unpack, get_args

from latentfit.devices import Device, resolve_device
from latentfit.errors import InputError, check_choice, warn
from latentfit.interruption import interruption
from latentfit.settings import Backend, FitOptions
from translation import training
from translation.bitext import Bitext
from translation.decoding.channel import NoisyChannel
from translation.decoding.corpus import (
    guess_language,
    split_rare_compounds,
    tokenize_corpus,
    usual_capitals,
)
from translation.decoding.linked import linked_sides
from translation.decoding.phrase import PhraseTranslator
from translation.decoding.phrase_table import PhraseTable
from translation.decoding.spelling import Spelling, fold
from translation.decoding.text import Language, TextForm
from translation.decoding.translator import Translator, as_lines
from translation.lm import symbols
from translation.lm.model import LanguageModel
from translation.sentences import Sentences

MODELS: dict[str, type[Translator]] = {"phrase": PhraseTranslator, "ibm2": NoisyChannel}

_ALIGNERS: dict[str, dict[str, Any]] = {
    "phrase": {},
    # Most pairs of lengths are seen too seldom for D to be learned from them alone.
    "ibm2": {"model": "ibm2", "direction": "reverse", "regularizer": "diagonal", "strength": 20},
}
_MOST_UNKNOWN = 0.1  # of the target text's tokens, for a given language model


def fit_translator(
    source: Iterable[str],
    target: Iterable[str],
    *,
    model: Literal["phrase", "ibm2"] = "phrase",
    order: int = 3,
    lm: LanguageModel | None = None,
    languages: tuple[str, str] | None = None,
    text: TextForm = "auto",
    device: Device = "cpu",
    backend: Backend = "auto",
    **options: Unpack[FitOptions],
) -> Translator:
    """Learn to translate from parallel lines, raw or tokenised.

    The language model is one of `order` on the target lines, unless `lm` gives one of tokenised,
    lower-case text. `languages` are two codes such as "de", guessed by default. `options` are
    those of the aligner's fit.
    """
    check_choice("model", model, MODELS)
    check_choice("text", text, get_args(TextForm))
    device = resolve_device(device)
    source, target = as_lines(source), as_lines(target)
    if languages:
        rules = [Language(code.lower()) for code in languages]
    else:
        rules = [guess_language(source), guess_language(target)]
    progress = options.get("progress", True)
    sources = tokenize_corpus(source, rules[0], text, progress)
    targets = tokenize_corpus(target, rules[1], text, progress)
    given = Sentences.from_text(map(fold, sources))
    wanted = Sentences.from_text(map(str.lower, targets))
    if rules[0].code == "de":
        given = split_rare_compounds(given, wanted.vocabulary)
    bitext = Bitext(given, wanted)
    if lm is None:
        lm = LanguageModel.fit(bitext.target, order, device=device)
    else:
        _warn_if_foreign(lm, bitext.target)

    with interruption:
        aligner = training.fit(
            bitext, device=device, backend=backend, **_ALIGNERS[model], **options
        )
        links = aligner.align(bitext)
        if not len(links.source):
            raise InputError("no words could be linked: the corpus is too small to learn from")
        sides = linked_sides(bitext, links, device)
        spelling = Spelling.fit(rules, *sides, usual_capitals(targets))
        if model == "phrase":
            return PhraseTranslator(spelling, lm, PhraseTable.fit(*sides))
        return NoisyChannel(spelling, lm, aligner, len(given.ids) / len(wanted.ids))


def _warn_if_foreign(lm: LanguageModel, text: Sentences) -> None:
    is_unknown = symbols.encode(text.vocabulary.words, lm.vocabulary)[text.ids] == symbols.UNK
    if is_unknown.sum() > _MOST_UNKNOWN * len(is_unknown):
        warn(
            f"the language model lacks {is_unknown.mean():.0%} of the target text's words; it "
            "should come from tokenised, lower-case text, as with `lm fit --tokenize`"
        )
