from unittest.mock import patch

import torch
from hypothesis import given
from hypothesis import strategies as st

from translation.ngrams import ROOT, Ngrams

corpora = st.lists(st.lists(st.integers(0, 3), max_size=6), min_size=1, max_size=6)


def collect(sentences, order=4):
    words = torch.tensor([word for sentence in sentences for word in sentence], dtype=torch.int64)
    offsets = torch.tensor([0, *map(len, sentences)]).cumsum(0)
    return *Ngrams.collect(words, offsets, 4, order), words, offsets


def spelled(ngrams, nodes):
    return [tuple(w for w in row if w >= 0) for row in ngrams.spell(nodes, 4).tolist()]


@given(corpora)
def test_nodes_spell_the_words_that_end_at_each_token(sentences):
    ngrams, nodes, words, offsets = collect(sentences)
    ngrams.check()
    assert torch.equal(ngrams.find(words, offsets, 4), nodes)
    for n in range(1, 5):
        expected = [
            tuple(s[t - n : t]) if t >= n else () for s in sentences for t in range(1, len(s) + 1)
        ]
        assert spelled(ngrams, nodes[n - 1]) == expected


@given(corpora, st.integers(1, 4))
def test_pruning_keeps_the_chosen_and_suffixes_skip_what_is_gone(sentences, step):
    ngrams = collect(sentences)[0]
    chosen = torch.arange(len(ngrams))[::step]
    pruned, renumbered = ngrams.pruned(chosen)
    pruned.check()
    assert spelled(pruned, renumbered) == spelled(ngrams, chosen)
    listed = spelled(pruned, torch.arange(len(pruned)))
    longest = [next((g[k:] for k in range(1, len(g)) if g[k:] in listed), ()) for g in listed]
    assert spelled(pruned, pruned.suffixes()) == longest


def test_an_unknown_word_matches_nothing():
    ngrams = collect([[0, 3, 1, 0]])[0]
    nodes = ngrams.find(torch.tensor([1, -1, 0]), torch.tensor([0, 3]), 2)
    assert nodes.tolist() == [[2, ROOT, 1], [ROOT] * 3]


@given(corpora, st.integers(1, 3))
def test_the_kernel_finds_what_tensor_operations_find(sentences, threads):
    ngrams = collect(sentences)[0]
    prefixes, words = torch.cartesian_prod(torch.arange(len(ngrams)), torch.arange(-1, 4)).T
    expected = ngrams.child(prefixes, words)
    with patch.multiple("translation.ngrams", _MANY=0, thread_count=lambda: threads):
        assert torch.equal(ngrams.child(prefixes, words), expected)
