import gzip

import numpy as np
import pandas as pd
import pytest
from xlsxwriter import Workbook

from gp_cluster import Expression, read_expression
from gp_cluster.inputs import as_expression
from latentfit import InputError

CLEAN = "gene,0,10,30\nNA,1.25,,-3.5\n1-Mar,0.75,2.5,1\n=A1,4,5.25,6\n"
VALUES = [[1.25, np.nan, -3.5], [0.75, 2.5, 1], [4, 5.25, 6]]
NAMES = ["NA", "1-Mar", "=A1"]
CELLS = [line.split(",") for line in CLEAN.splitlines()]
FORMS = {
    "clean": CLEAN.encode(),
    "gzip": gzip.compress(CLEAN.encode()),
    "utf-16 tabs": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").encode("utf-8-sig"),
    "title": ("My experiment,,,\n\n" + CLEAN.replace(",,", ",N/A,") + ",,,\n").encode(),
    "units row": CLEAN.replace("30\n", "30\n,-,-,-\n").encode(),
    "R row names": CLEAN.replace("gene,", "").replace(",", "\t").encode(),
    "pandas index": "".join(
        f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())
    ).encode(),
    "pcl": b"YORF\tNAME\tGWEIGHT\tt:0\tt:10\tt:30\nEWEIGHT\t\t\t1\t1\t1\n"
    + "".join("\t".join([row[0], "x", "1", *row[1:]]) + "\n" for row in CELLS[1:]).encode(),
    "cdt": b"GID\tgene\tGWEIGHT\t0\t10\t30\nAID\t\t\tARRY0X\tARRY1X\tARRY2X\nEWEIGHT\t\t\t1\t1\t1\n"
    + "".join("\t".join(["GENE1X", row[0], "1", *row[1:]]) + "\n" for row in CELLS[1:]).encode(),
    "mfuzz": CLEAN.replace("0,10,30\n", "a,b,c\nTIME,0,10,30\n").replace(",", "\t").encode(),
    "mfuzz, names last": b"a,b,c,gene\n0,10,30,TIME\n"
    + "".join(",".join([*row[1:], row[0]]) + "\n" for row in CELLS[1:]).encode(),
    "geo": (
        '!Series_title\t"Heat shock"\n\n!Sample_title\t"heat 0 min"\t"heat 10 min"\t"heat 30 min"\n'
        '!series_matrix_table_begin\n"ID_REF"\t"GSM1"\t"GSM2"\t"GSM3"\n'
        + "".join("\t".join([f'"{r[0]}"', *(c or "null" for c in r[1:])]) + "\n" for r in CELLS[1:])
        + "!series_matrix_table_end\n"
    ).encode(),
    "long": b"Time (min),Gene,value\n"
    + "".join(
        f"{CELLS[0][c]},{row[0]},{row[c]}\n" for c in (3, 1, 2) for row in CELLS[1:]
    ).encode(),
}


