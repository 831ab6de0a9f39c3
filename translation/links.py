"""Word links of many sentence pairs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from latentfit.errors import InputError
from translation.bitext import MAX_TOKENS
from translation.sentences import offsets_of

Integers = NDArray[np.integer]


@dataclass(frozen=True, eq=False)
class Links:
    """Pair k links `source[p]` to `target[p]` for p in `offsets[k]:offsets[k + 1]`.

    Positions count from 0. A pair's links are distinct, and sorted by source and then target.
    """

    source: NDArray[np.int32]
    target: NDArray[np.int32]
    offsets: NDArray[np.int64]

    @classmethod
    def from_arrays(cls, pair: Integers, source: Integers, target: Integers, count: int) -> "Links":
        """The links of `count` pairs, from three arrays [L] in any order."""
        outside = (np.minimum(source, target) < 0) | (np.maximum(source, target) >= MAX_TOKENS)
        if outside.any():
            raise InputError(
                f"line {pair[outside.argmax()] + 1} has a position outside 0 to {MAX_TOKENS - 1}"
            )
        keys = np.sort(_keys(pair, source, target), kind="stable")
        pair, cell = np.divmod(keys[np.diff(keys, prepend=-1) > 0], MAX_TOKENS**2)
        rows, columns = np.divmod(cell.astype(np.int32), MAX_TOKENS)
        return cls(rows, columns, offsets_of(np.bincount(pair, minlength=count)))

    @classmethod
    def from_lists(cls, pairs: Iterable[Iterable[tuple[int, int]]]) -> "Links":
        """From a list of (source position, target position) for each pair."""
        lists = list(pairs)
        rows = [(number, *link) for number, links in enumerate(lists) for link in links]
        pair, source, target = np.array(rows, dtype=np.int64).reshape(-1, 3).T
        return cls.from_arrays(pair, source, target, len(lists))

    @classmethod
    def joined(cls, parts: Sequence["Links"]) -> "Links":
        """The pairs of all parts, one part after another."""
        parts = parts or [cls.from_lists([])]
        return cls(
            np.concatenate([part.source for part in parts]),
            np.concatenate([part.target for part in parts]),
            offsets_of(np.concatenate([np.diff(part.offsets) for part in parts])),
        )

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> list[tuple[int, int]]:
        index = range(len(self))[index]
        span = slice(self.offsets[index], self.offsets[index + 1])
        return list(zip(self.source[span].tolist(), self.target[span].tolist(), strict=True))

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Links)
            and len(self) == len(other)
            and np.array_equal(self.keys(), other.keys())
        )

    @property
    def pairs(self) -> NDArray[np.int64]:
        """The pair that each link belongs to."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    def keys(self) -> NDArray[np.int64]:
        """One rising number for each link, the same for the same link in any `Links`."""
        return _keys(self.pairs, self.source, self.target)

    def between(self, first: int, last: int) -> "Links":
        """The links of the pairs from `first` up to, but not including, `last`."""
        offsets = self.offsets[first : last + 1]
        span = slice(offsets[0], offsets[-1])
        return Links(self.source[span], self.target[span], offsets - offsets[0])

    def swapped(self) -> "Links":
        """The same links with the target first."""
        return Links.from_arrays(self.pairs, self.target, self.source, len(self))

    def looks_swapped(self, other: "Links") -> bool:
        """Whether the first pairs would share clearly more links with `other` if swapped."""
        mine, theirs = (links.between(0, 1000) for links in (self, other))
        now, then = (np.isin(m.keys(), theirs.keys()).sum() for m in (mine, mine.swapped()))
        return then > 1.2 * now + 10


def _keys(pair: Integers, source: Integers, target: Integers) -> NDArray[np.int64]:
    return np.add((pair.astype(np.int64) * MAX_TOKENS + source) * MAX_TOKENS, target)
