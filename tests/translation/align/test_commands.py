import json
import math
from pathlib import Path

import pytest
import torch

import translation
from latentfit import checkpoints
from tests.translation.align.cases import toy_corpus
from translation import Aligner, read_bitext, write_links

SCRIPTS = Path(__file__).parents[3] / "scripts"


@pytest.fixture
def corpus(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bitext, truth = toy_corpus()
    write_links(truth, "gold")
    pairs = zip(bitext.source, bitext.target, strict=True)
    Path("corpus").write_text("".join(f"{' '.join(s)} ||| {' '.join(t)}\n" for s, t in pairs))
    return Path("corpus")


def test_train_save_load_and_score(cli, corpus):
    trained = cli(
        "align", "-", "-o", "model", "--scores", "scores", stdin=corpus.read_text() + "\n"
    )
    assert trained.out.count("\n") == 301 and trained.err.count("warning") == 1
    assert cli("align", corpus, "--load", "model").out + "\n" == trained.out
    scores = [
        list(map(float, line.split("\t"))) for line in Path("scores").read_text().splitlines()
    ]
    assert min(map(min, scores[:-1])) > 0 and scores[-1] == [-math.inf] * 2
    summary = json.loads(cli("links", "score", "-", "gold", "--json", stdin=trained.out).out)
    assert summary["aer"] < 1 and summary["pairs"] == 300


def test_the_summary_as_json(cli, corpus):
    summary = json.loads(cli("align", corpus, "--json", "--links", "links").out)
    assert summary["links"] == len(Path("links").read_text().split())
    assert summary["log_likelihood"] == translation.fit(read_bitext(corpus)).report.log_likelihood


def test_the_two_directions_combine_as_the_default_does(cli, corpus):
    ibm2 = "align", corpus, "--model", "ibm2", "--max-iter", 1
    for direction in ("forward", "reverse"):
        cli(*ibm2, "--direction", direction, "--links", direction)
    assert cli("links", "symmetrize", "forward", "reverse").out == cli(*ibm2).out


def test_swapped_gold_is_pointed_out(cli, corpus):
    Path("found").write_text("0-1 1-2 2-0\n" * 30)
    Path("gold").write_text("1-0 2-1 0-2\n" * 30)
    assert "--swap-gold" in cli("links", "score", "found", "gold").err
    assert cli("links", "score", "found", "gold", "--swap-gold").out.startswith("AER 0.00")


def test_blank_lines_after_the_gold_are_not_scored(cli, corpus):
    Path("found").write_text("0-0\n" * 5)
    assert cli("links", "score", "found", "-", stdin="0-0\n\n\n").out.startswith("AER 0.00")


def test_the_lexicon_after_more_training(cli, corpus):
    cli("align", corpus, "-o", "model")
    cli("align", "-", "--load", "model", "--train", "-o", "more", stdin="=A1 <eps> ||| =A1 x\n" * 9)
    rows = [line.split("\t") for line in cli("lexicon", "more", "--top", 1).out.splitlines()]
    assert rows[0] == ["word", "translation", "probability", "expected_count"]
    best = {word: translated for word, translated, _, _ in rows[1:]}
    assert best == {f"s{k}": f"t{k}" for k in range(60)} | {"'=A1": "'=A1", "<eps>": "x"}

    lines = cli("lexicon", "more", "--format", "fast_align").out.splitlines()
    table = {(a, b): math.exp(float(value)) for a, b, value in map(str.split, lines)}
    assert table["=A1", "=A1"] > 0.9 and table["\\<eps>", "x"] > 0.9
    assert sum(p for (word, _), p in table.items() if word == "<eps>") == pytest.approx(1, 1e-4)


def test_a_plot_keeps_words_as_text(cli, corpus):
    corpus.write_text("$x^$ <b> ||| a b\n")
    Path("links").write_text("0-0 1-1\n")
    cli("links", "plot", "links", corpus, "--gold", "links", "-o", "pair.svg")
    assert "$x^$" in Path("pair.svg").read_text()
    assert (
        "no line 2" in cli("links", "plot", "links", corpus, "--line", 2, "-o", "p.png", code=1).err
    )
    assert "outside" in cli("links", "plot", "gold", corpus, "-o", "p.png", code=1).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["corpus", "-o", "corpus"], "would be overwritten"),
        (["corpus", "--train"], "--load"),
        (["corpus", "--load", "gold"], "not a latentfit model"),
        (["corpus", "--load", "gold", "--model", "ibm1"], "--load reads an old one"),
        (["corpus", "--direction", "forward", "--threshold", 0.3], "only one of"),
        (["corpus", "--regularizer", "uniform"], "options of ibm2"),
        (["gold"], "line 1"),
        (["-"], "no pair"),
    ],
)
def test_a_mistake_is_one_line(cli, corpus, arguments, message):
    done = cli("align", *arguments, code=1)
    assert message in done.err and done.err.count("\n") == 1 and not done.out


def test_two_ranks_print_what_one_does(cli, ranks, corpus):
    assert ranks("-m", "latentfit", "align", corpus, "--device", "cpu") == cli("align", corpus).out


@pytest.mark.parametrize(
    ("model", "method", "lines"),
    [("hmm", "em", 41), ("ibm2", "gradient", 1)],  # 1: an empty shard
)
def test_the_training_script_on_two_ranks(ranks, corpus, model, method, lines):
    corpus.write_text("".join(corpus.read_text().splitlines(keepends=True)[:lines]))
    options = "--model", model, "--method", method, "--max-iter", 3
    ranks(SCRIPTS / "train_aligner.py", corpus, "-o", "model", *options)
    bitext = read_bitext(corpus)
    alone = translation.fit(bitext, model, method=method, max_iter=3)
    found, expected = (aligner.log_prob(bitext) for aligner in (Aligner.load("model"), alone))
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


def test_a_killed_fit_resumes_to_the_same_model(corpus, monkeypatch):
    bitext, m_step, steps = read_bitext(corpus), Aligner.m_step, []
    expected = translation.fit(bitext)

    def die_at_the_fifth(aligner, totals):
        steps.append(aligner.model)
        if len(steps) == 5:
            raise MemoryError
        m_step(aligner, totals)

    monkeypatch.setattr(Aligner, "m_step", die_at_the_fifth)
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_SAVES", 0)
    with pytest.raises(MemoryError):
        translation.fit(bitext, checkpoint="folder")
    resumed = translation.fit(bitext, checkpoint="folder")
    assert len(steps) == 7  # of the six updates, only the fifth ran twice
    torch.testing.assert_close(resumed.state_dict(), expected.state_dict(), rtol=0, atol=0)
