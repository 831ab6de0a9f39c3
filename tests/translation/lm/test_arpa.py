import gzip
import json
import math
from contextlib import suppress

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from latentfit.errors import InputError
from latentfit.text import read_lines
from translation.lm.model import LanguageModel

# As other programs write them: a preamble, no <unk>, back-offs left out, and "a b" pruned away.
FOREIGN = """made by another toolkit

\\data\\
ngram 1=4
ngram 2=2
ngram 3=1

\\1-grams:
-0.5\tb
-99\t<s>\t-0.1
-0.4\ta\t-0.2
-0.6\t</s>

\\2-grams:
-0.25\tb </s>
-0.3\t<s> a\t-0.05

\\3-grams:
-0.15\t<s> a b

\\end\\
"""


def load(folder, content):
    path = folder / "model.arpa"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return LanguageModel.load(path)


def entries(path):
    rows = [line.split("\t") for line in read_lines(path) if "\t" in line]
    return {row[1]: [float(number) for number in row[::2]] for row in rows}


def test_our_file_equals_kenlms(data, tmp_path):
    text = read_lines(data / "bitext/europarl/train.en")[:300]
    LanguageModel.fit(text).save(tmp_path / "ours.arpa")
    ours, theirs = entries(tmp_path / "ours.arpa"), entries(data / "bitext/reference/first300.arpa")
    assert ours.keys() == theirs.keys()
    assert max(abs(a - b) for k in ours for a, b in zip(ours[k], theirs[k], strict=True)) < 1e-5


@pytest.mark.parametrize("order", [2, 3, 5])
def test_kenlm_reads_our_file_and_gives_our_scores(tmp_path, order):
    kenlm = pytest.importorskip("kenlm")
    model = LanguageModel.fit(["a b c a b", "b c <unk> ä", "", "<s> c a b c </s> <UNK>"], order)
    model.save(tmp_path / "model.arpa")
    theirs = kenlm.Model(str(tmp_path / "model.arpa"))
    text = ["a b c a b c", "ä z b", ""]
    expected = [theirs.score(line) * math.log(10) for line in text]
    assert model.log_prob(text).tolist() == pytest.approx(expected, abs=1e-4)


tokens = st.text("ab\\<>/s1-\u00a0\u2028\x0c", min_size=1, max_size=4) | st.just("\\end\\")


@given(
    st.lists(st.lists(tokens, max_size=5), min_size=1, max_size=5).filter(any),
    st.integers(1, 5),
    st.sampled_from(["kneser-ney", "none"]),
    st.sampled_from(["model.arpa", "model.arpa.gz"]),
)
def test_a_saved_model_gives_the_same_scores(tmp_path_factory, corpus, order, smoothing, name):
    path = tmp_path_factory.mktemp("arpa") / name
    model = LanguageModel.fit(corpus, order, smoothing)
    model.save(path)
    text = [*corpus, corpus[0][::-1], ["new"]]
    loaded = LanguageModel.load(path)
    torch.testing.assert_close(loaded.log_prob(text), model.log_prob(text), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "content",
    [
        FOREIGN,
        FOREIGN.replace("\t", "  ").replace("\n", " \r\n"),
        FOREIGN.replace("=", " = ").replace("\n\n", "\n").rstrip(),
        FOREIGN.encode("utf-16"),
        FOREIGN.partition("\n\n")[2].encode("utf-8-sig"),
        gzip.compress(FOREIGN.encode(), mtime=0),
    ],
    ids=["clean", "spaces", "packed", "utf-16", "bom", "gzip"],
)
def test_another_programs_file_is_read(tmp_path, content):
    scores = load(tmp_path, content).log_prob(["a b", "a a", "z"]) / math.log(10)
    backed_off = -0.3 + (-0.05 - 0.2 - 0.4) + (-0.2 - 0.6)
    assert scores.tolist() == pytest.approx([-0.3 - 0.15 - 0.25, backed_off, -math.inf])


