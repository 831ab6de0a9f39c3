import pytest
from sacrebleu import BLEU

from latentfit.text import read_lines
from translation.decoding.training import fit_translator

GLOSS = 11.33


@pytest.fixture(scope="module")
def read(data):
    return lambda name: read_lines(data / "bitext/europarl" / name)


@pytest.fixture(scope="module")
def europarl(read):
    return fit_translator(read("train.de"), read("train.en"))


def bleu(translator, read):
    outputs = translator.translate(read("test.de"))
    return BLEU(tokenize="none", force=True).corpus_score(outputs, [read("test.en")]).score


def test_the_default_weights_give_a_bleu_of_20(europarl, read):
    assert bleu(europarl, read) > 20


def test_the_plain_noisy_channel_beats_a_gloss(read):
    assert bleu(fit_translator(read("train.de"), read("train.en"), model="ibm2"), read) > GLOSS


@pytest.mark.parametrize(
    ("line", "parts"),
    [
        ("Das ist eine gute Frage. Vielen Dank!", ["a good question. Thank you", "!"]),
        ("Herr Koch zahlte Frau Quastenberg 1.250 Euro.", ["Mr Koch", "Mrs Quastenberg", "1.250"]),
        ("Wir brauchen einen Klimaschutzplan für Frankreich.", ["climate", "plan", "France."]),
        ("Sie verkauften 1.250 Autos für 3,5 Millionen Euro.", ["1.250 cars"]),
        ("Er sagte „nein“ (in Berlin).", ['"no"', "(in Berlin)."]),
        ("Das Problem ist das System in Österreich.", [" problem", " system", "Austria"]),
    ],
)
def test_raw_german(europarl, line, parts):
    translated = europarl.translate([line])[0]
    assert [part for part in parts if part not in translated] == [], translated
