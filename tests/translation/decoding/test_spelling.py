import unicodedata

import pytest

from translation.decoding.spelling import Spelling, usual_capitals
from translation.decoding.text import Language, is_raw

GERMAN, ENGLISH = Language("de"), Language("en")
WORDS = "herr haus tür arbeit markt politik schule buch rose berg europäische dass die eu berlin"
COUNTS = dict.fromkeys(WORDS.split(), 5)
SPELLING = Spelling(GERMAN, ENGLISH, COUNTS, frozenset({"berlin"}), {})


@pytest.mark.parametrize("line", ["Das Haus .", "das haus ist klein.", "ja, gut", "wo?"])
def test_raw_lines_are_recognised(line):
    assert is_raw(line)
    assert not is_raw(line, "tokenized")


@pytest.mark.parametrize("line", ["das haus .", "das haus", "a , b usw.", "nr. 4 hat 2,5 %", ""])
def test_tokenised_lines_are_recognised(line):
    assert not is_raw(line)
    assert is_raw(line, "raw")


@pytest.mark.parametrize(
    ("line", "tokens"),
    [
        ("Die Haustür.", "die haus tür ."),
        ("Arbeitsmarktpolitik", "arbeit markt politik"),
        ("Schulbuch", "schule buch"),
        ("europäischem", "europäische"),
        ("EU-Politik", "eu politik"),
        ("„Daß“", '" dass "'),
        (unicodedata.normalize("NFD", "Tür"), "tür"),
        ("Haus\u00adtür", "haus tür"),
        ("Rosenberg", "rosenberg"),
        ("Herr Rosenhaus", "herr rosenhaus"),
        ("Klaus Rosenhaus", "klaus rosenhaus"),
        ("Hausdie", "hausdie"),
        ("Müller-Lüdenscheidt", "müller-lüdenscheidt"),
        ("12:30, 3,5 H-02/00", "12:30 , 3,5 h-02/00"),
        (
            "a@example.org, https://example.org/a?b=1.",
            "a@example.org , https://example.org/a?b=1 .",
        ),
    ],
)
def test_preparing(line, tokens):
    assert SPELLING.prepare(line, "auto").tokens == tokens.split()


@pytest.mark.parametrize(
    ("line", "words", "finished"),
    [
        ("Ja.", "yes , i know ( a little ) . do you ?", "Yes, I know (a little). Do you?"),
        ("Ja.", '" the council \' s " view', '"The council\'s" view'),
        ("Herr McGroß, EU, Berlin", "mr mcgross , eu , berlin", "Mr McGroß, EU, Berlin"),
        ("herr mcgroß , eu", "mr mcgross , i", "mr mcgroß , i"),
        ("Ja <b> &amp;", "a &amp; b", "A &amp; b"),
        ("www.example.org.", "www.example.org .", "www.example.org."),
    ],
)
def test_finishing(line, words, finished):
    assert SPELLING.finish(words.split(), SPELLING.prepare(line, "auto")) == finished


def test_capitals_are_learned_from_inside_sentences():
    lines = ["The house in Berlin", "The House is in Berlin", "In the house"]
    assert usual_capitals(lines) == {"berlin": "Berlin"}
