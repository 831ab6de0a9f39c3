"""A word-aligned corpus, seen from one of its two sides."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from translation.bitext import Bitext
from translation.links import Links
from translation.sentences import Sentences
from translation.vocabulary import Vocabulary


@dataclass(frozen=True)
class Side:
    """One language's `words` [N] and sentence `offsets`, and each link's end [L] in `words`."""

    vocabulary: Vocabulary
    words: Tensor
    offsets: Tensor
    ends: Tensor

    @property
    def n_common(self) -> int:
        """The √V most frequent words, which have the lowest numbers, count as common."""
        return math.isqrt(len(self.vocabulary))

    @cached_property
    def link_counts(self) -> Tensor:
        """[N]: how many links each token has."""
        return torch.bincount(self.ends, minlength=len(self.words))

    @property
    def word_counts(self) -> Tensor:
        """[V]: how often each word occurs."""
        return torch.bincount(self.words, minlength=len(self.vocabulary))


def linked_sides(bitext: Bitext, links: Links, device: torch.device) -> tuple[Side, Side]:
    """The source side and the target side."""

    def side(sentences: Sentences, positions: np.ndarray) -> Side:
        ends = positions + np.repeat(sentences.offsets[:-1], np.diff(links.offsets))
        arrays = (sentences.ids, sentences.offsets, ends)
        tensors = (torch.as_tensor(array, dtype=torch.int64, device=device) for array in arrays)
        return Side(sentences.vocabulary, *tensors)

    return side(bitext.source, links.source), side(bitext.target, links.target)
