from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from latentfit import InputError
from translation import Links, evaluate, read_links, symmetrize, write_links
from translation.choices import Heuristic


def read(tmp_path, text, base=None):
    (tmp_path / "links").write_text(text)
    return read_links(tmp_path / "links", base)


def lines_of_links(highest):
    position = st.integers(0, highest)
    return st.lists(st.sets(st.tuples(position, position), max_size=8), min_size=2, max_size=2)


@given(lines=lines_of_links(4095))
def test_links_survive_a_file(tmp_path_factory, lines):
    path = tmp_path_factory.getbasetemp() / "round-trip.links"
    write_links(Links.from_lists(lines), path)
    expected = "".join(" ".join(f"{i}-{j}" for i, j in sorted(line)) + "\n" for line in lines)
    assert path.read_text() == expected
    assert list(read_links(path).sure) == [sorted(line) for line in lines]


@pytest.mark.parametrize(
    ("text", "base"),
    [
        ("0-0 1p2\n\n2-1\n", None),
        (" 1?2\t0-0 0-0 \r\n\r\n2-1", None),
        ("1-1 2P3\n\n3-2\n", 1),
        ("0001 1 1 S\n0001 2 3 P\n0001 0 2 P\n\n0003 3 2\n", None),
    ],
)
def test_every_form_of_gold_reads_alike(tmp_path, text, base):
    sure, possible = read(tmp_path, text, base)
    assert list(sure) == [[(0, 0)], [], [(2, 1)]]
    assert list(possible) == [[(0, 0), (1, 2)], [], [(2, 1)]]


@pytest.mark.parametrize(
    ("text", "base", "message"),
    [
        ("0-0\n1-x\n", None, "line 2: '1-x'"),
        ("0-0 1-2-3\n", None, "line 1: '1-2-3'"),
        ("0-0\n0-999999\n", None, "line 2 has a position outside"),
        ("1-1\n0-2\n", 1, "line 2 has a position outside"),
        ("1-1 2-2\n" * 30, None, "counts from 1 or from 0"),
        ("1 1 1\n0-0\n", None, "line 2: expected"),
        ("999999999 1 1\n", None, "too many pairs"),
    ],
)
def test_a_bad_link_file_is_an_error_that_says_where(tmp_path, text, base, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text, base)


def test_alignment_error_rate():
    found = Links.from_lists([[(0, 0), (1, 1), (2, 2), (3, 3)], [(5, 5)]])
    sure, possible = Links.from_lists([[(0, 0), (1, 2)]]), Links.from_lists([[(1, 1), (2, 2)]])
    assert evaluate(found, sure, possible) == pytest.approx((1 - 4 / 6, 3 / 4, 1 / 2))
    with pytest.raises(InputError, match="gold for 2"):
        evaluate(sure, found)


@pytest.mark.parametrize("heuristic", get_args(Heuristic))
def test_the_heuristics_equal_atools(data, cli, heuristic):
    folder = data / "bitext" / "reference"
    paths = folder / "forward.links", folder / "reverse.links"
    done = cli("links", "symmetrize", *paths, "--heuristic", heuristic)
    assert done.out == (folder / f"{heuristic}.links").read_text()


@given(lines_of_links(5), lines_of_links(5))
def test_each_heuristic_lies_between_its_neighbours(forward, reverse):
    order = ["intersect", "grow-diag", "grow-diag-final-and", "union"]
    found = [symmetrize(Links.from_lists(forward), Links.from_lists(reverse), h) for h in order]
    for pair, (first, second) in enumerate(zip(forward, reverse, strict=True)):
        least, grown, final, most = (set(links[pair]) for links in found)
        assert first & second == least <= grown <= final <= most == first | second
