import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentfit import InputError, LatentfitWarning
from translation import Bitext, read_bitext
from translation.sentences import Sentences, split_tokens
from translation.stems import Stemmer, spelling

stem = Stemmer([]).stem

CLEAN = "das haus ||| the house\nschön ||| so nice\n"


def pairs_of(bitext):
    return list(zip(bitext.source, bitext.target, strict=True))


def read(tmp_path, *contents):
    paths = [tmp_path / str(number) for number in range(len(contents))]
    for path, content in zip(paths, contents, strict=True):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return pairs_of(read_bitext(*paths))


@pytest.mark.parametrize(
    "contents",
    [
        [CLEAN.replace(" |||", "|||")],
        [CLEAN.replace(" ||| ", "\t")],
        [CLEAN.replace(" ||| ", "\t|||\t")],
        [CLEAN.replace(" ||| ", "\t").replace("\n", "\t\t\n")],
        ['"das haus"\t"the house"\n"schön"\t"so nice"\n'],
        [CLEAN.replace(" ", "  ").rstrip()],
        [CLEAN.replace("\n", "\r\n").encode("utf-8-sig")],
        [CLEAN.encode("utf-16")],
        [CLEAN.encode("cp1252")],
        [gzip.compress(CLEAN.encode())],
        ["das haus\nschön\n", "the house\nso nice"],
    ],
)
def test_every_form_of_a_corpus_reads_alike(tmp_path, contents):
    expected = [(["das", "haus"], ["the", "house"]), (["schön"], ["so", "nice"])]
    assert read(tmp_path, *contents) == expected


@pytest.mark.parametrize("text", ['" a "\tb " c\n', '""" a """\t"b "" c"\n'])
def test_quotation_marks_stay_tokens_with_or_without_a_spreadsheet(tmp_path, text):
    assert read(tmp_path, text) == [(['"', "a", '"'], ["b", '"', "c"])]
    assert read(tmp_path, '" a "\t" b "\n') == [(['"', "a", '"'], ['"', "b", '"'])]


def test_unusual_spaces_stay_inside_their_tokens(tmp_path):
    source = ["10\u00a0000", "a\u2028b", "c\u0085d", "e\x0cf"]
    assert read(tmp_path, " ".join(source) + " ||| x\ny ||| z") == [(source, ["x"]), (["y"], ["z"])]


def test_empty_lines_keep_their_places_with_one_warning(tmp_path):
    with pytest.warns(LatentfitWarning, match="3 of 5 pairs.*line 2") as warnings:
        pairs = read(tmp_path, "a ||| b\n\nc |||\n||| d\ne ||| f\n")
    assert len(warnings) == 1
    assert pairs == [(["a"], ["b"]), ([], []), (["c"], []), ([], ["d"]), (["e"], ["f"])]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (["a ||| b\nc d\n"], "line 2.*found 0"),
        (["a ||| b\nc ||| d ||| e\n"], "line 2.*found 2"),
        (["a\tb\nc\td\te\n"], "line 2: expected one tab"),
        (["a\nb\nc\n", "x\ny\n"], "has 3 lines and .* has 2"),
        (["a ||| b\n" + "w " * 4097 + "||| c"], "line 2: 4,097"),
    ],
)
def test_a_bad_corpus_is_an_error_that_says_where(tmp_path, contents, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, *contents)


@pytest.mark.parametrize("source", ["one string", [[1, 2]], ["a", ["b"]], [float("nan")]])
def test_sentences_must_be_lines_or_tokens(source):
    with pytest.raises(InputError, match="sentences"):
        Bitext(source, source)


def test_text_without_spaces_is_pointed_out():
    with pytest.warns(LatentfitWarning, match="without spaces"):
        Bitext(["这是一座很大的房子"] * 20, ["this is a very large house"] * 20)


@given(st.lists(st.text("ab \t\u00a0\u2028", max_size=12), max_size=6))
def test_sentences_give_their_tokens_back(lines):
    tokens = [split_tokens(line) for line in lines]
    assert list(Sentences.from_text(lines)) == list(Sentences.from_text(tokens)) == tokens


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("Häuser", "ha\u0308usern", True),
        ("ДОМАМИ", "домах", True),
        ("▁Parlament", "parlaments", True),
        ("학교에서", "학교는", True),
        ("10000", "10001", False),
        ("má", "mà", False),
    ],
)
def test_stems_in_many_scripts(first, second, same):
    assert (stem(first) == stem(second)) == same


def test_a_beginning_that_many_words_share_is_not_a_stem():
    words = [f"inter{first}{second}al" for first in "nrsvc" for second in "aeiou"]
    stemmer = Stemmer([*words, "house", "houses"])
    assert stemmer.stems[0] == stemmer.stem("Internet") == "intern"
    assert stemmer.stems[-2:] == ["hous", "hous"] and stemmer.stem("inter") == "inter"


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("président", "President", True),
        ("Коммиссия", "commission", True),
        ("Αθήνα", "Athina", True),
        ("١٩٩٩٠", "19990", True),
        ("２０", "20", True),
        ("有", "you", False),
        ("19990", "19991", False),
    ],
)
def test_spellings_match_across_scripts(first, second, same):
    assert (spelling(stem(first)) == spelling(stem(second))) == same


@pytest.mark.filterwarnings("ignore:.*empty side")
@given(
    st.lists(
        st.lists(st.sampled_from(["a", "é", " ", "|", "|||", "\t"]), max_size=5).map("".join),
        max_size=4,
    )
)
def test_lines_split_as_str_partition_does(tmp_path_factory, lines):
    lines, folder = ["x ||| y"] * 5 + lines, tmp_path_factory.getbasetemp()
    if all(line.count("|||") == 1 or not line.strip() for line in lines):
        expected = [tuple(map(split_tokens, line.partition("|||")[::2])) for line in lines]
        assert read(folder, "\n".join(lines) + "\n") == expected
    else:
        with pytest.raises(InputError, match="expected one"):
            read(folder, "\n".join(lines))
