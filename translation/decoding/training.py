"""From a parallel corpus to a translator."""

from collections.abc import Iterable
from typing import Literal, Unpack, get_args

from latentfit.devices import Device, resolve_device
from latentfit.errors import InputError, check_choice
from latentfit.settings import Backend, FitOptions
from translation import training
from translation.bitext import Bitext
from translation.decoding.channel import NoisyChannel
from translation.decoding.corpus import split_rare_compounds, tokenize_corpus, usual_capitals
from translation.decoding.linked import linked_sides
from translation.decoding.phrase import PhraseTranslator
from translation.decoding.phrase_table import PhraseTable
from translation.decoding.spelling import Spelling, fold
from translation.decoding.text import Language, TextForm
from translation.decoding.translator import Translator, as_lines
from translation.lm.model import LanguageModel
from translation.sentences import Sentences

MODELS: dict[str, type[Translator]] = {"phrase": PhraseTranslator, "ibm2": NoisyChannel}


def fit_translator(
    source: Iterable[str],
    target: Iterable[str],
    *,
    model: Literal["phrase", "ibm2"] = "phrase",
    order: int = 3,
    lm: LanguageModel | None = None,
    languages: tuple[str, str] = ("de", "en"),
    text: TextForm = "auto",
    device: Device = "cpu",
    backend: Backend = "auto",
    **options: Unpack[FitOptions],
) -> Translator:
    """Learn to translate from parallel lines, raw or tokenised.

    The language model is one of `order` on the target lines, unless `lm` gives one of tokenised,
    lower-case text. `options` are those of the aligner's fit.
    """
    check_choice("model", model, MODELS)
    check_choice("text", text, get_args(TextForm))
    device = resolve_device(device)
    rules = [Language(code.lower()) for code in languages]
    progress = options.get("progress", True)
    sources = tokenize_corpus(as_lines(source), rules[0], text, progress)
    targets = tokenize_corpus(as_lines(target), rules[1], text, progress)
    given = Sentences.from_text(map(fold, sources))
    wanted = Sentences.from_text(map(str.lower, targets))
    if rules[0].code == "de":
        given = split_rare_compounds(given, wanted.vocabulary)
    bitext = Bitext(given, wanted)
    if lm is None:
        lm = LanguageModel.fit(bitext.target, order, device=device)

    if model == "ibm2":
        aligner = training.fit(
            bitext, model="ibm2", direction="reverse", device=device, backend=backend, **options
        )
        links = aligner.align(bitext, direction="reverse")
    else:
        aligner = training.fit(bitext, device=device, backend=backend, **options)
        links = aligner.align(bitext)
    if not len(links.source):
        raise InputError("no words could be linked: the corpus is too small to learn from")
    sides = linked_sides(bitext, links, device)
    spelling = Spelling.fit(rules, *sides, usual_capitals(targets))
    if model == "ibm2":
        return NoisyChannel(spelling, lm, aligner, len(bitext.source.ids) / len(bitext.target.ids))
    return PhraseTranslator(spelling, lm, PhraseTable.fit(*sides))
