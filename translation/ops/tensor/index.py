"""The index of word pairs, by sorting keys on the device."""

import torch
from torch import Tensor

from translation.ops.layout import Bucket, Layout
from translation.ops.pairs import PairIndex, pair_keys


def _words_of(bucket: Bucket, words: Tensor) -> tuple[Tensor, Tensor]:
    """The source words [b, n, 1] and the target words [b, 1, m]."""
    return words[bucket.tokens(0)[0]][:, :, None], words[bucket.tokens(1)[0]][:, None, :]


def _merge(parts: list[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    keys, counts = (torch.cat(column) for column in zip(*parts, strict=True))
    keys, slots = keys.unique(return_inverse=True)
    return keys, torch.zeros_like(keys).index_add_(0, slots, counts)


def count_pairs(layout: Layout, words: Tensor, shape: tuple[int, int]) -> tuple[PairIndex, Tensor]:
    nothing = words.new_zeros(0, dtype=torch.int64)
    parts = [(nothing, nothing)]
    for bucket in layout.buckets:
        keys = pair_keys(*_words_of(bucket, words), shape[1])[bucket.cells()[1]]
        parts.append(keys.unique(return_counts=True))
        # Merging whenever the rest outgrow the first keeps memory near the size of the index.
        if sum(len(keys) for keys, _ in parts) > 2 * len(parts[0][0]):
            parts = [_merge(parts)]
    keys, counts = _merge(parts)
    return PairIndex.from_keys(keys, shape), counts.float()


def distinct_pairs(
    sources: Tensor, lengths: Tensor, targets: Tensor, shape: tuple[int, int]
) -> tuple[PairIndex, Tensor]:
    sources = sources.repeat_interleave(lengths, output_size=len(targets))
    keys, entries = pair_keys(sources, targets, shape[1]).unique(return_inverse=True)
    return PairIndex.from_keys(keys, shape), entries.int()


def locate(layout: Layout, words: Tensor, pairs: PairIndex) -> Tensor:
    entries = words.new_empty(layout.n_cells)
    for bucket in layout.buckets:
        # Padding repeats real cells, so it writes the same values again.
        entries[bucket.cells()[0]] = pairs.find(*_words_of(bucket, words))
    return entries
