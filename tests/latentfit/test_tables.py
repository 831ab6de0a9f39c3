import csv
import gzip
import io
import math

import numpy as np
import pytest
import xlsxwriter
from hypothesis import given
from hypothesis import strategies as st

from latentfit import InputError
from latentfit.tables import read_table
from latentfit.text import read_lines

CLEAN = "gene,Größe,count\nNA,1.5,1200\nb c,,-3\nd,0.25,4\n"
VALUES = [[1.5, 1200], [math.nan, -3], [0.25, 4]]
SAVED = {
    "clean": CLEAN.encode(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "gzip": gzip.compress(CLEAN.encode()),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200").encode(),
    "thousands": CLEAN.replace("1200", '"1,200"').encode(),
    "title": f"My study\nMarch, 2020\n\n{CLEAN}".encode(),
    "padded title": f"My study,,\n,,\n{CLEAN}".encode(),
    "comments": f"# one, two, three\n{CLEAN}# the end\n".encode(),
    "footnote": f"{CLEAN}\nSource: a notebook\n".encode(),
    "total": f"{CLEAN}Total,1.75,1201\n".encode(),
    "units": CLEAN.replace("count\n", "count\n,(mm),[n]\n").encode(),
    "empty rows": CLEAN.replace("\n", "\n\n,,\n").encode(),
    "trailing separators": CLEAN.replace("\n", ",,\n").encode(),
    "spaces": CLEAN.replace(",", " , ").encode(),
    "header case": CLEAN.replace("count", "COUNT").encode(),
    "missing": CLEAN.replace(",,", ",#N/A,").replace("-3", "\u22123").encode(),
    "quoted": "".join('"' + row.replace(",", '","') + '"\n' for row in CLEAN.splitlines()).encode(),
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table"

    def read(content, reader=read_table, **keywords):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return reader(path, **keywords)

    return read


def check_clean(table):
    assert table.text(table.find("gene")) == ["NA", "b c", "d"]
    np.testing.assert_equal(table.numbers([table.find("Größe"), table.find("count")]), VALUES)


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it(read, form):
    check_clean(read(SAVED[form]))


def workbook(*sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content) as book:
        for name in sheets:
            sheet = book.add_worksheet(name)
            rows = [["My study"], [], ["gene", "Größe", "count"], ["NA", 1.5, 1200]]
            for number, row in enumerate([*rows, ["b c", None, -3], ["d", 0.25, 4]]):
                sheet.write_row(number + 1, 1, row)
    return content.getvalue()


def test_workbooks(read):
    check_clean(read(workbook("only")))
    check_clean(read(workbook("one", "two"), sheet="Two"))
    with pytest.raises(InputError, match=r"'one', 'two'.*--sheet"):
        read(workbook("one", "two"))


def test_what_is_skipped_is_said(read):
    assert read(CLEAN).notes == []
    assert read("A title\nx,y\n1,2\n\n3,4\n# note\n").notes == [
        "skipped line 1: text above the table",
        "skipped line 6: comment, units, total or footnote",
        "skipped line 4: empty",
    ]


@pytest.mark.parametrize(
    ("content", "header", "values"),
    [
        ("x\n1,5\n2\n3,25\n", ["x"], [[1.5], [2], [3.25]]),
        ('x\n1\n""\n3\n', ["x"], [[1], [math.nan], [3]]),
        ("Daily counts\nx\n1\n2\n", ["x"], [[1], [2]]),
        ("1\n2\n3\n", ["column 1"], [[1], [2], [3]]),
        ("1,2\n3,4\n", ["column 1", "column 2"], [[1, 2], [3, 4]]),
        ("x   y\n 1  2\n10 20\n", ["x", "y"], [[1, 2], [10, 20]]),
        ('"x" "y"\n"1" 5 6\n"2" 7 8\n', ["", "x", "y"], [[1, 5, 6], [2, 7, 8]]),
        (",10,10\n0,5,6\n1,7,8\n", ["", "10", "10"], [[0, 5, 6], [1, 7, 8]]),
        ("#x\ty\n1\t2\n3\n4\t5\n", ["x", "y"], [[1, 2], [3, math.nan], [4, 5]]),
        ("Counts, 2020\nx,y\n1,2\n3,4\n", ["x", "y"], [[1, 2], [3, 4]]),
    ],
)
def test_layouts(read, content, header, values):
    table = read(content)
    assert table.header == header
    np.testing.assert_equal(table.numbers(range(len(header))), values)


def test_bare_quotation_marks_and_hashes_are_words(read):
    words = ['"', "#", "a", '"', "!", "None"]
    assert read("word\ttag\n" + "".join(f"{word}\tX\n" for word in words)).text(0) == words


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no table"),
        ("x,y\n", "no rows"),
        ("x,y\n1,2\n3,four\n", "line 3, column 'y': 'four' is not a finite number"),
        ("x,y\n1,2\n3,inf\n", "line 3.*'inf'"),
        ("x,y\n1,2\n3,1_0\n", "line 3.*'1_0'"),
        ("x;y\n1;1,234\n2;2,500\n", "line 2.*--decimal"),
        ("x;y\n1;1,5\n2;2.5\n", "line 3.*decimal comma"),
        ("x,y\n1,2\n3,4,5\n6,7\n8,9\n", "line 3: 3 cells"),
        ('x,y\n1,"2\n3,4\n5,6\n', "line 2: a quotation mark"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\r", "not text"),
        (gzip.compress(CLEAN.encode())[:-9], "damaged gzip"),
        (b"PK\x03\x04 and no more", "not a workbook"),
    ],
)
def test_errors_name_the_cause_and_the_place(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content).numbers([0, 1])


def test_the_decimal_option_settles_it(read):
    assert read("x;y\n1;1,234\n", decimal="comma").numbers([1]).item() == 1.234
    assert read("x;y\n1;1,234\n", decimal="point").numbers([1]).item() == 1234


names = st.text('abcé ,;"=\t', min_size=1, max_size=8).map(lambda name: f"g{name}x")
numbers = st.floats(allow_nan=False, allow_infinity=False).map(repr)


@given(st.lists(st.tuples(names, numbers, numbers), min_size=1), st.sampled_from(",;\t"))
def test_what_the_csv_module_writes_is_read_back(read, rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("gene", "a", "b"), *rows])
    table = read(text.getvalue(), decimal="point")
    assert table.rows == [list(row) for row in rows]
    assert table.numbers([1, 2]).tolist() == [[float(a), float(b)] for _, a, b in rows]


@given(st.text('ab1.,;\t "#!\n\r', max_size=60))
def test_any_text_gives_a_table_or_a_message(read, text):
    try:
        table = read(text)
    except InputError as error:
        assert "table" in str(error)  # the file's name
    else:
        assert {len(row) for row in table.rows} == {len(table.header)}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_line_keeps_its_place(read, encoding):
    lines = ["a\u2028b c\u0085d", "", "e\u00a0f\x0c", "g\rh", ""]
    assert read("".join(f"{line}\r\n" for line in lines).encode(encoding), read_lines) == lines


@given(
    st.lists(st.text(st.characters(codec="utf-8", min_codepoint=32, exclude_characters="\ufeff")))
)
def test_utf8_is_read_as_utf8(read, lines):
    assert read("".join(f"{line}\n" for line in lines), read_lines) == lines
