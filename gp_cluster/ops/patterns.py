"""Grouping genes by which of their values are missing."""

from typing import NamedTuple

import numpy as np


class Patterns(NamedTuple):
    """U distinct patterns. `members[offsets[u] : offsets[u + 1]]` are the genes of pattern u."""

    of_gene: np.ndarray  # [N]
    members: np.ndarray  # [N]
    offsets: np.ndarray  # [U + 1]
    holes: np.ndarray  # [U, M]: the missing columns, then others as padding
    counts: np.ndarray  # [U]: how many are missing


def find_patterns(missing: np.ndarray) -> Patterns:
    """The patterns of a boolean [N, P] array."""
    packed = np.packbits(missing, axis=1)
    members = np.lexsort(packed.T)
    packed = packed[members]
    first = np.concatenate([[True], (packed[1:] != packed[:-1]).any(1)])
    of_gene = np.empty_like(members)
    of_gene[members] = np.cumsum(first) - 1
    distinct = missing[members[first]]
    counts = distinct.sum(1)
    holes = np.argsort(~distinct, axis=1, kind="stable")[:, : counts.max()].copy()
    offsets = np.append(np.flatnonzero(first), len(members))
    return Patterns(of_gene, members, offsets, holes, counts)
