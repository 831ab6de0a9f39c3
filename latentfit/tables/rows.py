"""Splitting delimited text, or a sheet of a workbook, into rows of text cells."""

import csv
import datetime
import io
import re
from typing import NamedTuple

from latentfit.errors import InputError, check_limit
from latentfit.text import decode

MAX_WORKBOOK_CELLS = 200_000_000
COMMENT_MARKS = ("#", "!", "```")

_DELIMITERS = [",", "\t", ";", "|", " "]
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# A whole cell in quotation marks, holding tabs or line breaks but not both.
_QUOTED_CELL = re.compile(r'(?<![^\t\n])"(?!\t)(?:(?:[^"\n]|"")*+|(?:[^"\t]|"")*+)" *(?![^\t\n])')
_DECIMAL_COMMA = re.compile(r"[+-]?\d+(,\d+)?")


class Rows(NamedTuple):
    """Cells without their outer spaces, the line on which each row begins, and the delimiter."""

    cells: list[list[str]]
    lines: list[int]
    delimiter: str | None


def read_rows(content: bytes, source: str, sheet: str | None) -> Rows:
    if content.startswith(_WORKBOOK_SIGNATURES):
        return _read_workbook(content, source, sheet)
    if sheet is not None:
        raise InputError(f"{source} is not a workbook, so it has no sheet {sheet!r}")
    text = decode(content, source)
    return _split(text, _find_delimiter(text), source)


def _find_delimiter(text: str) -> str | None:
    """None for a single column."""
    lines = (line for line in text.split("\n", 1000)[:1000] if line.strip())
    sample = [line.strip(" ") for line in lines if not line.startswith(COMMENT_MARKS)][:40]
    if len(sample) > 1 and all(map(_DECIMAL_COMMA.fullmatch, sample[1:])) and "," not in sample[0]:
        return None
    # The last lines are the least likely to be titles, and a long line's start shows enough.
    sample = [re.sub(" +", " ", line[:2000]) for line in sample[-20:]]
    common = [mark for mark in _DELIMITERS if 2 * sum(mark in s for s in sample) > len(sample)]
    if "\t" in common and (all("\t" in line for line in sample) or not {",", ";"} & {*common}):
        return "\t"
    if " " in common and (len(common) > 1 or not all(" " in line for line in sample[-10:])):
        common.remove(" ")
    if len(common) <= 1:
        return common[0] if common else None
    from clevercsv import Detector

    dialect = Detector().detect("\n".join(sample), delimiters=common)
    return dialect.delimiter if dialect and dialect.delimiter else common[0]


def _split(text: str, delimiter: str | None, source: str) -> Rows:
    if delimiter == "\t" and not _tabs_are_quoted(text):
        cells = [[cell.strip() for cell in line.split("\t")] for line in text.split("\n")]
        return Rows(cells, list(range(1, len(cells) + 1)), delimiter)
    lines = io.StringIO(text.replace("\r", " "), newline="\n")
    reader = csv.reader(
        (line.strip(" \n") + "\n" for line in lines),
        delimiter=delimiter or "\0",
        skipinitialspace=True,
    )
    rows, begins = Rows([], [], delimiter), 1
    try:
        for row in reader:
            if reader.line_num > begins and _is_left_open(row, delimiter):
                raise csv.Error
            rows.cells.append([cell.strip() for cell in row])
            rows.lines.append(begins)
            begins = reader.line_num + 1
    except csv.Error:
        raise InputError(
            f"{source}, line {begins}: a quotation mark is never closed, or a cell is longer "
            f"than {csv.field_size_limit():,} characters"
        ) from None
    return rows


def _tabs_are_quoted(text: str) -> bool:
    """Tab-separated files often hold bare quotation marks, which must not swallow rows."""
    return '"' in text and not re.search(r'(?:^|\t)"', _QUOTED_CELL.sub("", text), re.MULTILINE)


def _is_left_open(row: list[str], delimiter: str | None) -> bool:
    """Whether a cell that spans lines has swallowed other rows."""
    return any(
        cell.endswith("\n") or (delimiter or "") in cell.partition("\n")[2]
        for cell in row
        if "\n" in cell
    )


def _read_workbook(content: bytes, source: str, sheet: str | None) -> Rows:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = workbook.sheet_names
        wanted = [n for n in names if sheet is None or n.casefold() == sheet.casefold()]
        opened = (workbook.get_sheet_by_name(name, load_merged_cells=False) for name in wanted)
        sheets = [found for found in opened if found.height]
        if len(sheets) != 1:
            raise InputError(
                f"{source} has the sheets {', '.join(map(repr, names))}; "
                "name one that holds the table with --sheet"
            )
        check_limit(f"cells in {source}", sheets[0].height * sheets[0].width, MAX_WORKBOOK_CELLS)
        cells = [[_cell_text(cell) for cell in row] for row in sheets[0].to_python()]
    except CalamineError as error:
        raise InputError(f"{source} is not a workbook that can be read: {error}") from None
    first = (sheets[0].start or (0, 0))[0] + 1
    return Rows(cells, list(range(first, first + len(cells))), None)


def _cell_text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 1e15:
        return str(int(cell))
    if isinstance(cell, datetime.date | datetime.time):
        return cell.isoformat()
    return str(cell).strip()
