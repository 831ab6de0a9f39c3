"""Finding the header and the data among titles, comments, footnotes and empty rows."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from latentfit.errors import InputError
from latentfit.tables.cells import is_missing, is_number
from latentfit.tables.rows import COMMENT_MARKS, Rows

_SAMPLE = 300
_UNIT = re.compile(r"[(\[].+[)\]]")


class Layout(NamedTuple):
    """Which rows are what, by their places in `Rows`. `header` is None where there is none."""

    preamble: list[int]
    header: int | None
    body: list[int]
    skipped: list[int]
    width: int


def extent(row: Sequence[str]) -> int:
    """The number of cells up to the last one that is filled."""
    count = len(row)
    while count and not row[count - 1]:
        count -= 1
    return count


def _filled(row: Sequence[str]) -> int:
    return sum(map(bool, row))


def _is_comment(row: Sequence[str]) -> bool:
    return bool(row) and row[0].startswith(COMMENT_MARKS)


def find_layout(rows: Rows, source: str) -> Layout:
    cells = rows.cells
    # In a single column, a quoted empty cell is how pandas and R write a missing value.
    single = rows.delimiter is None and all(len(row) <= 1 for row in cells)
    used = [place for place, row in enumerate(cells) if any(row) or (single and row)]
    sample = [cells[place] for place in used[:_SAMPLE] if not _is_comment(cells[place])]
    if not any(map(any, sample)):
        raise InputError(f"{source} holds no table")
    extents = Counter(map(extent, sample[len(sample) // 2 :]))
    width = max(max(extents, key=lambda count: (extents[count], count)), 1)
    first = _find_first_row([cells[place] for place in used[:_SAMPLE]], width)
    headed = not _is_data(cells[used[first]])
    width = max(width, extent(cells[used[first]]))
    body = used[first + headed :]
    skipped = [place for place in body if _is_remark(cells[place], width)]
    if headed and len(body) > 1 and _is_units(cells[body[0]], cells[body[1]]):
        skipped.append(body[0])
    if len(body) > 1 and _is_total(cells[body[-1]]):
        skipped.append(body[-1])
    body = sorted(set(body) - set(skipped)) if skipped else body
    footer = _find_footer(cells, body, width)
    body, skipped = body[:footer], sorted(skipped + body[footer:])
    if not body:
        raise InputError(f"{source} has a header but no rows of data")
    return Layout(used[:first], used[first] if headed else None, body, skipped, width)


def _is_data(row: Sequence[str]) -> bool:
    """Whether a first row holds numbers alone. An empty corner marks a header of numbers."""
    cells = row[: extent(row)]
    return bool(cells) and is_number(cells[0]) and all(is_number(c) or is_missing(c) for c in cells)


def _find_first_row(rows: list[list[str]], width: int) -> int:
    """The header, or the first row of data where there is none."""
    for place, row in enumerate(rows[:-1]):
        following = rows[place + 1 : place + 12]
        if row[0].startswith("!"):
            continue
        if _is_comment(row):
            if extent(row) == width > 1 and _is_header_of(row, following[0]):
                return place
            continue
        corner_empty = not row[0] and extent(row) == width
        if 2 * _filled(row) <= width and not corner_empty:
            continue
        if width > 3 or _is_data(row) or not _has_header_ahead(following, width):
            return place
    return next(place for place, row in enumerate(rows) if any(row) and not _is_comment(row))


def _is_header_of(comment: list[str], row: list[str]) -> bool:
    """Whether a row such as `#gene,0,10` heads the data right below it."""
    return not _is_comment(row) and any(map(is_number, row)) and not any(" " in c for c in comment)


def _has_header_ahead(rows: list[list[str]], width: int) -> bool:
    """Whether names follow, and numbers below them. In a narrow table a title fills its row."""
    names = [_filled(row) >= width and not any(map(is_missing, row[:width])) for row in rows]
    numbers = [any(map(is_number, row)) for row in rows]
    for place in range(min(len(rows) - 1, 4)):
        if names[place] and not numbers[place] and not _is_comment(rows[place]):
            return all(numbers[place + 1 : place + 3])
    return False


def _is_remark(row: list[str], width: int) -> bool:
    """Whether a row amid the data is a comment. `#` alone, or `#1`, may be a value."""
    if not _is_comment(row):
        return False
    return row[0].startswith(("# ", "##", "```")) or (width > 1 and len(row) == 1)


def _is_units(row: list[str], below: list[str]) -> bool:
    """Whether a row such as `,(min),[mm]` stands between the header and numbers, or dashes do."""
    if len(row) > 1 and not "".join(row).strip("-"):
        return True
    return any(map(_UNIT.fullmatch, row)) and all(
        is_missing(cell) or (_UNIT.fullmatch(cell) and is_number(number))
        for cell, number in zip(row, below, strict=False)
    )


def _is_total(row: list[str]) -> bool:
    """Whether a last row sums up the others."""
    named = row[0].lower().rstrip(":") in ("total", "totals", "grand total", "sum", "average")
    return named and any(map(is_number, row)) and all(is_number(c) or not c for c in row[1:])


def _find_footer(cells: list[list[str]], body: list[int], width: int) -> int:
    """Where the closing lines of text begin, if an empty row sets them apart from the data."""
    end = len(body)
    while width > 1 and end > 1 and extent(row := cells[body[end - 1]]) == 1:
        if is_number(row[0]):
            break
        end -= 1
        if body[end] - body[end - 1] > 1:
            return end
    return len(body)
