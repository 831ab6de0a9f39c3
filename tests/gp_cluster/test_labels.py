"""What the headers of samples are taken to mean."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gp_cluster import read_expression
from gp_cluster.reading.labels import parse_labels
from latentfit import InputError


@pytest.fixture
def read(tmp_path):
    def with_header(header, **options):
        labels, path = header.split("|" if "|" in header else None), tmp_path / "table.tsv"
        values = np.random.default_rng(0).normal(size=(4, len(labels))).round(3).astype(str)
        rows = [["gene", *labels], *([f"g{n}", *row] for n, row in enumerate(values))]
        path.write_text("".join("\t".join(row) + "\n" for row in rows), "utf-8")
        return read_expression(path, **options)

    return with_header


@pytest.mark.parametrize(
    ("header", "times", "unit"),
    [
        ("0h 15min 1hour", [0, 0.25, 1], "h"),
        ("0 15min 30min 1hour", [0, 15, 30, 60], "min"),
        ("alpha0 alpha7 alpha14", [0, 7, 14], ""),
        ("cdc15.10 cdc15.30 cdc15.100", [10, 30, 100], ""),
        ("cdc28_0 cdc28_10 cdc28_20", [0, 10, 20], ""),
        ("t:0 t:20 t:40", [0, 20, 40], ""),
        ("10 10 20 20", [10, 10, 20, 20], ""),
        ("0 0.5 1.5 3", [0, 0.5, 1.5, 3], ""),
        ("0,5h 1h 1,5h", [0.5, 1, 1.5], "h"),
        ("X0 X0.5 X2", [0, 0.5, 2], ""),
        ("t-10 t0 t10", [-10, 0, 10], ""),
        ("wt-0 wt-10 wt-20", [0, 10, 20], ""),
        ("Day 0|Day 3|DAY 14", [0, 3, 14], "d"),
        ("ZT02 ZT06 ZT10", [2, 6, 10], "h"),
        ("E10.5 E11.5 E12.5", [10.5, 11.5, 12.5], ""),
        ("0:00 0:30 1:30", [0, 0.5, 1.5], "h"),
        ("1h 1h30 2h15min", [1, 1.5, 2.25], "h"),
        ("2024-02-28 2024-03-01 2024-03-01T12:00", [0, 2, 2.5], "d"),
        ("2024-02-28_0h 2024-02-28_6h 2024-03-01_9h", [0, 6, 9], "h"),
        ("4h 0h 2h", [4, 0, 2], "h"),
        ("MCF7_E2_0h MCF7_E2_3h MCF7_E2_6h", [0, 3, 6], "h"),
        ("T0_1 T0_2 T6_1 T6_2", [0, 0, 6, 6], ""),
        ("0h_A 0h_B 6h_A 6h_B", [0, 0, 6, 6], "h"),
        ("0h 0h.1 6h 6h.1", [0, 0, 6, 6], "h"),
        ("rep1_0h rep2_0h rep1_6h rep2_6h", [0, 0, 6, 6], "h"),
        ("GSM101_0h GSM102_2h GSM103_6h", [0, 2, 6], "h"),
        ("S1_0h S2_0h S3_6h S4_6h", [0, 0, 6, 6], "h"),
    ],
)
def test_times(read, header, times, unit):
    table = read(header)
    assert (table.times.tolist(), table.unit) == (pytest.approx(times), unit)
    assert set(table.conditions) == {""}


def test_conditions_and_replicates(read):
    table = read("wt_0_r1 wt_0_r2 WT_30_r2 wt_30_r1 mut_0_r1 mut_30_r1")
    assert table.times.tolist() == [0, 0, 30, 30, 0, 30]
    assert table.conditions == ["wt"] * 4 + ["mut"] * 2
    assert table.replicates == [0, 1, 1, 0, 0, 0]


@pytest.mark.parametrize(
    "header",
    [
        "early middle late",
        "GSM101 GSM102 GSM103",
        "sample1 sample2 sample3",
        "10 10.1 20 20.1",
        "01/02/2024 01/03/2024 01/05/2024",
        "1-1 1-2 1-5 2-9",
        "a5_b10 a7_b20 a9_b30",
    ],
)
def test_an_ambiguous_header_says_how_to_give_the_times(read, header):
    with pytest.raises(InputError, match="--times 0,15min,1h"):
        read(header)
    count = len(header.split())
    assert read(header, times=["0", "30min", "1h", "2h"][:count]).values.shape == (4, count)


def test_a_number_without_a_unit_among_several_units(read):
    with pytest.raises(InputError, match="several units, and '5' has none"):
        read("5 15min 1h")


@given(
    st.lists(st.integers(0, 500), min_size=2, max_size=8, unique=True),
    st.sampled_from(["{}min", "wt_{}min_r1", "t{}", "Time {} h", "cdc15.{}", "KO2-{}h-rep3"]),
)
def test_times_are_read_back(times, form):
    assert [sample.time for sample in parse_labels([form.format(t) for t in times])] == times


@given(st.lists(st.text("0123456789.,:-_ ehmintrd٣", max_size=12), max_size=6))
def test_any_labels_are_read_or_left(labels):
    samples = parse_labels(labels)
    assert len(samples) == len(labels)
    assert not any(np.isnan(sample.time) for sample in samples if sample)
