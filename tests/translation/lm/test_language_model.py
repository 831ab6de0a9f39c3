import math
from collections import Counter

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from latentfit.errors import InputError
from latentfit.text import read_lines
from translation.lm.model import LanguageModel

words = st.sampled_from(["a", "b", "c", "d", "<s>", "</s>", "\\<s>", "<unk>", "x\u00a0y"])
sentences = st.lists(words, max_size=7)
corpora = st.lists(sentences, min_size=1, max_size=8).filter(any)


def textbook_kneser_ney(corpus, order):
    """P(word | context) by the recursion of Chen and Goodman, over dictionaries."""
    padded = [("START", *sentence, "END") for sentence in corpus]
    raw = Counter(
        s[t - n : t]
        for s in padded
        for n in range(1, order + 1)
        for t in range(max(n, 2), len(s) + 1)
    )
    left = Counter(gram[1:] for gram in raw)
    count = {g: c if len(g) == order or g[0] == "START" else left[g] for g, c in raw.items()}
    size = len({word for sentence in corpus for word in sentence} | {"END", "<unk>"})

    def discount(gram):
        n = Counter(c for g, c in count.items() if len(g) == len(gram))
        discounts = [0.5, 1, 1.5]
        if n[1] and n[2] and n[3]:
            found = [k - (k + 1) * n[1] / (n[1] + 2 * n[2]) * n[k + 1] / n[k] for k in (1, 2, 3)]
            discounts = found if min(found) > 0 else discounts
        return discounts[min(count[gram], 3) - 1]

    def prob(word, context):
        lower = prob(word, context[1:]) if context else 1 / size
        seen = [gram for gram in count if gram[:-1] == context]
        if not seen:
            return lower
        gram = (*context, word)
        own = count[gram] - discount(gram) if gram in count else 0
        return (own + lower * sum(map(discount, seen))) / sum(count[gram] for gram in seen)

    return prob


@given(corpora, sentences, st.integers(1, 5))
def test_kneser_ney_equals_the_textbook_recursion(device, corpus, sentence, order):
    prob = textbook_kneser_ney(corpus, order)
    known = {word for line in corpus for word in line}
    padded = ("START", *(word if word in known else "<unk>" for word in sentence), "END")
    expected = sum(
        math.log(prob(padded[t], padded[max(0, t - order + 1) : t])) for t in range(1, len(padded))
    )
    model = LanguageModel.fit(corpus, order, device=device)
    assert model.log_prob([sentence]).item() == pytest.approx(expected, abs=1e-9)


@given(corpora, sentences, st.integers(1, 5), st.sampled_from(["kneser-ney", "none"]))
def test_every_distribution_sums_to_one(device, corpus, beginning, order, smoothing):
    model = LanguageModel.fit(corpus, order, smoothing, device)
    for context in (beginning, corpus[0], corpus[0][:1]):
        assert sum(model.next_word(context).values()) == pytest.approx(1)


def test_maximum_likelihood_is_a_distribution_over_sentences(device):
    model = LanguageModel.fit(["a b c", "a b d", "a b c", "b d"], 3, "none", device)
    probs = model.log_prob(["a b c", "a b d", "b d", "b c", "a b", "z"]).exp()
    assert probs.tolist() == pytest.approx([1 / 2, 1 / 4, 1 / 4, 0, 0, 0])


def test_reserved_names_in_the_text_are_ordinary_words(device):
    odd = LanguageModel.fit(["<s> a </s>", "a \\<s> <UNK>"], device=device)
    plain = LanguageModel.fit(["x a y", "a z w"], device=device)
    torch.testing.assert_close(odd.log_prob(["</s> <s> a <UNK>"]), plain.log_prob(["y x a w"]))
    assert odd.log_prob(["a <unk>"]) == odd.log_prob(["a never-seen"])


def test_europarl_perplexity_is_kenlms(data, device):
    model = LanguageModel.fit(read_lines(data / "bitext/europarl/train.en"), device=device)
    result = model.evaluate(read_lines(data / "bitext/europarl/test.en"))
    assert result.unknown_words == 328
    assert result.perplexity == pytest.approx(100.209, abs=1e-3)
    assert result.perplexity_without_unknown == pytest.approx(87.517, abs=1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([],), "no words"),
        ((["", " "],), "no words"),
        (("a b",), "not one string"),
        ((["a"], 6), "order must be from 1 to 5"),
        ((["a"], 3, "witten-bell"), "smoothing must be"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        LanguageModel.fit(*arguments)
