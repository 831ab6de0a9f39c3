import csv
import json
import re
from html.parser import HTMLParser

import numpy as np
import pytest
from python_calamine import CalamineWorkbook

from gp_cluster import Expression, adjusted_rand_index
from tests.gp_cluster.cases import TIMES, own_times, three_clusters, write_table

ODD_NAMES = ["NA", "1-Mar", "=A1", "<b>$x$</b>", "twice", "twice"]
QUICK = ["--restarts", 1, "--device", "cpu"]


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def path(tmp_path):
    table = three_clusters().table
    values = np.vstack([table.values, [np.nan] * 9, [1.5] * 9])
    wider = Expression(values, TIMES, headers=[f"{time:g}h" for time in TIMES])
    return write_table(tmp_path / "table.tsv", wider, [*ODD_NAMES, *wider.names[6:]])


def test_from_a_table_to_its_results_and_back_from_the_model(cli, path, tmp_path):
    out, (table, labels, _) = tmp_path / "out", three_clusters()
    extras = ["--workbook", "--at", "90min,3h", "--stability", 1, "--max-k", 5]
    summary = cli("cluster", path, "-o", out, *QUICK, *extras).out
    assert "times (h): 0, 3, 6, 9, 12, 15, 18, 21, 24" in summary
    assert "k = 3" in summary

    header, *rows = rows_of(out / "assignments.csv")
    assert header[:3] == ["gene", "cluster", "probability"]
    assert [row[0] for row in rows[:6]] == ["NA", "1-Mar", "'=A1", *ODD_NAMES[3:]]
    assert adjusted_rand_index(labels, np.array([int(row[1]) for row in rows[:90]])) == 1
    assert [row[4] for row in rows[90:]] == ["not clustered: no values", "not clustered: constant"]

    header, *rows = rows_of(out / "imputed.csv")
    filled, seen = np.array([row[1:] for row in rows[:90]], float), np.isfinite(table.values)
    assert header == rows_of(path)[0][0].split("\t")
    assert np.isfinite(filled).all()
    np.testing.assert_array_equal(filled[seen], table.values[seen])
    assert [row[2] for row in rows_of(out / "gene_curves.csv")[1:3]] == ["1.5", "3.0"]
    assert {row[0] for row in rows_of(out / "curves.csv")[1:]} == {"1", "2", "3"}
    assert rows_of(out / "clusters.csv")[0][-1] == "stability"
    assert [row[0] for row in rows_of(out / "choice_of_k.csv")[-4:]] == ["2", "3", "4", "5"]

    sheet = CalamineWorkbook.from_path(out / "results.xlsx").get_sheet_by_name(
        "assignments", load_merged_cells=False
    )
    assert [row[0] for row in sheet.to_python()[1:8]] == [*ODD_NAMES, "7"]

    page = Page(out / "report.html")
    assert [link[:22] for link in page.links] == ["data:image/png;base64,"] * 3
    assert not page.tags & {"b", "script", "link"}
    assert all(text in page.text for text in ("<b>$x$</b>", "standardised", "not transformed"))

    again = tmp_path / "again"
    loading = ["--load", out / "model.safetensors", "--device", "cpu"]
    assert json.loads(cli("cluster", path, *loading, "-o", again, "--json").out)["k"] == 3
    for name in ("assignments.csv", "imputed.csv", "curves.csv", "clusters.png"):
        assert (again / name).read_bytes() == (out / name).read_bytes()
    cli("cluster", *loading, "-o", tmp_path / "plots")
    assert (tmp_path / "plots" / "clusters.png").stat().st_size > 10_000


def test_independent_model_from_standard_input(cli, path, tmp_path):
    options = ["--model", "independent", "-k", 2, "--hard", "--max-iter", 2, "--json", *QUICK]
    done = cli("cluster", "-", "-o", tmp_path / "out", *options, stdin=path.read_text())
    summary = json.loads(done.out)
    assert (summary["k"], summary["clustered"], summary["converged"]) == (2, 90, False)
    assert "out of iterations" in done.err


def test_a_long_table_of_conditions_with_their_own_times(cli, tmp_path):
    table, labels, _ = own_times(30)
    lines = ["gene,time,value,strain"] + [
        f"g{gene},{time},{value},{'$a' if column % 2 else '_b'}"
        for gene, (times, values) in enumerate(zip(table.times, table.values, strict=True))
        for column, (time, value) in enumerate(zip(times, values, strict=True))
    ]
    done = cli("cluster", "-", "-o", tmp_path, "-k", 3, "--json", *QUICK, stdin="\n".join(lines))
    assert json.loads(done.out)["conditions"] == ["_b", "$a"]
    found = [int(row[1]) for row in rows_of(tmp_path / "assignments.csv")[1:]]
    assert adjusted_rand_index(labels, np.array(found)) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-k", "many"], "-k must be a whole number or auto"),
        (["-k", 91], "more clusters than genes"),
        (["-k", 3, "--load", "model"], "leave out -k or --load"),
        (["--load", __file__], "not a latentfit model"),
        (["--times", "0,1"], "9 samples, but 2 times"),
        (["--condition", "wt"], "no condition 'wt'"),
        (["--at", "soon"], "cannot read 'soon'"),
        (["absent.tsv"], "absent.tsv: No such file"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_earlier_results(cli, path, tmp_path, options, message):
    (earlier := tmp_path / "assignments.csv").write_text("earlier")
    done = cli("cluster", path, *options, "-o", tmp_path, code=1)
    assert re.fullmatch(f"error: .*{message}.*\n", done.err)
    assert earlier.read_text() == "earlier"


def test_an_input_is_never_overwritten(cli, path, tmp_path):
    done = cli("cluster", path.rename(tmp_path / "imputed.csv"), "-o", tmp_path, code=1)
    assert "is an input" in done.err
