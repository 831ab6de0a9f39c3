import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import translation
from latentfit.text import read_lines
from translation import Bitext, evaluate, read_links


@pytest.fixture(scope="module")
def corpora(data):
    europarl, hansards = data / "bitext" / "europarl", data / "bitext" / "hansards"
    sides = [
        read_lines(europarl / f"gold.{language}") + read_lines(europarl / f"train.{language}")
        for language in ("de", "en")
    ]
    pairs = [line.split(" ||| ") for line in read_lines(hansards / "corpus.fr-en")]
    return {
        "europarl": (sides, read_links(europarl / "gold.links")),
        "hansards": (list(zip(*pairs, strict=True)), read_links(hansards / "gold.links")),
    }


@pytest.mark.parametrize(
    ("corpus", "pairs", "model", "limits"),
    [
        ("europarl", None, "ibm2", {"forward": 39.0, "reverse": 41.1}),  # Thot's
        ("europarl", None, "diagonal", {"both": 25.0}),
        ("europarl", None, "hmm", {"both": 17.0}),
        ("hansards", None, "diagonal", {"both": 12.5}),
        ("hansards", None, "hmm", {"both": 6.0}),
        ("europarl", 1500, "hmm", {"both": 23.0}),  # eflomal has 28 to 29
        ("hansards", 1500, "hmm", {"both": 10.0}),  # and 15 to 16
    ],
)
def test_alignment_error_rate(corpora, device, corpus, pairs, model, limits):
    sides, gold = corpora[corpus]
    aligner = translation.fit(Bitext(*(side[:pairs] for side in sides)), model, device=device)
    scored = Bitext(*(side[: len(gold.sure)] for side in sides))
    for direction, limit in limits.items():
        assert 100 * evaluate(aligner.align(scored, direction), *gold).aer <= limit


def test_scores_tell_shuffled_pairs_from_true_ones(corpora, device):
    (source, target), _ = corpora["europarl"]
    first, second = np.random.default_rng(0).integers(len(source), size=(2, 3000))
    mixed = Bitext(source + [source[k] for k in first], target + [target[k] for k in second])
    for scores in translation.fit(mixed, device=device).pair_scores(mixed).T.cpu():
        assert roc_auc_score(np.arange(len(mixed)) < len(source), scores) >= 0.98
