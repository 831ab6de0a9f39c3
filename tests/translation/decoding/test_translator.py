import json
from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu import BLEU

from latentfit import modelfile
from latentfit.errors import InputError, LatentfitWarning
from latentfit.text import read_lines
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
        (["das", "das " * 10_001], {}, "tokens in line 2"),
        (["das " * 101], {"beam": 10_000}, "tokens in line 1 for a beam"),
    ],
)
def test_bad_input_is_refused(translator, lines, keywords, message):
    with pytest.raises(InputError, match=message):
        translator.translate(lines, **keywords)


@pytest.mark.parametrize("model", ["phrase", "ibm2"])
def test_a_tiny_corpus_with_a_gap_and_a_given_language_model(model):
    lm = LanguageModel.fit(["the house", "a book"], 2, "none")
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


@pytest.fixture
def files(corpus, tmp_path):
    for name, lines in zip(("de", "en"), corpus, strict=True):
        (tmp_path / name).write_text("\n".join(lines), encoding="utf-8")
    return tmp_path / "de", tmp_path / "en", tmp_path / "model"


def test_the_commands(cli, files):
    german, english, model = files
    fitted = cli("translate", "fit", german, english, "--dev", german, english, "-o", model)
    assert "development BLEU" in fitted.out
    text = "Der Hund ist klein.\r\n\r\n".encode("utf-16")
    assert cli("translate", "decode", model, stdin=text).out == "The dog is small.\n\n"
    lists = cli("translate", "decode", model, "--n-best", 2, stdin=text).out.splitlines()
    assert [line.split(" ||| ")[0] for line in lists] == ["0", "0", "1"]
    first = json.loads(cli("translate", "decode", model, "--json", stdin=text).out.split("\n")[0])[
        0
    ]
    weights = Translator.load(model).weights
    assert first["score"] == pytest.approx(sum(weights[k] * v for k, v in first["scores"].items()))


def test_two_ranks_give_the_result_of_one(cli, ranks, files):
    german, english, model = files
    fit = ("translate", "fit", german, english, "--dev", german, english, "--device", "cpu")
    shared = ranks("-m", "latentfit", *fit, "-o", model.with_name("shared"))
    assert shared.splitlines()[:2] == cli(*fit, "-o", model).out.splitlines()[:2]
    alone, together = (Translator.load(path) for path in (model, model.with_name("shared")))
    assert together.weights == pytest.approx(alone.weights, abs=1e-3)


def test_the_commands_refuse_mistakes(cli, files):
    german, english, model = files
    fit = ("translate", "fit", german)
    assert "is an input" in cli(*fit, english, "-o", english, code=1).err
    assert "but - has 1" in cli(*fit, "-", "-o", model, stdin="one line", code=1).err
    plain = ("--model", "ibm2", "--dev", german, english)
    assert "no weights" in cli(*fit, english, *plain, "-o", model, code=1).err
    assert "not a latentfit model" in cli("translate", "decode", german, code=1).err


@pytest.mark.parametrize(("model", "least"), [("phrase", 16), ("ibm2", 11.33)])
def test_bleu_on_europarl(data, model, least):
    def read(name):
        return read_lines(data / "bitext/europarl" / name)

    translator = fit_translator(read("train.de"), read("train.en"), model=model)
    outputs = translator.translate(read("test.de"))
    assert BLEU(tokenize="none", force=True).corpus_score(outputs, [read("test.en")]).score > least
