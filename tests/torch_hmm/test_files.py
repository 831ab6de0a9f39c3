"""Tables and FASTA files, as people save them."""

import gzip
import warnings
from contextlib import suppress

import numpy as np
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import torch_hmm as th
from latentfit.errors import InputError, LatentfitWarning

pytestmark = pytest.mark.filterwarnings("ignore::latentfit.errors.LatentfitWarning")

LEVELS = [3.5, 1.25, np.nan, 4.0, 2.5, 6.75, 0.5, 3.0, 1.5, 5.25, 2.0, 4.5, 0.75, 3.25]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("files") / "data"

    def read(content, *arguments, **options):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return th.read_sequences(path, *arguments, **options)

    return read


def table(header, *columns, separator=","):
    rows = [header, *zip(*columns, strict=True)]
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("Year", range(1900, 1914)),
        ("", range(14)),
        ("x", range(10, 150, 10)),
        ("x", [*range(1, 9), *range(1, 7)]),
        ("when", [f"2020-01-{day:02}" for day in range(1, 15)]),
        ("when", [f"{day}/1/2020 10:30" for day in range(1, 15)]),
        ("when", [f"{day}.01.2020" for day in range(1, 15)]),
        ("when", [f"{day} Mar 2020" for day in range(1, 15)]),
        ("when", [f"{2000 + n // 4}Q{n % 4 + 1}" for n in range(14)]),
        ("when", [20200101 + day * day for day in range(14)]),
        ("Time (s)", [0, 0.5, 0.5, *range(1, 12)]),
        ("month", [n % 12 + 1 for n in range(14)]),
    ],
)
def test_an_index_is_not_modelled_and_comes_through(read, name, cells):
    with pytest.warns(LatentfitWarning, match="not modelled"):
        recording = read(table([name, "level"], cells, LEVELS))
    assert recording.columns == ["level"]
    assert_array_equal(recording.values[:, 0], LEVELS)
    assert recording.index == (name, [str(cell) for cell in cells])


def test_a_time_that_goes_up_and_down_is_data(read):
    assert read(table(["time"], LEVELS)).columns == ["time"]


def test_an_index_alone_is_modelled_only_when_named(read):
    text = table(["year"], range(1900, 1920))
    with pytest.raises(InputError, match="--columns"):
        read(text)
    assert read(text, "YEAR").values[0, 0] == 1900


def test_newest_first_is_pointed_out(read):
    with pytest.warns(LatentfitWarning, match="falls from row to row"):
        read(table(["year", "level"], range(1914, 1900, -1), LEVELS), "level")


@pytest.mark.parametrize(
    ("remarks", "emissions"),
    [(["checked"] * 14, ()), (["ok", "", "late"] * 4 + ["", ""], "gaussian")],
)
def test_remarks_are_not_modelled(read, remarks, emissions):
    with pytest.warns(LatentfitWarning, match="not modelled.*'note'"):
        assert read(table(["level", "note"], LEVELS, remarks), (), emissions).columns == ["level"]


def test_a_row_of_dashes_is_not_a_step(read):
    assert read("a,b\n-,---\n1,5\n3,2\n2,7\n").values.tolist() == [[1, 5], [3, 2], [2, 7]]


def test_slips_in_categories_are_pointed_out_and_accents_have_one_spelling(read):
    with pytest.warns(LatentfitWarning, match="'wet' and 'Wet.' are read as different"):
        values = read("sky\nwet\nWet.\n\u00e9t\u00e9\ne\u0301te\u0301\n").values
    assert values[2, 0] == values[3, 0]


def test_a_column_that_names_sequences_is_not_modelled(read):
    with pytest.warns(LatentfitWarning, match="--sequence fish"):
        assert read(table(["fish", "level"], [7] * 6 + [9] * 8, LEVELS)).columns == ["level"]


def test_interleaved_sequences_are_joined_and_put_back(read):
    recording = read(table(["who", "level"], "ab" * 7, LEVELS), sequence="who")
    assert (recording.names, recording.lengths.tolist()) == (["a", "b"], [7, 7])
    assert_array_equal(recording.values[:, 0], LEVELS[::2] + LEVELS[1::2])
    assert_array_equal(recording.in_file_order(recording.values)[:, 0], LEVELS)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_european_spreadsheet(read, encoding):
    cells = [str(level).replace(".", ",").replace("nan", "#N/A") for level in LEVELS]
    text = "Pegelstände;\n\n" + table(["Jahr", " Höhe "], range(1900, 1914), cells, separator=";")
    recording = read(text.replace("\n", "\r\n").encode(encoding), "höhe")
    assert_array_equal(recording.values[:, 0], LEVELS)


