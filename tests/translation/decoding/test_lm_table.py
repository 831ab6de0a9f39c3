import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.translation.lm.test_arpa import FOREIGN, load
from translation.decoding.lm_table import advance, build_table
from translation.lm import symbols
from translation.lm.model import LanguageModel

sentences = st.lists(st.sampled_from("abcd"), max_size=8)


def stepwise(lm, sentence):
    slots, states, state = build_table(lm)
    total = 0.0
    for word in [*symbols.encode(sentence, lm.vocabulary), symbols.END]:
        log_prob, state = advance(slots, states, state, word)
        total += log_prob
    return total


@given(st.lists(sentences, min_size=1, max_size=8).filter(any), sentences, st.integers(1, 5))
def test_the_state_machine_gives_the_models_scores(corpus, sentence, order):
    lm = LanguageModel.fit(corpus, order)
    for words in (sentence, corpus[0]):
        assert stepwise(lm, words) == pytest.approx(lm.log_prob([words]).item(), abs=1e-4)


@pytest.mark.parametrize("sentence", ["ab", "aab", "abab", "ba"])
def test_also_for_a_pruned_model(tmp_path, sentence):
    lm = load(tmp_path, FOREIGN)
    assert stepwise(lm, sentence) == pytest.approx(lm.log_prob([list(sentence)]).item(), abs=1e-5)
