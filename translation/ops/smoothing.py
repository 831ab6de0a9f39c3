"""What the ops that turn counts into probabilities take, and the formula that they apply.

Counts are given by their square roots, shaped [columns, P]. The forward direction reads the first
column and the reverse direction the last.
"""

from typing import Any, NamedTuple

from torch import Tensor


class Sharing(NamedTuple):
    """Each pair keeps a part of its count, and belongs to a group that pools the whole of it."""

    kept: Tensor  # [P]
    groups: Tensor  # [P], int32
    n_groups: int


class Totals(NamedTuple):
    source: Tensor  # [source words], float64: the kept counts of each word, as the given one
    target: Tensor  # [target words], float64
    groups: Tensor  # [n_groups]; empty without sharing


class Terms(NamedTuple):
    """The factors of T that depend on one word: two as the given, and two as the generated."""

    own_weight: Tensor
    backoff_weight: Tensor
    share_of_group: Tensor
    unigram: Tensor


def smooth(own: Any, pooled: Any, given: Any, generated: Any) -> Any:
    """T from a pair's kept count, its group's, and two words' `Terms`, on tensors or in kernels."""
    return own * given[0] + (pooled * generated[2] + generated[3]) * given[1]
