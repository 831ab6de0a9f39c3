import math
from collections import Counter
from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from translation.bitext import Bitext
from translation.decoding.extraction import MAX_WIDTH, extract, turns
from translation.decoding.linked import linked_sides
from translation.decoding.phrase_table import FEATURES, PhraseTable
from translation.links import Links


def sides(sources, targets, links, device):
    return linked_sides(Bitext(sources, targets), Links.from_lists(links), device)


def extract_all(source, target):
    return extract(source, target, source.words.new_ones(MAX_WIDTH, len(source.words)).bool())


@st.composite
def aligned_pairs(draw):
    m, n = draw(st.integers(1, 6)), draw(st.integers(1, 7))
    return m, n, draw(st.sets(st.tuples(st.integers(0, m - 1), st.integers(0, n - 1)), max_size=6))


def by_definition(m, n, links):
    for (a, b), (c, d) in (
        (s, t) for s in combinations(range(m + 1), 2) for t in combinations(range(n + 1), 2)
    ):
        inside = [j for i, j in links if a <= i < b and c <= j < d]
        closed = all((a <= i < b) == (c <= j < d) for i, j in links)
        if (
            inside
            and closed
            and max(b - a, d - c) <= MAX_WIDTH
            and max(min(inside) - c, d - 1 - max(inside)) <= 2
        ):
            yield a, b, c, d


@given(st.lists(aligned_pairs(), min_size=1, max_size=4))
def test_extraction_equals_the_definition(device, pairs):
    expected, s, t = Counter(), 0, 0
    for m, n, links in pairs:
        expected.update((s + a, s + b, t + c, t + d) for a, b, c, d in by_definition(m, n, links))
        expected.update((s + i, s + i + 1, 0, 0) for i in set(range(m)) - {i for i, _ in links})
        s, t = s + m, t + n
    sources, targets = ([["w"] * pair[side] for pair in pairs] for side in (0, 1))
    spans, reach = extract_all(*sides(sources, targets, [pair[2] for pair in pairs], device))
    assert Counter(zip(*(edge.tolist() for edge in (*spans, *reach)), strict=True)) == expected


def test_turns_follow_the_target_through_the_source(device):
    links = [[(0, 0), (1, 1), (3, 3), (4, 2)]] * 2
    both = sides(["er hat ja brot gekauft"] * 2, ["he has bought bread"] * 2, links, device)
    spans, reach = extract_all(*both)
    single = (spans.widths == 1) & (reach.widths == 1)
    back, straight, ahead = range(3)
    assert turns(*both, spans, reach)[single].tolist() == [straight, straight, back, ahead] * 2


def test_scores_of_a_small_table(device):
    sources = ["das haus", "das buch", "das ist", "5 häuser"] * 2
    targets = ["the house", "the book", "that is", "6 houses"] * 2
    table = PhraseTable.fit(*sides(sources, targets, [[(0, 0), (1, 1)]] * 8, device))

    def words(row, vocabulary):
        return " ".join(vocabulary.words[word] for word in row if word >= 0)

    rows = zip(
        table.phrases.spell(table.sources, MAX_WIDTH), table.targets, table.features, strict=True
    )
    scores = {
        (words(s, table.source_vocabulary), words(t, table.target_vocabulary)): dict(
            zip(FEATURES, f.tolist(), strict=True)
        )
        for s, t, f in rows
    }
    assert scores["das", "the"]["direct"] == pytest.approx(math.log((4 - 0.75) / 6))
    assert scores["das", "the"]["channel"] == pytest.approx(math.log((4 - 0.75) / 4))
    assert scores["das ist", "that is"]["direct_words"] == pytest.approx(math.log(1 / 3))
    assert scores["das ist", "that is"]["channel_words"] == pytest.approx(0)
    assert not any("5" in source for source, _ in scores), "a number must not become another"


def test_a_rare_word_is_never_lost_in_a_phrase(device):
    sources, targets = ["a verbessern", "verbessern"] * 3, ["x", "improve"] * 3
    table = PhraseTable.fit(
        *sides(["a"] * 9 + sources, ["x"] * 9 + targets, [[(0, 0)]] * 15, device)
    )
    assert (table.phrases.spell(table.sources, MAX_WIDTH) >= 0).sum(1).tolist() == [1, 1]
    assert table.targets[:, -1].tolist() == [0, 1]
