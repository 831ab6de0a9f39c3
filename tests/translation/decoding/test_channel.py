import copy
from itertools import product

import numpy as np
import pytest
from scipy.stats import poisson

from translation.bitext import Bitext
from translation.decoding.channel import FLOOR


def enumerated(channel, tokens):
    """Every candidate sentence, as (objective, objective summed over alignments, words)."""
    lexicon = channel.aligner.lexicon("reverse")
    english, german = lexicon.given_vocabulary.words, lexicon.generated_vocabulary.words
    pairs = zip(lexicon.given, lexicon.generated, lexicon.probability, strict=True)
    table = {(english[e], german[g]): p for e, g, p in pairs}
    table |= {(None, g): p for g, p in zip(german, lexicon.null, strict=True)}
    table |= {(token, token): 1.0 for token in tokens if token not in german}
    results = []
    for length in channel.candidate_lengths(len(tokens)):
        d = channel.aligner.distortion("reverse", length, len(tokens)).numpy().clip(min=FLOOR)
        outputs = list(product(channel.candidate_words(tokens), repeat=length))
        t = np.array(
            [[[table.get((e, g), 0.0) for e in (None, *out)] for g in tokens] for out in outputs]
        )
        terms = t.clip(min=FLOOR) * d
        prior = channel.lm.log_prob(outputs).numpy()
        prior += poisson.logpmf(len(tokens), channel.length_ratio * length)
        best, summed = (prior + np.log(over).sum(1) for over in (terms.max(2), terms.sum(2)))
        results += zip(best, summed, outputs, strict=True)
    return sorted(results, reverse=True)


@pytest.mark.parametrize(
    "sentence",
    [
        "hund",
        "er schläft",
        "buch gelesen .",
        "morgen kommt klaus",
        "der der hund",
        "sie hat brot gekauft",
    ],
)
def test_a_wide_beam_equals_enumeration(channel, sentence):
    narrow = copy.copy(channel)
    narrow.words_per_token, narrow.n_fillers = (1, 2) if sentence.count(" ") > 2 else (2, 2)
    n = 6
    expected = enumerated(narrow, sentence.split())[:n]
    found = next(narrow.n_best([sentence], n, beam=4000))
    objectives = [sum(one.scores[k] for k in ("lm", "length", "best_alignment")) for one in found]
    assert sorted(objectives, reverse=True) == pytest.approx([row[0] for row in expected], abs=1e-4)
    rescored = sorted(expected, key=lambda row: -row[1])
    assert [one.score for one in found] == pytest.approx([row[1] for row in rescored], abs=1e-4)
    assert found[0].text == " ".join(rescored[0][2])


def test_the_channel_score_is_the_aligners_likelihood(channel):
    source = "der hund sieht das kind ."
    best = next(channel.n_best([source], 1))[0]
    expected = channel.aligner.log_prob(Bitext([source], [best.text]), "reverse").item()
    assert best.scores["channel"] == pytest.approx(expected, abs=1e-3)


def test_lengths_never_seen_in_training_are_translated(channel):
    source = "der hund trinkt wasser und die katze trinkt milch und der mann liest die zeitung ."
    words = channel.translate([source])[0].split()
    assert [word for word in words if word in ("dog", "cat", "man")] == ["dog", "cat", "man"]
