"""A table of text cells, and its columns as numbers."""

import gc
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Self

import numpy as np

from latentfit.errors import InputError
from latentfit.settings import FilePath
from latentfit.tables.cells import Decimal, decimal_mark, is_missing, is_number, to_number
from latentfit.tables.layout import Layout, extent, find_layout
from latentfit.tables.rows import Rows, read_rows
from latentfit.text import read_bytes, source_name

_COMMON_MISSING = dict.fromkeys(("", "NA", "N/A", "null", "NULL"), "nan")


@dataclass
class Table:
    """Rows of equal width under a header.

    Names may repeat, or be empty. Without a header they are "column 1" and so on.
    `lines` has each row's line in the file, `preamble` the rows above the header, and `notes`
    what was skipped or assumed, for the caller to pass on to the user.
    """

    source: str
    header: list[str]
    rows: list[list[str]]
    lines: list[int]
    has_header: bool = True
    preamble: list[list[str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    decimal: Decimal | None = None
    delimiter: str | None = None

    def find(self, name: str) -> int:
        """The place of a column, whatever the letter case and spacing of its name."""
        places = [place for place, known in enumerate(self.header) if known == name] or [
            place for place, known in enumerate(self.header) if _fold(known) == _fold(name)
        ]
        if len(places) > 1:
            raise InputError(f"{self.source} has {len(places)} columns named {name!r}")
        if not places:
            known = ", ".join(map(repr, self.header[:20])) + (" …" if self.header[20:] else "")
            raise InputError(f"{self.source} has no column {name!r}; its columns are {known}")
        return places[0]

    def text(self, column: int) -> list[str]:
        return [row[column] for row in self.rows]

    def take(self, rows: Iterable[int]) -> Self:
        """The table of these rows alone."""
        places = list(rows)
        kept, lines = [self.rows[p] for p in places], [self.lines[p] for p in places]
        return replace(self, rows=kept, lines=lines)

    def place(self, row: int, column: int) -> str:
        """Where a cell is, for a message."""
        return (
            f"{self.source}, line {self.lines[row]}, column {self.header[column] or column + 1!r}"
        )

    def is_numeric(self, column: int) -> bool:
        """Whether most of a column's values are numbers, so that the others are slips."""
        cells = self.rows[:: max(1, len(self.rows) // 500)]
        present = [row[column] for row in cells if not is_missing(row[column])]
        present = present or [cell for cell in self.text(column) if not is_missing(cell)]
        return 2 * sum(map(is_number, present)) > len(present)

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        """Columns as float64, shaped [rows, columns], with NaN where a value is missing."""
        cells = [row[column] for row in self.rows for column in columns]
        values = self._plain_numbers(cells)
        if values is None:
            values = self._any_numbers(cells, columns)
        return values.reshape(len(self.rows), len(columns))

    def _plain_numbers(self, cells: list[str]) -> np.ndarray | None:
        """The values, quickly, if all are written as programs write them."""
        if self.decimal == "comma" or self.delimiter == ";" or "_" in "".join(cells):
            return None
        try:
            spelled = map(_COMMON_MISSING.get, cells, cells)
            values = np.fromiter(map(float, spelled), np.float64, len(cells))
        except ValueError:
            return None
        return None if np.isinf(values).any() else values

    def _any_numbers(self, cells: list[str], columns: Sequence[int]) -> np.ndarray:
        decimal = self.decimal or decimal_mark(chain(cells, chain.from_iterable(self.rows)))
        values: dict[str, float] = {}
        for cell in dict.fromkeys(cells):
            value = math.nan if is_missing(cell) else to_number(cell, decimal or "point")
            if value is None or math.isinf(value):
                problem = "is not a finite number"
                if decimal and value is None and is_number(cell):
                    problem = f"does not fit the decimal {decimal} of the other numbers"
            elif decimal is None and self._is_ambiguous(cell):
                problem = "has a decimal mark or a thousands mark; give --decimal point or comma"
            else:
                values[cell] = value
                continue
            row, column = divmod(cells.index(cell), len(columns))
            raise InputError(f"{self.place(row, columns[column])}: {cell[:60]!r} {problem}")
        return np.fromiter(map(values.__getitem__, cells), np.float64, len(cells))

    def _is_ambiguous(self, cell: str) -> bool:
        """With no other evidence, `1.234` has a decimal point except between semicolons."""
        return is_number(cell) and ("," in cell or ("." in cell and self.delimiter == ";"))


def _fold(name: str) -> str:
    return " ".join(name.replace("_", " ").split()).casefold()


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Rows form no cycles, and searching them for one doubles the time to read a large table."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


@_without_garbage_collection()
def read_table(
    path: FilePath,
    *,
    sheet: str | None = None,
    decimal: Decimal | None = None,
    content: bytes | None = None,
) -> Table:
    """Read delimited text, gzipped or not, or a workbook. `-` is standard input.

    `content` is the result of `read_bytes(path)`, where the caller has had to look at it first.
    """
    source = source_name(path)
    rows = read_rows(read_bytes(path) if content is None else content, source, sheet)
    layout = find_layout(rows, source)
    body = [rows.cells[place] for place in layout.body]
    lines = [rows.lines[place] for place in layout.body]
    header = [f"column {number + 1}" for number in range(layout.width)]
    if layout.header is not None:
        header = _full_header(rows.cells[layout.header], body, rows.delimiter)
    width = max(layout.width, extent(header))
    for row, line in zip([header, *body], [0, *lines], strict=True):
        if len(row) != width:
            if any(row[width:]) or (row is not header and any(row[len(header) :])):
                raise InputError(_too_long(source, line, extent(row), min(width, len(header))))
            row[:] = row[:width] + [""] * (width - len(row))
    preamble = [rows.cells[place] for place in layout.preamble]
    has_header, notes = layout.header is not None, _notes(rows, layout)
    return Table(source, header, body, lines, has_header, preamble, notes, decimal, rows.delimiter)


def _too_long(source: str, line: int, cells: int, width: int) -> str:
    return (
        f"{source}, line {line}: {cells} cells, but the table has {width} columns; "
        "a cell that holds the separator needs quotation marks"
    )


def _full_header(header: list[str], body: list[list[str]], delimiter: str | None) -> list[str]:
    """R's write.table leaves out the name of the first column, which holds the row names."""
    if delimiter != "," and all(len(row) == len(header) + 1 for row in body[:100]):
        return ["", *header] if any(row[-1] for row in body[:100]) else header
    return [header[0].removeprefix("#"), *header[1:]] if len(header[0]) > 1 else header


def _notes(rows: Rows, layout: Layout) -> list[str]:
    def count(places: list[int], what: str) -> list[str]:
        if len(places) == 1:
            return [f"skipped line {rows.lines[places[0]]}: {what}"]
        if places:
            return [f"skipped {len(places)} lines, the first at {rows.lines[places[0]]}: {what}"]
        return []

    inside = range(layout.body[0], layout.body[-1])
    empty = sorted(set(inside) - set(layout.body) - set(layout.skipped))
    return [
        *count(layout.preamble, "text above the table"),
        *count(layout.skipped, "comment, units, total or footnote"),
        *count(empty, "empty"),
        *(["found no header: the first row holds numbers"] if layout.header is None else []),
    ]