def test_the_unknown_word_may_be_in_capitals(tmp_path):
    model = load(tmp_path, FOREIGN.replace("1=4", "1=5").replace("-0.4\t", "-2 <UNK>\n-0.4\t"))
    scores = model.log_prob(["z", "a b"]) / math.log(10)
    assert scores.tolist() == pytest.approx([-0.1 - 2 - 0.6, -0.7])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("\\data\\", "", "not an ARPA file"),
        ("\\end\\", "", "cut short"),
        ("ngram 2=2", "ngram 2=999999999999999", "line 14: .* heads 2 lines"),
        ("ngram 2=2", "ngram two", "line 5: .* should read like"),
        ("ngram 3=1", "", "line 3: .* must declare"),
        ("\\2-grams:", "\\4-grams:", "line 14: .* should be"),
        ("-0.25", "-0,25", "line 15: .* where a logarithm"),
        ("-0.05", "nan", "line 16: .* where a logarithm"),
        ("-0.25", "0.25", "line 15: .* above 1"),
        ("b </s>", "b", "line 15: .* 2 words"),
        ("b </s>", "z </s>", "line 15: .* not a 1-gram"),
        ("b </s>", "<s> a", "line 15: .* listed twice"),
        ("<s> a b", "a a b", "line 19: .* extends no listed 2-gram"),
        ("\t</s>", "\tc", "does not list </s>"),
    ],
)
def test_a_fault_is_named_with_its_line(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, FOREIGN.replace(old, new))


@given(
    st.text("0123456789.-+eE", min_size=1, max_size=8)
    | st.floats(-200, 200).map(repr)
    | st.sampled_from(["-inf", "-Infinity", "inf", "-1e999", "1e-999", "-.5", "-5."])
)
def test_numbers_are_read_as_python_reads_them(tmp_path_factory, field):
    expected = math.nan
    with suppress(ValueError):
        expected = float(field)
    content, folder = FOREIGN.replace("-0.05", field), tmp_path_factory.mktemp("arpa")
    if expected < 99:
        backoff = load(folder, content).backoffs[-3].item() / math.log(10)
        assert backoff == pytest.approx(expected if expected > -99 else -math.inf, rel=1e-12)
    else:
        with pytest.raises(InputError, match="where a logarithm"):
            load(folder, content)


@given(st.integers(0, len(FOREIGN)), st.integers(0, 30), st.text("\\-1.e \t\nab<s>=", max_size=5))
def test_a_damaged_file_is_refused_or_scores_without_nan(tmp_path_factory, place, cut, inserted):
    damaged = FOREIGN[:place] + inserted + FOREIGN[place + cut :]
    with suppress(InputError):
        assert not load(tmp_path_factory.mktemp("arpa"), damaged).log_prob(["a b a"]).isnan().any()


def test_a_word_that_the_format_cannot_hold_leaves_the_old_file(tmp_path):
    path = tmp_path / "model.arpa"
    path.write_text("old")
    with pytest.raises(InputError, match="'new york'"):
        LanguageModel.fit([["new york"]]).save(path)
    assert path.read_text() == "old"


def test_the_commands(cli, tmp_path):
    path = tmp_path / "model.arpa"
    fitted = cli("lm", "fit", "-", "-o", path, "--smoothing", "none", stdin="a b\na c\n")
    assert "3-grams: 4" in fitted.out
    summary = json.loads(cli("lm", "score", path, "--json", stdin="a b\n").out)
    assert summary["perplexity"] == pytest.approx(2 ** (1 / 3))
    scored = cli("lm", "score", path, "--lines", stdin="a c\n\n")
    assert scored.out == "-0.693147\n-inf\n"
    assert "1 of 2 lines are empty" in scored.err
    assert "no probability" in cli("lm", "score", path, stdin="z\n").out
    assert "is an input" in cli("lm", "fit", path, "-o", path, code=1).err
    assert "only one input" in cli("lm", "score", "-", "-", code=1).err
