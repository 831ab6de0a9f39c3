"""Link files: Pharaoh's `0-0 1-2` lines, and the one link a line of the WPT shared tasks."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from latentfit.errors import InputError, check_limit
from latentfit.output import atomic_write
from latentfit.settings import FilePath
from latentfit.text import read_lines, source_name
from translation.links import Links

MAX_WPT_PAIRS = 10_000_000

_BLOCK = 50_000  # lines handled at one time
_LINK = r"[0-9]{1,9}+[-pP?][0-9]{1,9}+(?!\S)"
_PHARAOH_LINE = re.compile(rf"\s*+(?:{_LINK}\s*+)*+", re.ASCII)
_WPT_LINE = re.compile(
    r"\s*(0*[1-9]\d{0,8})\s+(\d{1,9})\s+(\d{1,9})(?:\s+([SP]))?(?:\s+[\d.]+)?\s*", re.A | re.I
)


class LinkFile(NamedTuple):
    """The sure links (`i-j`), and those together with the possible ones (`ipj` or `i?j`)."""

    sure: Links
    possible: Links

    def first(self, count: int) -> "LinkFile":
        return LinkFile(self.sure.between(0, count), self.possible.between(0, count))

    def swapped(self) -> "LinkFile":
        return LinkFile(self.sure.swapped(), self.possible.swapped())


def read_links(path: FilePath, base: int | None = None) -> LinkFile:
    """Read a file whose positions count from `base`.

    By default that is 0 in a Pharaoh file and 1 in a WPT file, where 0 is NULL. A Pharaoh file
    that plainly counts from 1 is refused unless `base` says what is meant.
    """
    lines, name = read_lines(path), source_name(path)
    if base not in (None, 0, 1):
        raise InputError(f"positions count from 0 or from 1, not from {base}")
    if _WPT_LINE.fullmatch(next((line for line in lines if line.strip()), "")):
        rows, count = _wpt_rows(lines, name)
        base = 1 if base is None else base
        rows = rows[:, rows[[1, 3]].min(axis=0) >= base]
    else:
        blocks = [_pharaoh_rows(lines, first, name) for first in range(0, len(lines) + 1, _BLOCK)]
        rows, count = np.concatenate(blocks, axis=1), len(lines)
        if base is None and len(np.unique(rows[0, :5000])) >= 20 and rows[[1, 3]].min() > 0:
            raise InputError(
                f"no link in {name} has position 0: say whether it counts from 1 or from 0, "
                "with base (--base or --gold-base)"
            )
    pair, source, sure, target = rows
    source, target = source - (base or 0), target - (base or 0)
    try:
        possible = Links.from_arrays(pair, source, target, count)
    except InputError as error:
        raise InputError(f"{name}: {error}, when counting from {base or 0}") from None
    if sure.all():
        return LinkFile(possible, possible)
    kept = sure == 1
    return LinkFile(Links.from_arrays(pair[kept], source[kept], target[kept], count), possible)


def _pharaoh_rows(lines: list[str], first: int, name: str) -> NDArray[np.int32]:
    """The pair, source, sureness and target of each link in one block of lines: [4, L]."""
    block = lines[first : first + _BLOCK]
    for number, line in enumerate(block, first + 1):
        if not _PHARAOH_LINE.fullmatch(line):
            bad = next((t for t in line.split() if not re.fullmatch(_LINK, t)), line)
            raise InputError(f"{name}, line {number}: {bad[:40]!r} is not a link such as 3-4")
    text = "\n".join(block)
    codes = np.frombuffer(text.encode(), np.uint8)
    marks = np.flatnonzero((codes == ord("-")) | (codes > ord("9")))
    if not len(marks):
        return np.empty((4, 0), np.int32)
    pair = first + np.searchsorted(np.flatnonzero(codes == ord("\n")), marks)
    spaced = text.translate(str.maketrans("-pP?", "    "))
    source, target = np.fromstring(spaced, np.int32, sep=" ").reshape(-1, 2).T
    return np.stack([pair, source, codes[marks] == ord("-"), target], dtype=np.int32)


def _wpt_rows(lines: list[str], name: str) -> tuple[NDArray[np.int32], int]:
    rows = []
    for number, line in enumerate(lines, 1):
        if match := _WPT_LINE.fullmatch(line):
            pair, source, target, mark = match.groups("S")
            rows.append((int(pair) - 1, int(source), mark in "Ss", int(target)))
        elif line.strip():
            raise InputError(f"{name}, line {number}: expected 'pair source target [S|P]'")
    count = max(rows)[0] + 1
    check_limit(f"pairs in {name}", count, MAX_WPT_PAIRS)
    return np.array(rows, dtype=np.int32).T, count


def write_links(links: Links, path: FilePath) -> None:
    """Write one Pharaoh line for each pair. `-` is standard output."""
    with atomic_write(path) as file:
        for first in range(0, len(links), _BLOCK):
            file.write(_pharaoh(links.between(first, first + _BLOCK)))


def _pharaoh(links: Links) -> bytes:
    """The lines, built as one row of zero-padded bytes for each link and each line feed."""
    numbers = np.arange(max(links.source.max(initial=0), links.target.max(initial=0)) + 1)
    digits = np.array([str(number) for number in numbers], dtype="S")
    last = np.zeros(len(links.source) + 1, dtype=bool)
    last[links.offsets[1:]] = True
    rows = np.rec.fromarrays(
        [
            digits[links.source],
            np.full(len(links.source), b"-"),
            digits[links.target],
            np.where(last[1:], b"", b" "),
        ]
    )
    line_feed = np.array((b"", b"", b"", b"\n"), dtype=rows.dtype)
    return np.insert(rows, links.offsets[1:], line_feed).tobytes().replace(b"\0", b"")
