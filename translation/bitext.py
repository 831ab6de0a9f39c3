"""Sentence pairs, and reading them from one file or two."""

import numpy as np
from numpy.typing import NDArray

from latentfit.cpu import run_threads
from latentfit.errors import InputError, check_limit, warn
from latentfit.settings import FilePath
from latentfit.text import read_text, source_name
from translation.sentences import Sentences, Text

MAX_TOKENS = 4096  # in one side of one pair

_SEPARATORS = {b"|||": "'|||'", b"\t": "tab"}


class Bitext:
    """Pair k is `source[k]` and `target[k]`. Each side is lines of text or lists of tokens."""

    def __init__(self, source: Sentences | Text, target: Sentences | Text) -> None:
        self.source, self.target = (
            side if isinstance(side, Sentences) else Sentences.from_text(side)
            for side in (source, target)
        )
        if len(self.source) != len(self.target):
            raise InputError(
                f"there are {len(self.source):,} source sentences "
                f"and {len(self.target):,} target sentences"
            )
        longer = self.lengths.max(axis=0)
        if len(longer):
            worst = int(longer.argmax())
            check_limit(f"tokens in a side of line {worst + 1}", longer[worst], MAX_TOKENS)
        if len(empty := np.flatnonzero(self.lengths.min(axis=0) == 0)):
            warn(
                f"{len(empty):,} of {len(self):,} pairs have an empty side and get no links; "
                f"the first is line {empty[0] + 1}"
            )
        self._warn_if_unsegmented()

    def __len__(self) -> int:
        return len(self.source)

    @property
    def sides(self) -> tuple[Sentences, Sentences]:
        return self.source, self.target

    @property
    def lengths(self) -> NDArray[np.int64]:
        """The number of tokens in each side of each pair, shaped [2, pairs]."""
        return np.stack([self.source.lengths, self.target.lengths])

    def _warn_if_unsegmented(self) -> None:
        source, target = len(self.source.ids), len(self.target.ids)
        if len(self) >= 20 and 0 < 5 * min(source, target) < max(source, target):
            warn(
                f"the source has {source:,} tokens and the target {target:,}; text in a script "
                "without spaces must first be split into words or characters"
            )


def read_bitext(path: FilePath, target_path: FilePath | None = None) -> Bitext:
    """Read `source ||| target` or tab-separated lines, or one side from each of two files."""
    if str(path) == str(target_path) == "-":
        raise InputError("only one of the two sides can come from standard input")
    if target_path is None:
        sides = _split_sides(read_text(path).encode(), source_name(path))
        return Bitext(*run_threads(Sentences.from_bytes, sides))
    sides = [read_text(side).encode() for side in (path, target_path)]
    source, target = run_threads(Sentences.from_bytes, sides)
    if len(source) != len(target):
        raise InputError(
            f"{source_name(path)} has {len(source):,} lines "
            f"and {source_name(target_path)} has {len(target):,}; they must pair up line by line"
        )
    return Bitext(source, target)


def _split_sides(text: bytes, name: str) -> list[bytes]:
    """The lines' parts before and after their separators. A blank line is blank in both."""
    text += b"\n" * (text[-1:] not in b"\n")
    codes = np.frombuffer(text, np.uint8)
    ends = np.flatnonzero(codes == ord("\n"))
    starts = np.append(0, ends + 1)[:-1]
    places = {mark: _places_of(mark, codes) for mark in _SEPARATORS}
    firsts = {mark: np.searchsorted(found, np.append(0, ends)) for mark, found in places.items()}
    mark = max(_SEPARATORS, key=lambda mark: np.count_nonzero(np.diff(firsts[mark])))
    counts = np.diff(firsts[mark])
    for line in np.flatnonzero(counts != 1):
        if text[starts[line] : ends[line]].strip(b" \t\r"):
            raise InputError(
                f"{name}, line {line + 1}: expected one {_SEPARATORS[mark]} between the "
                f"source and the target, and found {counts[line]}"
                + ("" if counts[line] else "; for one language in each file, name both files")
            )
    cuts, widths = starts.copy(), ends - starts
    cuts[counts == 1], widths[counts == 1] = places[mark][firsts[mark][:-1][counts == 1]], len(mark)
    parts = np.stack([cuts - starts, widths, ends - cuts - widths, np.ones_like(ends)], axis=1)
    return [
        codes[np.tile(kept, len(ends)).repeat(parts.ravel())].tobytes()
        for kept in ([True, False, False, True], [False, False, True, True])
    ]


def _places_of(mark: bytes, codes: NDArray[np.uint8]) -> NDArray[np.intp]:
    """Where a mark of one repeated byte begins, without overlaps and from the left."""
    found = np.flatnonzero(codes == mark[0])
    numbers = np.arange(len(found))
    in_run = numbers - np.maximum.accumulate(numbers * (np.diff(found, prepend=-1) > 1))
    return found[in_run % len(mark) == len(mark) - 1] - (len(mark) - 1)
