"""Cutting `source ||| target` or tab-separated lines into their two sides."""

import re

import numpy as np
from numpy.typing import NDArray

from latentfit.errors import InputError

_SEPARATORS = {b"|||": "'|||'", b"\t": "tab"}
_QUOTED_CELL = re.compile(rb'^"((?:[^"\n]++|"")*+)"[ \t]*+$', re.MULTILINE)


def split_sides(text: bytes, name: str) -> list[bytes]:
    """The lines' parts before and after their separators. A blank line is blank in both."""
    text += b"\n" * (text[-1:] not in b"\n")
    codes = np.frombuffer(text, np.uint8)
    ends = np.flatnonzero(codes == ord("\n"))
    starts = np.append(0, ends + 1)[:-1]
    places = {mark: _places_of(mark, codes) for mark in _SEPARATORS}
    firsts = {mark: np.searchsorted(found, np.append(-1, ends)) for mark, found in places.items()}
    mark = max(_SEPARATORS, key=lambda mark: np.count_nonzero(np.diff(firsts[mark])))
    counts = np.diff(firsts[mark])
    for number in np.flatnonzero(counts != 1):
        line = text[starts[number] : ends[number]].rstrip(b" \t\r")
        if line and (not counts[number] or line.count(mark) > 1):
            raise InputError(f"{name}, line {number + 1}: {_fault(mark, line, bool(counts.any()))}")

    cuts, cut = ends.copy(), counts > 0
    cuts[cut] = places[mark][firsts[mark][:-1][cut]]
    widths = len(mark) * cut
    parts = np.stack([cuts - starts, widths, ends - cuts - widths, np.ones_like(ends)], axis=1)
    sides = [
        codes[np.tile(kept, len(ends)).repeat(parts.ravel())].tobytes()
        for kept in ([True, False, False, True], [False, False, True, True])
    ]
    return _without_quoting(sides) if mark == b"\t" else sides


def _fault(mark: bytes, line: bytes, used: bool) -> str:
    expected = _SEPARATORS[mark] if used else " or one ".join(_SEPARATORS.values())
    advice = "" if used else "; for one language in each file, name both files"
    return (
        f"expected one {expected} between the source and the target, "
        f"and found {line.count(mark)}{advice}"
    )


def _without_quoting(sides: list[bytes]) -> list[bytes]:
    """Undo a spreadsheet's quoting. In tokenised text, a quotation mark is a token of its own."""
    if not any(b'\n"' in side or side.startswith(b'"') for side in sides):
        return sides
    cells = [cell for side in sides for cell in _QUOTED_CELL.findall(side)]
    marks = sum(side.count(b'"') for side in sides)
    if marks > sum(cell.count(b'"') + 2 for cell in cells) or all(c[:1] == b" " for c in cells):
        return sides
    return [_QUOTED_CELL.sub(rb"\1", side).replace(b'""', b'"') for side in sides]


def _places_of(mark: bytes, codes: NDArray[np.uint8]) -> NDArray[np.intp]:
    """Where a mark of one repeated byte begins, without overlaps and from the left."""
    found = np.flatnonzero(codes == mark[0])
    numbers = np.arange(len(found))
    in_run = numbers - np.maximum.accumulate(numbers * (np.diff(found, prepend=-1) > 1))
    return found[in_run % len(mark) == len(mark) - 1] - (len(mark) - 1)
