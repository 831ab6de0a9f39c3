"""Telling the columns that place a row, such as an index or a date, from those that are data."""

import re
from contextlib import suppress
from itertools import groupby

import numpy as np

from latentfit.tables import Table, is_missing
from latentfit.tables.cells import to_number

_SAMPLE = 2000

_PLACE_NAMES = frozenset(
    {"", "index", "idx", "row", "step", "no", "#", "position", "frame", "timestamp", "datetime"}
    | {"date", "year", "yr", "quarter", "month", "week", "day", "hour", "weekday", "period"}
    | {"datum", "jahr", "monat", "année", "fecha", "año", "unnamed: 0"}
)
_TIME_NAMES = frozenset({"t", "time", "seconds", "minute", "trial", "obs", "pos"})
_SEQUENCE_NAMES = frozenset(
    {"id", "sequence", "seq", "series", "subject", "participant", "patient", "sentence"}
    | {"session", "run", "track", "animal", "user", "individual"}
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    r"(?:\d{1,4}(?P<mark>[-/.])\d{1,2}(?P=mark)\d{1,4}|\d{4}[-/]\d\d|\d{4}[- ]?[qwm]\d\d?"
    rf"|\d\d?:\d\d|(?:\d\d?\.?[- ])?{_MONTH}[- ]\d\d?,? ?\d*|\d\d?[- ]{_MONTH})(?:[t :,].*)?",
    re.IGNORECASE,
)
_ISO_DATE = re.compile(r"\d{4}-\d\d.*")


def _plain_name(table: Table, column: int) -> str:
    """The name in lower case, without a unit in brackets."""
    return re.sub(r"\s*[(\[].*", "", table.header[column]).replace("_", " ").strip().casefold()


def _cells(table: Table, column: int) -> list[str]:
    return [row[column] for row in table.rows[:_SAMPLE] if not is_missing(row[column])]


def loose_numbers(cells: list[str]) -> np.ndarray | None:
    """The cells as numbers with either decimal mark, or None if they are not all numbers."""
    with suppress(ValueError):
        if np.isfinite(plain := np.array(cells, np.float64)).all():
            return plain.clip(-1e300, 1e300)
    for mark in ("point", "comma"):
        if None not in (numbers := [to_number(cell, mark) for cell in cells]):
            return np.array(numbers, np.float64).clip(-1e300, 1e300)
    return None


def is_index(table: Table, column: int) -> bool:
    """Whether a column is a date, a counter or a row's own name, by its name or its cells."""
    name, cells = _plain_name(table, column), _cells(table, column)
    if name in _PLACE_NAMES or name.endswith(" date"):
        return True
    if len(cells) < 3:
        return name in _TIME_NAMES
    if sum(map(bool, map(_DATE.fullmatch, cells))) > 0.9 * len(cells):
        return True
    numbers = loose_numbers(cells)
    if numbers is None:
        return len(cells) >= 20 and len(set(cells)) == len(cells)
    gaps = np.diff(numbers)
    if name in _TIME_NAMES and (gaps >= 0).mean() > 0.75:
        return True
    # A counter may start again in each sequence, and a clock may tick unevenly.
    counts = (gaps == 1).mean() > 0.6 and ((gaps == 1) | (numbers[1:] == numbers[0])).all()
    even = gaps[0] != 0 and np.allclose(gaps, gaps[0], rtol=1e-3, atol=0)
    one_way = len(gaps) >= 12 and ((gaps > 0).all() or (gaps < 0).all())
    return bool(even or one_way or (counts and len(gaps) >= 12))


def names_sequences(table: Table, column: int) -> bool:
    """Whether a column's name says that it tells sequences apart."""
    name = _plain_name(table, column)
    return name in _SEQUENCE_NAMES or name.endswith(" id")


def comes_in_blocks(table: Table, column: int) -> bool:
    """Whether each of a column's values fills one run of rows, as a sequence's name does."""
    runs = [cell for cell, _ in groupby(table.text(column))]
    return 1 < len(runs) == len(set(runs)) <= len(table.rows) / 2


def is_constant(table: Table, column: int) -> bool:
    """Whether a column has the same cell wherever it has one."""
    cells = (row[column] for row in table.rows if row[column])
    first = next(cells, None)
    return all(cell == first for cell in cells)


def runs_backwards(cells: list[str]) -> bool:
    """Whether an index of numbers or of year-first dates falls from row to row."""
    cells = cells[:_SAMPLE]
    keys = np.array(cells) if all(map(_ISO_DATE.fullmatch, cells)) else loose_numbers(cells)
    return keys is not None and len(keys) > 2 and bool((keys[1:] < keys[:-1]).mean() > 0.9)
