"""What the text of a cell means: a number, however it is written, or a missing one."""

import re
from collections.abc import Iterable
from typing import Literal

Decimal = Literal["point", "comma"]

MISSING = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "null", "none", "missing"}
    | {"nd", "n.d.", "#nv", "-", "--", "–", "—", ".", "?"}
)

# Signs that stand for a minus, and marks that only ever group digits.
_PLAIN = str.maketrans({"\u2212": "-", "\u2013": "-"} | dict.fromkeys("\u00a0\u2009\u202f’'", " "))


def _pattern(mark: str, grouping: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{grouping} ]\d{{3}})+"
    return re.compile(rf"[+-]?(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?")


_NUMBER: dict[Decimal, re.Pattern[str]] = {"point": _pattern(".", ","), "comma": _pattern(",", ".")}
_TO_PYTHON = {"point": str.maketrans("", "", ", "), "comma": str.maketrans(",", ".", ". ")}


def is_missing(cell: str) -> bool:
    """Whether the cell is a usual spelling of a missing *number*. In text, `NA` may be a word."""
    return cell.lower() in MISSING


def to_number(cell: str, decimal: Decimal) -> float | None:
    """The cell's value with this decimal mark, or None if it is not a number."""
    cell = cell.translate(_PLAIN)
    if not _NUMBER[decimal].fullmatch(cell):
        return None
    return float(cell.translate(_TO_PYTHON[decimal]))


def is_number(cell: str) -> bool:
    """Whether the cell is a number with either decimal mark."""
    return any(to_number(cell, decimal) is not None for decimal in _NUMBER)


def decimal_mark(cells: Iterable[str]) -> Decimal | None:
    """The mark shown by the first cell that can be read in one way only."""
    for cell in cells:
        if "," in cell or "." in cell:
            marks = [decimal for decimal in _NUMBER if to_number(cell, decimal) is not None]
            if len(marks) == 1:
                return marks[0]
    return None