@pytest.fixture
def read(tmp_path):
    def from_contents(*contents, **options):
        paths = [tmp_path / f"table{number}" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_expression(*paths, **options)

    return from_contents


def assert_clean(table):
    assert (table.names, table.times.tolist()) == (NAMES, [0, 10, 30])
    np.testing.assert_array_equal(table.values, VALUES)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_clean_table(read, form):
    assert_clean(read(FORMS[form]))


def test_workbook(tmp_path):
    with Workbook(tmp_path / "table.xlsx", {"strings_to_formulas": False}) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(1, 1, ["gene", 0, 10, 30])
        for row, (name, values) in enumerate(zip(NAMES, VALUES, strict=True), 2):
            sheet.write_row(row, 1, [name, *(None if np.isnan(v) else v for v in values)])
    assert_clean(read_expression(tmp_path / "table.xlsx"))


def test_data_frames():
    wide = pd.DataFrame(VALUES, index=pd.Index(NAMES, name="gene"), columns=[0, 10, 30])
    long = wide.reset_index().melt("gene", var_name="time")
    for frame in (wide, wide.reset_index(), wide.astype("Float64"), long):
        assert_clean(as_expression(frame, None))
    assert_clean(as_expression(wide.set_axis(["a", "b", "c"], axis=1), [0, 10, 30]))


def test_other_columns_come_through_and_are_not_modelled(read):
    table = read("gene,year,0h,1h,2h,pvalue,about\na,2020,1,2,3,0.1,x\nb,2021,4,5,6,0.2,y\n")
    assert table.values.tolist() == [[1, 2, 3], [4, 5, 6]]
    expected = {"year": ["2020", "2021"], "pvalue": ["0.1", "0.2"], "about": ["x", "y"]}
    assert dict(table.annotations) == expected
    assert "'year', 'pvalue', 'about'" in table.notes[-1]


def test_replicate_files_are_joined_by_name(read):
    table = read("gene,0h,1h\na,1,2\nb,3,4\na,5,6\n", "id,0min,60min\nc,0,9\nb,7,8\na,2,1\n")
    assert table.names == ["a", "b", "a", "c"]
    assert (table.times.tolist(), table.replicates) == ([0, 1, 0, 1], [0, 0, 1, 1])
    nan = np.nan
    expected = [[1, 2, 2, 1], [3, 4, 7, 8], [5, 6, nan, nan], [nan, nan, 0, 9]]
    np.testing.assert_array_equal(table.values, expected)


def test_files_as_conditions(read):
    table = read(CLEAN, CLEAN.replace("1.25", "9"), conditions=["wt", "mut"])
    assert table.conditions == ["wt"] * 3 + ["mut"] * 3
    assert table.pick("MUT").values[0, 0] == 9
    with pytest.raises(InputError, match="the conditions are wt, mut"):
        table.pick("other")


def test_a_long_table_whose_genes_have_their_own_times(read):
    times = np.random.default_rng(0).uniform(0, 9, (40, 5)).round(5)
    rows = [f"g{gene},{t},{2 * t}\n" for gene, own in enumerate(times.tolist()) for t in own]
    table = read("gene,hours,expression\n" + "".join(rows))
    assert table.unit == "h"
    np.testing.assert_array_equal(table.times, times)
    np.testing.assert_array_equal(table.values, 2 * times)


@pytest.mark.parametrize(
    ("contents", "options", "message"),
    [
        ([""], {}, "no table"),
        (["gene,0,1,2\n"], {}, "no rows"),
        ([CLEAN.replace("5.25", "oops")], {}, "line 4, column '10': 'oops'"),
        ([CLEAN.replace("5.25", "inf")], {}, "line 4.*not a finite number"),
        ([CLEAN], {"times": [1, 2]}, "3 samples, but 2 times"),
        ([CLEAN], {"conditions": ["a", "b"]}, "2 conditions were given"),
        ([CLEAN], {"gene_column": "id"}, "no column 'id'"),
        ([CLEAN, "gene,0,10\nother,1,2\n"], {}, "no gene in common"),
        (["a,0.52,-0.31,0.11\nb,1.5,2.5,0.5\n"], {}, "no header of times"),
        (["time,YAL1W,YAL2W,YAL3W\n0,1,2,3\n5,2,3,1\n9,0,1,1\n"], {}, "transpose the table"),
        (["gene,time,a,b\nx,0,1,2\nx,1,2,3\n"], {}, "--value-column"),
    ],
)
def test_bad_tables(read, contents, options, message):
    with pytest.raises(InputError, match=message):
        read(*contents, **options)


@pytest.mark.parametrize(
    ("values", "times", "message"),
    [
        (np.ones((2, 3)), [0, 1], r"times must be \[3\]"),
        (np.ones((2, 3)), [0, 1, np.nan], "finite time"),
        ([[1, np.inf]], [0, 1], "too large"),
        ([["a", "b"]], [0, 1], "array of numbers"),
        (np.ones((1, 10_001)), np.arange(10_001), "too many samples"),
    ],
)
def test_bad_arrays(values, times, message):
    with pytest.raises(InputError, match=message):
        Expression(values, times)
