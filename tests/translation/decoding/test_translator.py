from itertools import product
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from latentfit import modelfile
from latentfit.errors import InputError, LatentfitWarning
from translation.decoding.training import fit_translator
from translation.decoding.translator import Translator
from translation.decoding.tuning import tune
from translation.lm.model import LanguageModel

LINES = [
    "Die alte Katze schläft in der Küche.",
    "",
    "der hund ist klein .",
    "Klaus wohnt in Zürich.",
]
pieces = st.sampled_from([*"aÄß-.,'<>/@1 \t\u00a0\u2028İ", "haus", "Tür", "<s>", "<unk>"])


def test_each_line_comes_back_in_its_place_and_form(translator):
    assert translator.translate(LINES) == [
        "The old cat sleeps in the kitchen.",
        "",
        "the dog is small .",
        "Klaus lives in Zürich.",
    ]


def test_compounds_are_split_and_numbers_copied(phrase):
    assert phrase.translate(["Wo ist der Hausschlüssel?", "Wir haben 12,5 Bücher."]) == [
        "Where is the house key?",
        "We have 12,5 books.",
    ]


def test_the_sentences_of_a_line_are_translated_apart(translator):
    sentences = ["Der Hund ist klein.", "Wo ist der Bahnhof?", "Er liest ein Buch."]
    lists = list(translator.n_best(sentences, 4))
    expected = sorted(
        (
            (sum(one.score for one in parts), " ".join(one.text for one in parts))
            for parts in product(*lists)
        ),
        reverse=True,
    )
    found = next(translator.n_best([" ".join(sentences)], 4))
    assert found[0].text == expected[0][1]
    assert [one.score for one in found] == pytest.approx([row[0] for row in expected[: len(found)]])
    assert len(found) > 1


def test_a_handful_of_pairs_is_enough():
    german = [
        "Das Haus ist klein.",
        "Das Buch ist klein.",
        "Das Haus ist alt.",
        "Ein Buch ist gut.",
    ]
    english = ["The house is small.", "The book is small.", "The house is old.", "A book is good."]
    assert fit_translator(german, english).translate(["Das Buch ist alt."]) == ["The book is old."]


def test_the_other_way_round(corpus):
    translator = fit_translator(*corpus[::-1])
    assert translator.translate(["The house is small."]) == ["Das Haus ist klein."]


@given(st.lists(st.lists(pieces, max_size=12).map("".join), max_size=3))
def test_any_text_gives_one_line_for_each_line(phrase, channel, lines):
    for translator in (phrase, channel):
        outputs = translator.translate(lines, beam=3)
        assert len(outputs) == len(lines)
        assert not any("\n" in output for output in outputs)


def test_threads_and_batches_do_not_change_the_result(translator, corpus, monkeypatch):
    lines = corpus[0][:9]
    alone = [translator.translate([line])[0] for line in lines]
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    assert translator.translate(lines) == alone


def test_a_saved_translator_gives_the_same_lists(translator, tmp_path):
    translator.save(tmp_path / "model")
    loaded = Translator.load(tmp_path / "model")
    assert list(loaded.n_best(LINES, 3)) == list(translator.n_best(LINES, 3))


@pytest.mark.parametrize("name", ["phrase.model", "ibm2.model"])
def test_files_saved_earlier_still_open(name):
    translator = Translator.load(Path(__file__).with_name(name))
    assert translator.translate(["Das Haus ist klein."]) == ["The house is small."]


@pytest.mark.parametrize("name", ["lm.keys", "lm.log_probs", "channel.keys", "channel.targets"])
@pytest.mark.parametrize("damage", [lambda t: t[:-1].flip(0), lambda t: t + 10**6])
def test_inconsistent_arrays_never_reach_a_kernel(phrase, tmp_path, name, damage):
    path = tmp_path / "model"
    phrase.save(path)
    with modelfile.load(path, "translator") as (config, tensors):
        modelfile.save(path, "translator", config, tensors | {name: damage(tensors[name])})
    with pytest.raises(InputError, match="damaged"):
        Translator.load(path)


@pytest.mark.parametrize(
    ("lines", "keywords", "message"),
    [
        ("das haus", {}, "list of strings"),
        ([["das", "haus"]], {}, "list of strings"),
        (["das"], {"beam": 0}, "beam must be"),
        (["das"], {"text": "tidy"}, "text must be"),
        (["das", "das " * 10_001], {}, "tokens in a sentence of line 2"),
        (["das", "x" * 100_001], {}, "characters in line 2"),
        (["das " * 101], {"beam": 10_000}, "line 1, at beam 10000"),
    ],
)
def test_bad_input_is_refused(translator, lines, keywords, message):
    with pytest.raises(InputError, match=message):
        translator.translate(lines, **keywords)


@pytest.mark.parametrize("model", ["phrase", "ibm2"])
def test_a_tiny_corpus_with_a_gap_and_a_given_language_model(model):
    lm = LanguageModel.fit(["the house", "a book", "x"], 2, "none")
    source, target = (
        ["das haus", "das buch", "", "ein buch"],
        ["the house", "the book", "x", "a book"],
    )
    with pytest.warns(LatentfitWarning, match="empty"):
        translator = fit_translator(source, target, model=model, lm=lm)
    assert translator.translate(["ein buch"]) == ["a book"]


@pytest.mark.parametrize("model", ["phrase", "ibm2"])
def test_no_tensor_is_made_on_the_default_device(corpus, model, tmp_path):
    with torch.device("meta"):
        translator = fit_translator(*corpus, model=model)
        if model == "phrase":
            tune(translator, *corpus)
        translator.lm.save(tmp_path / "lm")
        assert sum(LanguageModel.load(tmp_path / "lm").next_word("the").values()) == pytest.approx(
            1
        )
        translator.save(tmp_path / "model")
        loaded = Translator.load(tmp_path / "model")
        assert loaded.translate(["Klaus ist müde."]) == ["Klaus is tired."]
