import json

import pytest

from translation.decoding.translator import Translator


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
    fit = (
        "translate",
        "fit",
        german,
        english,
        "--dev",
        german,
        english,
        "--device",
        "cpu",
        "--json",
    )
    shared = ranks("-m", "latentfit", *fit, "-o", model.with_name("shared"))
    summary = json.loads(cli(*fit, "-o", model).out)
    assert json.loads(shared) | {"weights": None} == pytest.approx(summary | {"weights": None})
    alone, together = (Translator.load(path) for path in (model, model.with_name("shared")))
    assert together.weights == pytest.approx(alone.weights, abs=1e-3)


def test_the_commands_refuse_mistakes(cli, files):
    german, english, model = files
    fit = ("translate", "fit", german)
    assert "is an input" in cli(*fit, english, "-o", english, code=1).err
    assert "but standard input has 1" in cli(*fit, "-", "-o", model, stdin="one line", code=1).err
    plain = ("--model", "ibm2", "--dev", german, english)
    assert "no weights" in cli(*fit, english, *plain, "-o", model, code=1).err
    assert "not a latentfit model" in cli("translate", "decode", german, code=1).err


@pytest.mark.parametrize(
    "options", [("--model", "ibm2"), ("--method", "gradient"), ("--order", 2, "--text", "raw")]
)
def test_other_ways_to_fit(cli, files, options):
    german, english, model = files
    cli("translate", "fit", german, english, "-o", model, *options)
    translated = cli("translate", "decode", model, stdin="Das Haus ist klein.").out
    assert translated == "The house is small.\n"


def test_a_language_model_of_other_text(cli, files, tmp_path):
    german, english, model = files
    fit = ("translate", "fit", german, english, "-o", model, "--lm", tmp_path / "lm")
    cli("lm", "fit", english, "-o", tmp_path / "lm")
    assert "the language model lacks" in cli(*fit).err
    cli("lm", "fit", english, "-o", tmp_path / "lm", "--tokenize", "en")
    assert cli(*fit).err == ""
    assert cli("translate", "decode", model, stdin="Er liest.").out == "He reads.\n"


def test_a_fit_resumes_from_its_checkpoint(cli, files, tmp_path):
    german, english, model = files
    fit = ("translate", "fit", german, english, "--json", "-o", model)
    whole = cli(*fit).out
    cli(*fit, "--checkpoint", tmp_path / "state", "--max-iter", 2)
    assert any((tmp_path / "state").iterdir())
    assert cli(*fit, "--checkpoint", tmp_path / "state").out == whole
