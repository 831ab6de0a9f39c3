from pathlib import Path

import numpy as np
import pytest
import torch

import translation
from latentfit import InputError, modelfile
from tests.translation.align.cases import toy_corpus
from translation import Aligner, Bitext, evaluate

every_model = pytest.mark.parametrize("model", ["ibm1", "ibm2", "diagonal", "hmm"])


@every_model
@pytest.mark.parametrize("null", [True, False])
def test_every_distribution_of_two_pairs_sums_to_one(device, model, null):
    bitext = Bitext(["<eps> NULL", "<s> NULL <unk>"], ["<s> <eps>", "<unk> <eps>"])
    aligner = translation.fit(bitext, model, null=null, device=device)
    for direction in ("forward", "reverse"):
        lexicon = aligner.lexicon(direction)
        np.testing.assert_allclose(np.bincount(lexicon.given, lexicon.probability), 1, 1e-6)
        assert lexicon.null.sum() == pytest.approx(float(null))
        for lengths in [(2, 2), (3, 2), (7, 5)]:
            rows = aligner.distortion(direction, *lengths).cpu()
            torch.testing.assert_close(rows.sum(1), torch.ones(lengths[1]))
            assert null or not rows[:, 0].any()


@every_model
@torch.no_grad()
def test_the_probabilities_of_all_one_word_sentences_sum_to_one(device, model):
    bitext = Bitext(["haus hauses", "ein Haus", "Paris ein"], ["house", "a houses", "a Paris"])
    aligner = translation.fit(bitext, model, dtype=torch.float64, device=device)
    words = aligner.target_vocabulary.words
    for source in ("haus", "ein Paris", "Haus hauses ein"):
        every = Bitext([source] * len(words), words)
        assert aligner.log_prob(every, "forward").exp().sum().item() == pytest.approx(1, 1e-8)


@every_model
@pytest.mark.filterwarnings("ignore:.*empty side")
def test_empty_sides_harm_no_other_pair(device, model):
    bitext, truth = toy_corpus()
    holed = Bitext([[], ["s1", "lone"], *bitext.source, []], [["t1"], [], *bitext.target, []])
    aligner = translation.fit(holed, model, device=device)
    links, scores = aligner.align(holed), aligner.pair_scores(holed)
    assert links[0] == links[1] == links[-1] == []
    assert evaluate(links.between(2, 302), truth).aer < 0.02
    assert scores[[0, 1, -1]].isneginf().all() and scores[2:-1].isfinite().all()
    assert len(aligner.align(Bitext([], []))) == len(aligner.pair_scores(Bitext([], []))) == 0
    assert list(aligner.align(Bitext(["a"], [""]))) == [[]]


@every_model
def test_a_pair_of_1100_tokens_is_aligned(device, model):
    bitext = toy_corpus(3000, words=1100)[0]
    long = [[f"{side}{k}" for k in range(1100)] for side in "st"]
    bitext = Bitext([*bitext.source, long[0]], [*bitext.target, long[1]])
    links = translation.fit(bitext, model, max_iter=2, device=device).align(bitext)
    assert sum(i == j for i, j in links[-1]) > 1050


@every_model
def test_new_words_and_lengths_get_sensible_links(device, model):
    aligner = translation.fit(toy_corpus()[0], model, device=device)
    known = range(20, 34)
    new = Bitext(*([[*(f"{side}{k}" for k in known), f"{side}-new", f"{side}1"]] for side in "st"))
    assert aligner.align(new)[0] == [(k, k) for k in range(16)]
    assert aligner.log_prob(new).isfinite().all()
    assert aligner.posteriors(new.source[0], new.target[0]).diagonal().min() > 0.5


def test_a_handful_of_pairs_is_enough(device):
    french = ["la maison bleue", "la maison", "la fleur", "la fleur bleue", "une maison"]
    english = ["the blue house", "the house", "the flower", "the blue flower", "a house"]
    bitext = Bitext(french, english)
    crossed, straight = [(0, 0), (1, 2), (2, 1)], [(0, 0), (1, 1)]
    links = translation.fit(bitext, device=device).align(bitext)
    assert list(links) == [crossed, straight, straight, crossed, straight]


