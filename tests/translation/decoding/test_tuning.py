import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu import BLEU

from latentfit.errors import InputError
from translation.decoding.bleu import References, log_bleu
from translation.decoding.tuning import tune
from translation.demo import read_pairs


def packed(sentences):
    words = torch.tensor([word for sentence in sentences for word in sentence], dtype=torch.int64)
    return words, torch.tensor([0, *map(len, sentences)]).cumsum(0)


def sacrebleu(outputs, references):
    return BLEU(tokenize="none", force=True).corpus_score(outputs, [references])


@given(
    st.lists(
        st.tuples(
            st.lists(st.integers(-1, 2), max_size=9), st.lists(st.integers(0, 2), min_size=1)
        ),
        min_size=1,
    )
)
def test_bleu_equals_sacrebleus(pairs):
    outputs, references = zip(*pairs, strict=True)
    counter = References(*packed(references), 3)
    ours = counter.statistics(*packed(outputs), torch.arange(len(pairs))).sum(0)
    theirs = sacrebleu(*([" ".join(map(str, s)) for s in side] for side in (outputs, references)))
    assert ours.tolist() == [*theirs.counts, *theirs.totals, theirs.ref_len]
    if all(theirs.counts):
        assert 100 * log_bleu(ours).exp().item() == pytest.approx(theirs.score)


def test_tuning_mends_bad_weights_and_keeps_the_best(phrase):
    phrase = copy.copy(phrase)
    phrase.weights = phrase.weights | {"jumps": 1.0, "turns": 0.0}
    sources, references = (lines * 20 for lines in read_pairs("held_out.txt"))
    rounds = tune(phrase, [*sources, ""], [*references, "unpaired"])
    best = max(rounds, key=lambda tried: tried.bleu)
    assert best.bleu > rounds[0].bleu + 5
    assert phrase.weights == best.weights
    measured = BLEU(lowercase=True).corpus_score(phrase.translate(sources), [references])
    assert measured.score == pytest.approx(best.bleu)


@pytest.mark.parametrize(
    ("source", "reference", "message"),
    [(["a", "b"], ["a"], "2 lines but 1"), ([""], ["a"], "no pair")],
)
def test_a_bad_development_set_is_refused(phrase, source, reference, message):
    with pytest.raises(InputError, match=message):
        tune(phrase, source, reference)
