import math
from collections import defaultdict
from itertools import pairwise

import pytest
import torch

import translation
from latentfit import InputError, LatentfitWarning, batches
from latentfit.model import Statistics
from tests.translation.align.cases import toy_corpus
from translation import Bitext, evaluate

MODELS = ["ibm1", "ibm2", "diagonal", "hmm"]


def textbook_em(pairs, iterations, null, learn_positions):
    """EM on dictionaries, from uniform T and D; and the log-likelihood before each update."""
    vocabulary = {word for _, generated in pairs for word in generated}
    table, positions, history = defaultdict(lambda: 1 / len(vocabulary)), {}, []

    def normalised(counts):
        totals = defaultdict(float)
        for (context, _), count in counts.items():
            totals[context] += count
        return {key: count / totals[key[0]] for key, count in counts.items()}

    for _ in range(iterations):
        words, places = defaultdict(float), defaultdict(float)
        history.append(0.0)
        for given, generated in pairs:
            origins = [None] * null + given
            for j, word in enumerate(generated):
                row = j, len(given), len(generated)
                joint = [
                    table[origin, word] * positions.get((row, i), 1 / len(origins))
                    for i, origin in enumerate(origins)
                ]
                history[-1] += math.log(sum(joint))
                for i, origin in enumerate(origins):
                    words[origin, word] += joint[i] / sum(joint)
                    places[row, i] += joint[i] / sum(joint)
        table, positions = normalised(words), normalised(places) if learn_positions else {}
    return table, positions, history


@pytest.mark.parametrize("model", ["ibm1", "ibm2"])
@pytest.mark.parametrize("null", [True, False])
def test_em_equals_the_textbook(device, model, null):
    bitext = toy_corpus(25, words=20)[0]
    pairs = [(t[1:], s + s[:1]) for s, t in zip(bitext.source, bitext.target, strict=True)]
    table, positions, history = textbook_em(pairs, 3, null, model == "ibm2")
    aligner = translation.fit(
        Bitext([s for _, s in pairs], [t for t, _ in pairs]),
        model,
        direction="reverse",
        null=null,
        start="uniform" if model == "ibm2" else None,
        max_iter=3,
        dtype=torch.float64,
        device=device,
    )
    assert [step.log_likelihood for step in aligner.report.history] == pytest.approx(history)
    lexicon = aligner.lexicon("reverse")
    found = {(entry.word, entry.translation): entry.probability for entry in lexicon.entries()}
    if null:
        found |= {(None, w): lexicon.null[k] for w, k in lexicon.generated_vocabulary.ids.items()}
    assert found == pytest.approx(table)
    for ((j, n, m), i), probability in positions.items():
        assert aligner.distortion("reverse", n, m)[j, i + 1 - null].item() == pytest.approx(
            probability
        )


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("ibm1", {}),
        ("ibm2", {}),
        ("ibm2", {"regularizer": "uniform", "strength": 3, "null": False}),
        ("ibm2", {"regularizer": "diagonal"}),
        ("ibm2", {"regularizer": "pooled", "start": "uniform"}),
        ("diagonal", {"agreement": False}),
        ("hmm", {"agreement": False}),
    ],
)
def test_no_em_step_lowers_the_objective(device, model, options):
    aligner = translation.fit(
        toy_corpus(30)[0], model, max_iter=15, dtype=torch.float64, device=device, **options
    )
    first = aligner.report
    second = aligner.fit(toy_corpus(20, seed=1, words=80)[0], max_iter=10).report
    for report in (first, second):
        objectives = [step.objective for step in report.history]
        assert all(after >= before - 1e-6 for before, after in pairwise(objectives))
        assert objectives[-1] > objectives[0]


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("ibm1", {}),
        ("ibm2", {"regularizer": "uniform"}),
        ("diagonal", {"agreement": False}),
        ("hmm", {"agreement": False}),
    ],
)
def test_em_and_gradient_ascent_reach_one_optimum(device, model, options):
    bitext = toy_corpus(60, words=14)[0]
    shared = {"dtype": torch.float64, "device": device, "max_iter": 200, "tol": 1e-3} | options
    em, gradient = (translation.fit(bitext, model, method=m, **shared) for m in ("em", "gradient"))
    assert gradient.report.objective == pytest.approx(em.report.objective, abs=0.1)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    "options", [{}, {"method": "gradient"}, {"method": "gradient", "batch_size": 16, "max_iter": 6}]
)
def test_every_model_finds_the_true_links(device, model, options):
    bitext, truth = toy_corpus()
    aligner = translation.fit(bitext, model, device=device, **options)
    assert evaluate(aligner.align(bitext), truth).aer < 0.02


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("backend", ["torch", "auto"])
def test_chunks_and_back_ends_agree_and_keep_to_the_device(device, monkeypatch, model, backend):
    bitext, unseen = toy_corpus(40)[0], toy_corpus(10, seed=1, words=90)[0]
    expected = translation.fit(bitext, model, dtype=torch.float64).fit(unseen, max_iter=1)
    monkeypatch.setattr(batches, "_budgets", lambda device: (5000, 5000))
    with torch.device("meta"):  # a tensor made without naming its device spoils the result
        aligner = translation.fit(
            bitext, model, dtype=torch.float64, device=device, backend=backend
        )
        aligner.fit(unseen, max_iter=1)
        unseen = toy_corpus(30, seed=2, words=120)[0]
        links, scores = aligner.align(unseen), aligner.pair_scores(unseen)
    torch.testing.assert_close(scores.cpu(), expected.pair_scores(unseen))
    assert evaluate(links, expected.align(unseen)).aer < 0.05  # exact ties may fall either way