def test_unseen_words_are_linked_by_stem_and_by_spelling():
    source = ["gartens haus", "gartens baum", "haus baum"] * 5
    target = ["gardens house", "gardens tree", "house tree"] * 5
    aligner = translation.fit(Bitext(source, target), "diagonal")
    crossed = Bitext(["GARTEN Baumes", "Zoë 1999"], ["trees garden", "1999 zoe"])
    assert list(aligner.align(crossed)) == [[(0, 1), (1, 0)]] * 2


def test_one_direction_links_each_generated_word_once():
    aligner = translation.fit(toy_corpus()[0], "ibm1")
    pair = Bitext(["s1 s2"], ["t2 t1 t1"])
    assert aligner.align(pair, "forward")[0] == [(0, 1), (0, 2), (1, 0)]
    assert aligner.align(pair, "reverse")[0] == [(0, 1), (1, 0)]
    with pytest.raises(InputError, match="forward direction alone"):
        translation.fit(pair, "ibm1", direction="forward").align(pair, "both")


@every_model
def test_log_prob_has_the_gradient_of_finite_differences(device, model):
    aligner = translation.fit(
        toy_corpus(8)[0], model, max_iter=1, dtype=torch.float64, device=device
    )
    text = toy_corpus(12)[0]
    aligner.log_prob(text).sum().backward()
    torch.manual_seed(0)
    with torch.no_grad():
        for parameter in aligner.parameters():
            step, values = 1e-6 * torch.randn_like(parameter), []
            for move in (step, -2 * step):
                parameter += move
                values.append(aligner.log_prob(text).sum().item())
            parameter += step
            slope = (parameter.grad * step).sum().item()
            assert (values[0] - values[1]) / 2 == pytest.approx(slope, rel=1e-4, abs=1e-11)


@every_model
def test_a_saved_model_gives_the_same_links_and_scores(tmp_path, model):
    bitext = toy_corpus(50)[0]
    aligner = translation.fit(bitext, model)
    aligner.save(tmp_path / "model")
    loaded = Aligner.load(tmp_path / "model")
    assert loaded.report == aligner.report
    for text in (bitext, toy_corpus(20, seed=1, words=90)[0]):
        assert loaded.align(text) == aligner.align(text)
        assert torch.equal(loaded.log_prob(text), aligner.log_prob(text))


@pytest.mark.parametrize("model", ["ibm2", "hmm"])
def test_the_file_format_still_opens(model):
    aligner = Aligner.load(Path(__file__).parent / f"{model}.model")
    assert aligner.align(Bitext(["ein haus"], ["a house"]))[0] == [(0, 0), (1, 1)]
    assert aligner.lexicon().translations("buch")[0][0] == "book"


@pytest.mark.parametrize(
    "damage",
    [
        lambda tensors, _: tensors["pair_targets"].add_(1000),
        lambda tensors, _: tensors["pair_starts"][1:2].fill_(10**9),
        lambda tensors, _: tensors["table.roots"].fill_(torch.nan),
        lambda tensors, _: tensors.update({"table.roots": tensors["table.roots"].half()}),
        lambda tensors, _: tensors.pop("positions.roots"),
        lambda _, description: description["positions"].update(shapes=[[4000, 4000]] * 5000),
        lambda _, description: description["positions"].update(shapes=[[-3, 2]]),
    ],
)
def test_an_inconsistent_model_file_is_refused(tmp_path, damage):
    tensors, description = translation.fit(toy_corpus(5)[0], "ibm2").state()
    damage(tensors, description)
    modelfile.save(tmp_path / "model", "aligner", description, tensors)
    with pytest.raises(InputError):
        Aligner.load(tmp_path / "model")
