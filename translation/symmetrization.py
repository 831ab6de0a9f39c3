"""Combining the links of two directions, with the five heuristics of atools."""

from typing import get_args

import numpy as np
from numpy.typing import NDArray

from latentfit.cpu import kernel
from latentfit.errors import InputError, check_choice
from translation.choices import Heuristic
from translation.links import Links
from translation.sentences import offsets_of

# How many of its two words a link must find unlinked in the final step; no link finds three.
_FREE_WORDS = {"grow-diag": 3, "grow-diag-final": 1, "grow-diag-final-and": 2}


def symmetrize(
    forward: Links, reverse: Links, heuristic: Heuristic = "grow-diag-final-and"
) -> Links:
    """Links between the intersection and the union of two sets, both with the source first."""
    check_choice("heuristic", heuristic, get_args(Heuristic))
    if len(forward) != len(reverse):
        raise InputError(
            f"the forward links have {len(forward):,} lines and the reverse links {len(reverse):,}"
        )
    union = Links.from_arrays(
        np.concatenate([forward.pairs, reverse.pairs]),
        np.concatenate([forward.source, reverse.source]),
        np.concatenate([forward.target, reverse.target]),
        len(forward),
    )
    if heuristic == "union":
        return union
    proposed = np.zeros((2, len(union.source)), dtype=bool)
    keys = union.keys()
    for by, links in zip(proposed, (forward, reverse), strict=True):
        by[np.searchsorted(keys, links.keys())] = True
    kept = proposed[0] & proposed[1]
    if heuristic != "intersect" and len(kept):
        size = int(max(union.source.max(), union.target.max())) + 1
        final = _FREE_WORDS[heuristic]
        _grow(union.source, union.target, union.offsets, proposed, final, size, kept)
    return Links(union.source[kept], union.target[kept], offsets_of(kept)[union.offsets])


@kernel
def _grow(
    source: NDArray,
    target: NDArray,
    offsets: NDArray,
    proposed: NDArray,
    final: int,
    size: int,
    kept: NDArray,
) -> None:
    """Add to `kept` the links next to a kept one that have a free word, until none is left;
    then each direction's links that have `final` free words."""
    # Each array holds the number of the pair that last marked it, so none needs clearing.
    near = np.full((size + 2, size + 2), -1, np.int32)
    source_used = np.full(size, -1, np.int32)
    target_used = np.full(size, -1, np.int32)

    def keep(link: int, pair: int) -> None:
        i, j = source[link], target[link]
        kept[link] = True
        source_used[i] = target_used[j] = pair
        for row in range(i, i + 3):
            near[row, j] = near[row, j + 1] = near[row, j + 2] = pair

    def free_words(link: int, pair: int) -> int:
        return int(source_used[source[link]] != pair) + int(target_used[target[link]] != pair)

    for pair in range(len(offsets) - 1):
        first, last = offsets[pair], offsets[pair + 1]
        for link in range(first, last):
            if kept[link]:
                keep(link, pair)
        grown = True
        while grown:
            grown = False
            for link in range(first, last):
                if free_words(link, pair) and near[source[link] + 1, target[link] + 1] == pair:
                    keep(link, pair)
                    grown = True
        for direction in range(2):
            for link in range(first, last):
                if proposed[direction, link] and free_words(link, pair) >= final:
                    keep(link, pair)
