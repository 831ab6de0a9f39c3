"""Counts into probabilities, in one pass over the index for the totals and one for the table."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from latentfit.cpu import kernel, run_threads, split_evenly
from torch_hmm.ops.cpu.simd import inlined
from translation.ops.cpu.memory import as_array
from translation.ops.cpu.threads import threads_for
from translation.ops.pairs import PairIndex
from translation.ops.scores import FLOOR
from translation.ops.smoothing import Sharing, Terms, Totals, smooth

_smooth = inlined(smooth)


@kernel(allocates=False)
def _add_totals(
    starts: NDArray,
    targets: NDArray,
    roots: NDArray,
    kept: NDArray,
    groups: NDArray,
    of_sources: NDArray,
    of_targets: NDArray,
    of_groups: NDArray,
) -> None:
    last = np.uint64(len(roots) - 1)
    for source in range(len(of_sources)):
        total = 0.0
        for number in range(starts[source], starts[source + 1]):
            pair = np.uint64(number)
            forward, reverse = (
                roots[0, pair] * roots[0, pair],
                roots[last, pair] * roots[last, pair],
            )
            if len(groups):
                of_groups[np.uint32(groups[pair])] += forward
                forward, reverse = forward * kept[pair], reverse * kept[pair]
            total += forward
            of_targets[np.uint32(targets[pair])] += reverse
        of_sources[source] += total


@kernel(allocates=False)
def _fill_table(
    first: int,
    stop: int,
    starts: NDArray,
    targets: NDArray,
    roots: NDArray,
    kept: NDArray,
    groups: NDArray,
    pooled: NDArray,
    source_terms: NDArray,
    target_terms: NDArray,
    table: NDArray,
) -> None:
    last, floor = np.uint64(len(roots) - 1), table.dtype.type(FLOOR)
    for word in range(first, stop):
        row = source_terms[word]
        source = row[0], row[1], row[2], row[3]
        for number in range(starts[word], starts[word + 1]):
            pair = np.uint64(number)
            forward, reverse = (
                roots[0, pair] * roots[0, pair],
                roots[last, pair] * roots[last, pair],
            )
            of_group, row = table.dtype.type(0), target_terms[np.uint32(targets[pair])]
            target = row[0], row[1], row[2], row[3]
            if len(groups):
                of_group = pooled[np.uint32(groups[pair])]
                forward, reverse = forward * kept[pair], reverse * kept[pair]
            table[pair, 0] = max(_smooth(forward, of_group, source, target), floor)
            table[pair, 1] = max(_smooth(reverse, of_group, target, source), floor)


def _arrays(pairs: PairIndex, roots: Tensor, sharing: Sharing | None) -> list[NDArray]:
    shared = sharing[:2] if sharing else (roots[0, :0], pairs.targets[:0])
    return [as_array(tensor) for tensor in (pairs.starts, pairs.targets, roots, *shared)]


def add_totals(pairs: PairIndex, roots: Tensor, sharing: Sharing | None, totals: Totals) -> None:
    _add_totals(*_arrays(pairs, roots, sharing), *(total.numpy() for total in totals))


def fill_table(
    pairs: PairIndex,
    roots: Tensor,
    terms: list[Terms],
    sharing: Sharing | None,
    pooled: Tensor,
    table: Tensor,
) -> None:
    arrays = [*_arrays(pairs, roots, sharing), as_array(pooled)]
    arrays += [as_array(torch.stack(side, dim=1)) for side in terms]
    shares = split_evenly(np.diff(arrays[0]), threads_for(pairs.size))
    run_threads(lambda share: _fill_table(share.start, share.stop, *arrays, table.numpy()), shares)
