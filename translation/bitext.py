"""Sentence pairs, and reading them from one file or two."""

import numpy as np
from numpy.typing import NDArray

from latentfit.cpu import run_threads
from latentfit.errors import InputError, check_limit, warn
from latentfit.settings import FilePath
from latentfit.text import read_text, source_name
from translation.sentences import Sentences, Text
from translation.sides import split_sides

MAX_TOKENS = 4096  # in one side of one pair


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
        sides = split_sides(read_text(path).encode(), source_name(path))
        return Bitext(*run_threads(Sentences.from_bytes, sides))
    sides = [read_text(side).encode() for side in (path, target_path)]
    source, target = run_threads(Sentences.from_bytes, sides)
    if len(source) != len(target):
        raise InputError(
            f"{source_name(path)} has {len(source):,} lines "
            f"and {source_name(target_path)} has {len(target):,}; they must pair up line by line"
        )
    return Bitext(source, target)