def test_results_repeat_exactly(device):
    bitext = toy_corpus()[0]
    torch.use_deterministic_algorithms(True)
    try:
        first, second = (translation.fit(bitext, device=device).state_dict() for _ in range(2))
    finally:
        torch.use_deterministic_algorithms(False)
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
@pytest.mark.parametrize("model", MODELS)
@torch.no_grad()
def test_neither_step_waits_for_the_gpu(model):
    bitext, totals = toy_corpus()[0], Statistics()
    aligner = translation.fit(bitext, model, device="cuda")
    (batch,) = aligner.batches(bitext)
    aligner.e_step(batch, Statistics())
    torch.cuda.set_sync_debug_mode("error")
    try:
        before = aligner.e_step(batch, totals)
        aligner.m_step(totals)
        after = aligner.e_step(batch, Statistics())
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert after != before


def test_a_moved_word_that_is_rare_is_still_linked():
    verbs = [(f"verb{k}", f"action{k}") for k in range(20)] * 3
    bitext = toy_corpus()[0]
    source = [[*words, verb] for words, (verb, _) in zip(bitext.source, verbs, strict=False)]
    target = [[verb, *words] for words, (_, verb) in zip(bitext.target, verbs, strict=False)]
    rest = [list(side)[60:] for side in bitext.sides]
    bitext = Bitext(source + rest[0], target + rest[1])
    links = translation.fit(bitext).align(bitext)
    assert sum((len(words) - 1, 0) in links[k] for k, words in enumerate(source)) >= 54


def test_em_never_leaves_a_start_with_zeros():
    bitext, truth = toy_corpus()
    aligner = translation.fit(bitext, "ibm2", start="first-word", max_iter=20)
    assert aligner.distortion("forward", 5, 5)[:, 1].tolist() == [1.0] * 5
    assert evaluate(aligner.align(bitext, "forward"), truth).aer > 0.7


def test_each_regularizer_pulls_towards_its_target():
    bitext = Bitext(["a b c", "a c d", "b d e"], ["x y", "z x", "y w"])

    def strongly(regularizer):
        aligner = translation.fit(bitext, "ibm2", regularizer=regularizer, strength=1e6, null=False)
        return aligner.distortion("forward", 3, 2)[:, 1:]

    close = {"atol": 1e-4, "rtol": 0}
    torch.testing.assert_close(strongly("uniform"), torch.full((2, 3), 1 / 3), **close)
    torch.testing.assert_close(
        strongly("diagonal"), torch.tensor([[0, 1.0, 0], [0, 0, 1]]), **close
    )
    one_step = translation.fit(bitext, "ibm2", null=False, max_iter=1).distortion("forward", 3, 2)
    torch.testing.assert_close(strongly("pooled"), one_step[:, 1:].mean(0).expand(2, 3), **close)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("method", ["em", "gradient"])
def test_training_goes_on_without_forgetting(device, model, method):
    (old, old_truth), (new, new_truth) = toy_corpus(), toy_corpus(200, 1, 30, first_word=50)
    aligner = translation.fit(old, model, device=device).fit(new, method=method)
    assert evaluate(aligner.align(old), old_truth).aer < 0.02
    assert evaluate(aligner.align(new), new_truth).aer < 0.02
    assert aligner.lexicon().translations("s3")[0] == ("t3", pytest.approx(1, abs=0.1))


def test_a_full_table_keeps_the_closest_pairs(device):
    bitext, truth = toy_corpus()
    with pytest.warns(LatentfitWarning, match="most closely associated"):
        aligner = translation.fit(bitext, max_pairs=400, device=device)
    assert 60 <= aligner.table.coverage.pairs.size <= 400
    assert evaluate(aligner.align(bitext), truth).aer < 0.02


@pytest.mark.parametrize(
    "options",
    [
        {"model": "ibm3"},
        {"direction": "sideways"},
        {"start": "uniform"},
        {"model": "ibm2", "regularizer": "uniform", "strength": -1},
        {"model": "ibm2", "agreement": True},
        {"dtype": torch.float16},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError):
        translation.fit(toy_corpus(3)[0], **options)
