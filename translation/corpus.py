"""A bitext under a model's word numbers, as the fit loop reads it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from latentfit.batches import Items
from latentfit.settings import Backend
from translation import ops
from translation.bitext import Bitext
from translation.sentences import Sentences, positions_in
from translation.vocabulary import Vocabulary


class Batch(NamedTuple):
    layout: ops.Layout
    words: Tensor  # [N], int32: each token's number in the model, or -1
    null_entries: Tensor  # [N], int32: its number among both sides' words, or one past them
    entries: Tensor  # [cells], int32: each cell's entry in the model's index


def _ids_of(sentences: Sentences, items: Items) -> NDArray[np.int32]:
    if isinstance(items, slice):
        first, last, _ = items.indices(len(sentences))
        return sentences.ids[sentences.offsets[first] : sentences.offsets[last]]
    return sentences.ids[positions_in(sentences.offsets, items)]


class NumberedBitext:
    """`numbers[side]` maps that side's own vocabulary to the model's."""

    def __init__(self, bitext: Bitext, vocabularies: Sequence[Vocabulary]) -> None:
        self.bitext, self.lengths = bitext, bitext.lengths
        self.numbers = [
            vocabulary.encode(side.vocabulary.words)
            for side, vocabulary in zip(bitext.sides, vocabularies, strict=True)
        ]

    def tokens(self, items: Items, device: torch.device) -> tuple[ops.Layout, Tensor]:
        """The layout of some pairs, and their tokens [N] under the model's numbers."""
        layout = ops.Layout(np.ascontiguousarray(self.lengths[:, items]), device)
        return layout, self.mapped(items, self.numbers).to(device)

    def mapped(self, items: Items, numbers: list[NDArray[np.int32]]) -> Tensor:
        """The tokens [N] of some pairs, under any numbers for each side's own vocabulary."""
        sides = zip(numbers, self.bitext.sides, strict=True)
        return torch.from_numpy(np.concatenate([new.take(_ids_of(s, items)) for new, s in sides]))


class Gaps(NamedTuple):
    """The cells of some pairs whose words a table does not list together."""

    items: slice
    layout: ops.Layout
    cells: Tensor  # rising

    def words(self, bitext: Bitext) -> list[Tensor]:
        """Their source and their target words, under the bitext's own numbers."""
        pairs, *positions = self.layout.positions_of(self.cells.cpu().numpy())
        found = (
            side.ids.take(side.offsets[self.items].take(pairs) + position)
            for side, position in zip(bitext.sides, positions, strict=True)
        )
        return [torch.from_numpy(words).to(self.cells.device) for words in found]


class Corpus:
    """Selecting a batch finds its cells in the index, so only the batches in use hold cells."""

    def __init__(self, text: NumberedBitext, pairs: ops.PairIndex, backend: Backend) -> None:
        self.text, self.pairs, self.backend = text, pairs, backend

    def __len__(self) -> int:
        return len(self.text.bitext)

    def sizes(self) -> NDArray[np.int64]:
        source, target = self.text.lengths
        return 4 * source * target + 16 * (source + target) + 64

    def select(self, items: Items, device: torch.device) -> Batch:
        layout, words = self.text.tokens(items, device)
        null_entries = words.clone()
        null_entries[layout.side(1)] += self.pairs.shape[0]
        null_entries.masked_fill_(words < 0, sum(self.pairs.shape))
        return Batch(
            layout, words, null_entries, ops.locate(layout, words, self.pairs, self.backend)
        )