def test_a_workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["year", "face"])
        for row, face in enumerate([3, 1, None, 6], 1):
            sheet.write_row(row, 0, [1900 + row, face])
    values = th.read_sequences(tmp_path / "book.xlsx", emissions="categorical").values
    assert values[:, 0].tolist() == ["3", "1", None, "6"]


def test_na_is_missing_among_categories_and_a_word_among_words(read):
    few = read("answer,n\nyes,2\nNA,1\nNone,5\nyes,1\n", "answer")
    assert few.values[:, 0].tolist() == ["yes", None, "None", "yes"]
    words = [f"w{n % 60}" for n in range(100)] + ["NA", "-"]
    assert read(table(["word"], words)).values[:, 0].tolist() == words


def test_numbers_as_symbols_and_words_as_bits(read):
    recording = read("face,wet\n2.0,TRUE\n2,no\n?,1\n", emissions=["categorical", "bernoulli"])
    assert recording.values.tolist() == [["2", 1], ["2", 0], [None, 1]]


def test_a_bare_column_of_symbols_keeps_its_first(read):
    assert read("H\nT\nT\nH\n").values[:, 0].tolist() == list("HTTH")


def test_fasta_in_mixed_case_with_gaps(read):
    text = "; a note\n>one first\r\nacgtAC\r\n\r\nGTNN\r\n>two\r\n  1 acgtacgt-r ga\r\n"
    with pytest.warns(LatentfitWarning, match="4 positions are taken as missing: -, N, R"):
        recording = read(gzip.compress(text.encode("utf-16")))
    assert (recording.names, recording.lengths.tolist()) == (["one", "two"], [10, 12])
    assert "".join(s or "?" for s in recording.values[:, 0]) == "ACGTACGT??ACGTACGT??GA"


def test_n_is_a_letter_in_proteins(read):
    assert read(">p\nMKNNLVXE\n").values[:, 0].tolist() == [*"MKNNLV", None, "E"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (">a\nAC\n>b\n>c\nGT\n", {}, "'b' has no letters"),
        (">a\nAC\nG?T\n", {}, r"line 3: '\?'"),
        (">a\nAC\n", {"emissions": "poisson"}, "FASTA"),
        ("a,b\n1,5\n7,x\n2,1\n", {}, "line 3, column 'b'"),
        ("a,b\n1,5\n,3\n", {"sequence": "a"}, "line 3, column 'a'"),
        ("a,b\n1,5\n", {"columns": "c"}, "no column 'c'"),
        ("a,b\n1,5\n", {"columns": "a", "labels": "a"}, "named twice"),
    ],
)
def test_faults_are_named(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)


@given(st.lists(st.text("ACGT", min_size=1), min_size=1, max_size=4), st.integers(1, 9))
def test_fasta_at_any_line_width(read, records, width):
    text = "".join(
        f">r{number}\n" + "".join(r[at : at + width] + "\n" for at in range(0, len(r), width))
        for number, r in enumerate(records)
    )
    recording = read(text)
    assert "".join(recording.values[:, 0]) == "".join(records)
    assert recording.lengths.tolist() == [len(record) for record in records]


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.floats(-1e6, 1e6)), min_size=1, max_size=20),
    st.sampled_from(",\t"),
)
def test_tables_are_read_back(read, rows, separator):
    owners, levels = zip(*rows, strict=True)
    recording = read(
        table(["who", "level"], owners, levels, separator=separator), "level", sequence="who"
    )
    assert_array_equal(recording.in_file_order(recording.values)[:, 0], levels)
    assert dict(zip(recording.names, recording.lengths, strict=True)) == {
        o: owners.count(o) for o in owners
    }


@given(st.text('>,;\t\n\n "#aAN-.019e', max_size=60))
def test_any_text_is_read_or_refused(read, text):
    with suppress(InputError), warnings.catch_warnings(action="ignore", category=LatentfitWarning):
        recording = read(text)
        assert recording.values.shape == (recording.lengths.sum(), len(recording.columns))
        assert len(list(recording.rows())) == len(recording.values)
