import unicodedata

import pytest
from sacremoses import MosesDetokenizer, MosesTokenizer

from latentfit.text import read_lines
from translation.decoding.corpus import guess_language, split_rare_compounds, usual_capitals
from translation.decoding.spelling import Spelling
from translation.decoding.text import Language, split_sentences
from translation.sentences import Sentences
from translation.vocabulary import Vocabulary

GERMAN, ENGLISH = Language("de"), Language("en")
WORDS = "herr haus tür arbeit markt politik schule buch rose berg europäische dass die eu berlin"
COUNTS = dict.fromkeys([*WORDS.split(), "frau", "koch", "pfarrer", "verbot", "oberhaus"], 5)
SPELLING = Spelling(GERMAN, ENGLISH, COUNTS, frozenset({"berlin"}), frozenset({"pfarrer"}), {})


@pytest.mark.parametrize("line", ["Das Haus .", "das haus ist klein.", "ja, gut", "wo?"])
def test_raw_lines_are_recognised(line):
    assert GERMAN.is_raw(line)
    assert not GERMAN.is_raw(line, "tokenized")


@pytest.mark.parametrize(
    "line", ["das haus .", "das haus", "a , b usw.", "nr. 4 hat 2,5 %", "artikel 13.", "a usw.", ""]
)
def test_tokenised_lines_are_recognised(line):
    assert not GERMAN.is_raw(line)
    assert GERMAN.is_raw(line, "raw")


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
        ("Herr Koch, Herr Pfarrer", "herr Koch , herr pfarrer"),
        ("dass die Frau Koch", "dass die frau koch"),
        ("Oberhausen", "oberhausen"),
        ("Hausverbote", "haus verbot"),
        ("CO2-Politik", "co2 politik"),
        ("die tür. die rose.", "die tür . die rose ."),
        ("Haus👨\u200d🔧!", "haus 👨\u200d🔧 !"),
        ("Tuer, Mueller", "tür , mueller"),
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
        (
            "Ja (gut). Du?",
            "yes , i know ( a little ) . | do you",
            "Yes, I know (a little). Do you?",
        ),
        ("Danke!", ", thank you .", "Thank you!"),
        ("„Ja. Gut.“", '" yes . | good . "', '"Yes. Good."'),
        (
            "Mai",
            "may we go to france on 1 may at 2 p.m. or",
            "May we go to France on 1 May at 2 p.m. or",
        ),
        ("iPhone", "iphone", "iPhone"),
        ("Ja", "5 € or $ 6", "5 € or $6"),
        ("Ja", '" the council \' s " view', '"The council\'s" view'),
        ("Herr McGroß, EU, Berlin", "mr mcgross , eu , berlin", "Mr McGroß, EU, Berlin"),
        ("herr mcgroß , eu", "mr mcgross , i", "mr mcgroß , i"),
        ("Ja <b> &amp; b", "a &amp; b", "A &amp; b"),
        ("www.example.org.", "www.example.org .", "www.example.org."),
    ],
)
def test_finishing(line, words, finished):
    sentences = [sentence.split() for sentence in words.split("|")]
    assert SPELLING.finish(sentences, SPELLING.prepare(line, "auto")) == finished


def test_capitals_are_learned_from_inside_sentences():
    lines = ["The house in Berlin", "The House is in Berlin", "In the house"]
    assert usual_capitals(lines) == {"berlin": "Berlin"}


@pytest.mark.parametrize(
    "sentences",
    [
        ["Ja.", "Nein!", "Wer?"],
        ["Am 3. Mai kam z. B. Dr. Koch (Abs. 2)."],
        ['"Wo bist du?", fragte er.', '"Hier."', "(Beifall.)", "Gut"],
    ],
)
def test_raw_lines_are_cut_into_sentences(sentences):
    tokens = GERMAN.tokenize(" ".join(sentences), raw=True)
    assert split_sentences(tokens) == [GERMAN.tokenize(one, raw=True) for one in sentences]


@pytest.mark.parametrize("code", ["de", "en"])
def test_tokens_are_those_of_the_moses_rules(data, code):
    lines = read_lines(data / f"bitext/europarl/test.{code}")
    raw = [MosesDetokenizer(code).detokenize(line.split()) for line in lines[:400]]
    moses = MosesTokenizer(code)
    for line in (line for line in raw if "/" not in line):
        assert Language(code).tokenize(line, raw=True) == moses.tokenize(line, escape=False)


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("Das Haus ist klein.", "de"),
        ("the house is small .", "en"),
        ("La maison est petite.", "fr"),
        ("La casa è piccola.", "it"),
        ("La casa es pequeña.", "other"),
        ("", "other"),
    ],
)
def test_the_language_is_guessed(line, code):
    assert guess_language([line]).code == code


def test_rare_compounds_are_learned_from_their_parts():
    lines = ["haus tür rosen haustür"] * 5 + ["türhaus - eu-haus", "", "rosenhaus rosenhaustür"]
    split = split_rare_compounds(Sentences.from_text(lines), Vocabulary(["rosenhaus"]))
    assert [" ".join(words) for words in split][4:] == [
        "haus tür rosen haustür",
        "tür haus - eu haus",
        "",
        "rosenhaus rosen haustür",
    ]
