import copy

import pytest

from latentfit.errors import InputError
from tests.translation.decoding.test_phrase_table import sides
from translation.decoding import phrase_search
from translation.decoding.extraction import MAX_WIDTH
from translation.decoding.phrase import PhraseTranslator
from translation.decoding.phrase_table import FEATURES, PhraseTable
from translation.decoding.spelling import Spelling
from translation.decoding.text import Language
from translation.lm.model import LanguageModel


def enumerated(translator, tokens):
    """The best score of every output, by trying each phrase in each order that is allowed."""
    table, weights = translator.table, translator.weights
    choices = {}
    rows = table.phrases.spell(table.sources, MAX_WIDTH), table.targets, table.features, table.turns
    for source, target, features, turns in zip(*(row.tolist() for row in rows), strict=True):
        phrase = tuple(table.source_vocabulary.words[word] for word in source if word >= 0)
        words = tuple(table.target_vocabulary.words[word] for word in target if word >= 0)
        score = sum(weights[name] * value for name, value in zip(FEATURES, features, strict=True))
        choices.setdefault(phrase, []).append((words, score, turns))
    for token in tokens:
        choices.setdefault((token,), [((token,), 0, table.usual_turns.tolist())])

    def endings(left, end):
        if not left:
            yield (), 0
        for start in left:
            for stop in range(start + 1, len(tokens) + 1):
                passed = tokens[min(left) : stop]
                is_fixed = "." in passed or "7" in tokens[start:stop]
                if stop - 1 not in left or (
                    start > min(left) and (len(passed) > translator.window or is_fixed)
                ):
                    break
                for words, score, turns in choices.get(tuple(tokens[start:stop]), []):
                    score += weights["phrases"] + weights["words"] * len(words)
                    score += weights["dropped"] * (not words) + weights["jumps"] * abs(start - end)
                    score += weights["turns"] * turns[1 + (start > end) - (start < end)]
                    for rest, more in endings(left - set(range(start, stop)), stop):
                        yield words + rest, score + more

    best = {}
    for words, score in endings(set(range(len(tokens))), 0):
        best[words] = max(score, best.get(words, score))
    best.pop((), None)
    lm = translator.lm.log_prob(list(best)).tolist()
    return {" ".join(words): best[words] + prior for words, prior in zip(best, lm, strict=True)}


@pytest.mark.parametrize("window", [0, 2, 3, 7])
@pytest.mark.parametrize(
    "sentence",
    [
        ",",
        "er hat das buch gelesen",
        "klaus will im haus essen",
        ", dass xy 7 kommt",
        "xy kommt . er liest",
    ],
)
def test_wide_n_best_lists_equal_enumeration(phrase, sentence, window):
    phrase = copy.copy(phrase)
    phrase.window = window
    expected = enumerated(phrase, sentence.split())
    found = next(phrase.n_best([sentence], 30, beam=5000, text="tokenized"))
    assert len({one.text for one in found}) == len(found)
    best = sorted(expected.values(), reverse=True)[:30]
    assert [one.score for one in found] == pytest.approx(best, abs=1e-4)
    assert [expected[one.text] for one in found] == pytest.approx(best, abs=1e-4)
    lm = phrase.lm.log_prob([one.text for one in found]).tolist()
    assert [one.scores["lm"] for one in found] == pytest.approx(lm, abs=1e-4)


@pytest.mark.parametrize(
    ("source", "target", "feature"),
    [
        ("sie hat tee gekauft", "she has bought tea", "jumps"),
        ("er will lesen", "he wants to read", "inserted"),
        ("er liest ja tee", "he reads tea", "dropped"),
    ],
)
def test_words_are_reordered_inserted_and_dropped(device, source, target, feature):
    corpus = [
        ("er hat ja brot gekauft", "he has bought bread", [(0, 0), (1, 1), (3, 3), (4, 2)]),
        ("ja sie hat milch gekauft", "she has bought milk", [(1, 0), (2, 1), (3, 3), (4, 2)]),
        ("sie will ja essen", "she wants to eat", [(0, 0), (1, 1), (3, 3)]),
        ("ja anna will lesen", "anna wants to read", [(1, 0), (2, 1), (3, 3)]),
        ("er liest", "he reads", [(0, 0), (1, 1)]),
        ("trink tee", "drink tea", [(0, 0), (1, 1)]),
    ]
    sources, targets, links = zip(*corpus, strict=True)
    both = sides(sources, targets, links, device)
    spelling = Spelling.fit([Language("de"), Language("en")], *both, {})
    translator = PhraseTranslator(spelling, LanguageModel.fit(targets), PhraseTable.fit(*both))
    best = next(translator.n_best([source], 1))[0]
    assert best.text == target
    assert best.scores[feature] > 0


def test_a_search_that_outgrows_its_arrays_starts_again(phrase, monkeypatch):
    line = "heute kann der lehrer den brief nicht lesen"
    expected = list(phrase.n_best([line], 200, beam=20))
    monkeypatch.setattr(phrase_search, "_FIRST_ROOM", 0)
    assert list(phrase.n_best([line], 200, beam=20)) == expected


def test_many_ties_do_not_stall_the_search(device):
    both = sides(["a", "a"], ["x", "y"], [[(0, 0)]] * 2, device)
    spelling = Spelling.fit([Language("de"), Language("en")], *both, {})
    translator = PhraseTranslator(spelling, LanguageModel.fit(["x", "y"]), PhraseTable.fit(*both))
    found = next(translator.n_best(["a " * 200], 3))
    assert [one.score for one in found] == pytest.approx([found[0].score] * 3)


def test_a_line_of_thousands_of_words(phrase):
    assert phrase.translate(["der hund schläft . " * 500]) == [("the dog sleeps . " * 500).strip()]


@pytest.mark.parametrize(
    "change", [{"lm": 2.0}, {"words": float("nan")}, {"misspelt": 1.0}], ids=str
)
def test_bad_weights_are_refused(phrase, change):
    phrase = copy.copy(phrase)
    phrase.weights = phrase.weights | change
    with pytest.raises(InputError, match="weight"):
        phrase.translate(["das haus"])
