"""Counts into probabilities, by scatter-add and gather; differentiable."""

import torch
from torch import Tensor

from translation.ops.memory import blocks
from translation.ops.pairs import PairIndex
from translation.ops.scores import FLOOR
from translation.ops.smoothing import Sharing, Terms, Totals, smooth


def add_totals(pairs: PairIndex, roots: Tensor, sharing: Sharing | None, totals: Totals) -> None:
    for block in blocks(pairs.size, roots.device):
        counts = roots[:, block].square()
        if sharing:
            totals.groups.index_add_(0, sharing.groups[block], counts[0])
            counts = counts * sharing.kept[block]
        for side in (0, 1):
            totals[side].index_add_(0, pairs.words(side)[block], counts[-side].double())


def fill_table(
    pairs: PairIndex,
    roots: Tensor,
    terms: list[Terms],
    sharing: Sharing | None,
    pooled: Tensor,
    table: Tensor,
) -> None:
    for block in blocks(pairs.size, roots.device):
        counts, words = roots[:, block].square(), [pairs.words(side)[block] for side in (0, 1)]
        if sharing:
            counts = counts * sharing.kept[block]
            of_group = pooled.index_select(0, sharing.groups[block])
            at = [[term.index_select(0, words[side]) for term in terms[side]] for side in (0, 1)]
            found = [smooth(counts[-side], of_group, at[side], at[1 - side]) for side in (0, 1)]
        else:
            found = [counts[-s] * terms[s].own_weight.index_select(0, words[s]) for s in (0, 1)]
        table[block] = torch.stack(found, dim=1).clamp(min=FLOOR)
