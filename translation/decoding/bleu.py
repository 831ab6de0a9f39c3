"""BLEU from additive counts, for many candidate translations at once."""

import torch
from torch import Tensor

from translation.ngrams import Ngrams

ORDER = 4


class References:
    """One reference a sentence, as `words` [N] below `n_words` and `offsets` [S + 1]."""

    def __init__(self, words: Tensor, offsets: Tensor, n_words: int) -> None:
        self._ngrams, nodes = Ngrams.collect(words, offsets, n_words, ORDER)
        self._lengths = offsets.diff()
        self._keys, self._counts = self._count(nodes, self._lengths)

    def statistics(self, words: Tensor, offsets: Tensor, sentence: Tensor) -> Tensor:
        """[H, 2 ORDER + 1] for H candidates: matches by order, n-grams by order, and the length
        of the reference of their `sentence` [H]. A word that no reference has may be -1."""
        lengths, size = offsets.diff(), len(self._ngrams)
        keys, counts = self._count(self._ngrams.find(words, offsets, ORDER), lengths)
        candidate, node = keys // size, keys % size
        wanted = sentence[candidate] * size + node
        places = torch.searchsorted(self._keys, wanted).clamp(max=len(self._keys) - 1)
        clipped = counts.minimum(self._counts[places]) * (self._keys[places] == wanted)
        stops = words.new_tensor([level.stop for level in self._ngrams.levels])
        matches = words.new_zeros(len(lengths), ORDER)
        matches.index_put_((candidate, torch.bucketize(node, stops, right=True)), clipped, True)
        totals = (lengths[:, None] - torch.arange(ORDER, device=words.device)).clamp(min=0)
        return torch.column_stack([matches, totals, self._lengths[sentence]]).double()

    def _count(self, nodes: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """The distinct pairs of a sentence and an n-gram, as sorted keys, and their counts."""
        keys = torch.repeat_interleave(lengths) * len(self._ngrams) + nodes
        return keys[nodes > 0].unique(return_counts=True)


def log_bleu(statistics: Tensor, rounding: float = 0.0) -> Tensor:
    """The logarithm of BLEU, from 0 to 1, for summed statistics. An order with no match counts
    a hundredth of one, so that a tiny set can still be compared.

    `rounding` is the width of a curve that replaces the brevity penalty's corner, on which
    gradient ascent would stall.
    """
    matches, totals, reference_length = statistics.split([ORDER, ORDER, 1])
    precisions = matches.clamp(min=0.01) / totals.clamp(min=1)
    shortfall = reference_length[0] / totals[0].clamp(min=1) - 1
    return precisions.log().mean() - (shortfall + (shortfall**2 + rounding**2).sqrt()) / 2
