"""The index of word pairs, built one word at a time with dense scratch rows and no hashing."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from latentfit.cpu import kernel, run_threads, split_evenly
from latentfit.errors import check_limit
from translation.ops.cpu.threads import threads_for
from translation.ops.layout import Layout
from translation.ops.pairs import MAX_SIZE, PairIndex
from translation.sentences import offsets_of


@kernel(allocates=False)
def _sort_tokens(
    words: NDArray,
    offsets: NDArray,
    other_lengths: NDArray,
    cursors: NDArray,
    places: NDArray,
    cells: NDArray,
) -> None:
    for pair in range(len(other_lengths)):
        for token in range(offsets[pair], offsets[pair + 1]):
            word = words[token]
            if word >= 0:
                places[cursors[word], 0], places[cursors[word], 1] = pair, token - offsets[pair]
                cursors[word] += 1
                cells[word] += other_lengths[pair]


def _occurrences(
    layout: Layout, words: NDArray, side: int, n_words: int
) -> tuple[NDArray, NDArray, NDArray]:
    """For one side: where each word's run starts [V + 1], the runs of (pair, position), and each
    word's number of cells [V]."""
    starts = offsets_of(np.bincount(words[layout.side(side)] + 1, minlength=n_words + 1)[1:])
    places, cells = np.empty((starts[-1], 2), np.int32), np.zeros(n_words, np.int64)
    offsets, other_lengths = layout.token_offsets[side], layout.lengths[1 - side]
    _sort_tokens(words, offsets, other_lengths, starts.copy(), places, cells)
    return starts, places, cells


@kernel(allocates=False)
def _list_pairs(
    first: int,
    last: int,
    starts: NDArray,
    places: NDArray,
    words: NDArray,
    source_offsets: NDArray,
    cursors: NDArray,
    targets: NDArray,
    counts: NDArray,
    tally: NDArray,
    met: NDArray,
) -> None:
    """Append each target word from `first` to `last` to the row of every source word it meets.

    Rows therefore come out sorted. With empty `targets`, the cursors only measure the rows.
    `tally` and `met` are scratch.
    """
    for target in range(first, last):
        n_met = np.uint64(0)
        for place in range(starts[target], starts[target + 1]):
            pair = places[place, 0]
            for token in range(source_offsets[pair], source_offsets[pair + 1]):
                source = np.uint32(words[np.uint64(token)])
                met[n_met] = source
                n_met += np.uint64(tally[source] == 0)
                tally[source] += 1
        for source in met[:n_met]:
            if len(targets):
                targets[cursors[source]] = target
                counts[cursors[source]] = tally[source]
            cursors[source] += 1
            tally[source] = 0


@kernel(allocates=False)
def _fill_cells(
    first: int,
    last: int,
    starts: NDArray,
    places: NDArray,
    words: NDArray,
    target_offsets: NDArray,
    cell_offsets: NDArray,
    row_starts: NDArray,
    targets: NDArray,
    row: NDArray,
    entries: NDArray,
) -> None:
    """Write the entries of the cells of each source word from `first` to `last`.

    `row` is scratch with a place for the unknown word and each target word, all unlisted.
    """
    for source in range(first, last):
        if starts[source] == starts[source + 1]:
            continue
        for entry in range(row_starts[source], row_starts[source + 1]):
            row[np.uint32(targets[entry] + 1)] = entry
        for place in range(starts[source], starts[source + 1]):
            pair, i = places[place, 0], places[place, 1]
            token, m = target_offsets[pair], target_offsets[pair + 1] - target_offsets[pair]
            cell = cell_offsets[pair] + i * m
            for j in range(m):
                entries[np.uint64(cell + j)] = row[np.uint32(words[np.uint64(token + j)] + 1)]
        for entry in range(row_starts[source], row_starts[source + 1]):
            row[np.uint32(targets[entry] + 1)] = len(targets)


def count_pairs(layout: Layout, words: Tensor, shape: tuple[int, int]) -> tuple[PairIndex, Tensor]:
    ids, source_offsets = words.numpy(), layout.token_offsets[0]
    starts, places, cells = _occurrences(layout, ids, 1, shape[1])
    shares = split_evenly(cells, threads_for(layout.n_cells))

    def list_pairs(cursors: NDArray, targets: NDArray, counts: NDArray) -> None:
        def work(thread: int) -> None:
            span = shares[thread].start, shares[thread].stop
            scratch = np.zeros(shape[0], np.int64), np.empty(shape[0] + 1, np.uint32)
            text = starts, places, ids, source_offsets
            _list_pairs(*span, *text, cursors[thread], targets, counts, *scratch)

        run_threads(work, range(len(shares)))

    sizes = np.zeros((len(shares), shape[0]), np.int64)
    list_pairs(sizes, np.empty(0, np.int32), np.empty(0, np.float32))
    row_starts = offsets_of(sizes.sum(axis=0))
    check_limit("distinct word pairs", row_starts[-1], MAX_SIZE)
    targets, counts = np.empty(row_starts[-1], np.int32), np.empty(row_starts[-1], np.float32)
    list_pairs(row_starts[:-1] + sizes.cumsum(axis=0) - sizes, targets, counts)
    pairs = PairIndex(torch.from_numpy(row_starts), torch.from_numpy(targets), shape[1])
    return pairs, torch.from_numpy(counts)


def distinct_pairs(
    sources: Tensor, lengths: Tensor, targets: Tensor, shape: tuple[int, int]
) -> tuple[PairIndex, Tensor]:
    """Each row is read as a sentence pair, with its source word alone on its side."""
    layout = Layout(np.stack([np.ones(len(sources), np.int64), lengths.numpy()]), sources.device)
    words = torch.from_numpy(np.concatenate([sources.numpy(), targets.numpy()]))
    pairs = count_pairs(layout, words, shape)[0]
    return pairs, locate(layout, words, pairs)


def locate(layout: Layout, words: Tensor, pairs: PairIndex) -> Tensor:
    ids, target_offsets = words.numpy(), layout.token_offsets[1]
    starts, places, cells = _occurrences(layout, ids, 0, pairs.shape[0])
    entries = np.empty(layout.n_cells, np.int32)
    if cells.sum() < layout.n_cells:  # some source words are unknown
        entries.fill(pairs.size)
    rows = pairs.starts.numpy(), pairs.targets.numpy()

    def work(share: slice) -> None:
        text = starts, places, ids, target_offsets, layout.cell_offsets
        row = np.full(pairs.n_targets + 1, pairs.size, np.int32)
        _fill_cells(share.start, share.stop, *text, *rows, row, entries)

    run_threads(work, split_evenly(cells, threads_for(layout.n_cells)))
    return torch.from_numpy(entries)
