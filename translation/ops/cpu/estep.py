"""The E-step, fused: gather a pair's probabilities, find both posteriors, and scatter or decide.

One kernel does all of it, and is compiled once for each kind of prior.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from numba.extending import overload
from numpy.typing import NDArray
from torch import Tensor

from latentfit.cpu import kernel, run_threads, split_evenly
from torch_hmm.ops.cpu.simd import filled, inlined, lanes, padded, store
from translation.ops.cpu import jumps, model2
from translation.ops.cpu.memory import as_array, prefetch, work_matrices
from translation.ops.cpu.sentence import Sentence
from translation.ops.cpu.threads import threads_for
from translation.ops.layout import Layout
from translation.ops.scores import Counts, Decisions, Diagonal, Grid, Jumps, Prior, Scores

_THROUGH = {
    Grid: model2.through_grid,
    Diagonal: model2.through_diagonal,
    Jumps: jumps.through_jumps,
}
_PRIVATE_BYTES = 1 << 30  # beyond two threads, the most for their own copies of the counts


class _Inputs(NamedTuple):
    """A `Layout` and its `Scores`, as arrays."""

    lengths: NDArray
    token_offsets: NDArray
    cell_offsets: NDArray
    table: NDArray
    entries: NDArray
    null: NDArray
    null_entries: NDArray
    active: tuple[bool, bool]
    by_source: int  # the direction whose matrices have a row for each source word


class _Work(NamedTuple):
    """One thread's memory. The first two have a matrix whose rows are source words, and one
    whose rows are target words."""

    emissions: tuple
    posteriors: tuple
    null: NDArray
    positions: NDArray
    scratch: tuple


class _Outputs(NamedTuple):
    """The kernel fills those that are not empty. The threads share all but the last three."""

    log_likelihoods: NDArray
    best: NDArray
    linked: NDArray
    threshold: float
    weights: NDArray
    table: NDArray
    null: NDArray
    statistics: NDArray


def _through(prior: tuple, sentence: Sentence, scratch: tuple, statistics: NDArray) -> float:
    raise TypeError("only compiled code can call this")


@overload(_through, jit_options={"_nrt": False, "error_model": "numpy"}, strict=False)
def _through_its_prior(prior: Any, sentence: Any, scratch: Any, statistics: Any) -> Callable:
    return _THROUGH[prior.instance_class]


@inlined
def _gather(inputs: _Inputs, pair: int, work: _Work, counts: NDArray) -> None:
    table, (by_source, by_target), first = inputs.table, work.emissions, inputs.by_source
    n, m = inputs.lengths[0, pair], inputs.lengths[1, pair]
    for j in range(m):
        store(by_target, j + 1, padded(n, table) - lanes(table), filled(table, 0))
    for i in range(n):
        store(by_source, i + 1, padded(m, table) - lanes(table), filled(table, 0))
        cell = inputs.cell_offsets[pair] + i * m
        for j in range(m):
            entry = np.uint32(inputs.entries[np.uint64(cell + j)])
            by_source[i + 1, j] = table[entry, np.uint32(first)]
            by_target[j + 1, i] = table[entry, np.uint32(1 - first)]
            prefetch(counts, entry)


@inlined
def _add_agreed(inputs: _Inputs, pair: int, work: _Work, table: NDArray) -> None:
    """Also leave in `work.null` what is left of each token."""
    n, m = inputs.lengths[0, pair], inputs.lengths[1, pair]
    (by_source, by_target), left = work.posteriors, work.null
    for j in range(0, m, lanes(left)):
        store(left, 0, j, filled(left, 1))
    for i in range(n):
        cell, rest = inputs.cell_offsets[pair] + i * m, left.dtype.type(1)
        for j in range(m):
            agreed = by_source[i + 1, j] * by_target[j + 1, i]
            table[np.uint32(inputs.entries[np.uint64(cell + j)]), 0] += agreed
            rest -= agreed
            left[0, j] -= agreed
        left[1, i] = rest


@inlined
def _add_apart(inputs: _Inputs, pair: int, work: _Work, weights: NDArray, table: NDArray) -> None:
    """A direction that is not active has posteriors of 0."""
    m, (by_source, by_target), first = inputs.lengths[1, pair], work.posteriors, inputs.by_source
    source_weight, target_weight = weights[pair, first], weights[pair, 1 - first]
    for i in range(inputs.lengths[0, pair]):
        cell = inputs.cell_offsets[pair] + i * m
        for j in range(m):
            entry = np.uint32(inputs.entries[np.uint64(cell + j)])
            table[entry, np.uint32(first)] += source_weight * by_source[i + 1, j]
            table[entry, np.uint32(1 - first)] += target_weight * by_target[j + 1, i]


@inlined
def _choose(sentence: Sentence, by_given: bool, best: NDArray) -> None:
    """Find each generated word's likeliest origin."""
    for j in range(sentence.n_generated):
        choice, highest = -1, sentence.null[sentence.direction, j]
        for i in range(sentence.n_given):
            posterior = sentence.posteriors[i + 1, j] if by_given else sentence.posteriors[j + 1, i]
            choice, highest = i if posterior > highest else choice, max(posterior, highest)
        best[j] = choice


@kernel(allocates=False)
def _run(
    inputs: _Inputs, prior: tuple, pairs: tuple[int, int], work: _Work, outputs: _Outputs
) -> None:
    counting = len(outputs.table) > 0
    for pair in range(pairs[0], pairs[1]):
        if inputs.cell_offsets[pair] == inputs.cell_offsets[pair + 1]:
            continue
        _gather(inputs, pair, work, outputs.table)
        for cell in range(
            inputs.cell_offsets[pair + 1], inputs.cell_offsets[min(pair + 2, pairs[1])]
        ):
            prefetch(inputs.table, inputs.entries[np.uint64(cell)])

        for given in range(2):
            if not inputs.active[given]:
                continue
            first, length = inputs.token_offsets[1 - given, pair], inputs.lengths[1 - given, pair]
            for j in range(length):
                work.null[given, j] = inputs.null[np.uint32(inputs.null_entries[first + j])]
            matrix = 0 if given == inputs.by_source else 1
            sentence = Sentence(
                pair,
                given,
                inputs.token_offsets[given, pair],
                inputs.lengths[given, pair],
                length,
                outputs.weights[pair, given] if counting else work.null.dtype.type(0),
                work.emissions[matrix],
                work.posteriors[matrix],
                work.null,
                work.positions,
            )
            found = _through(prior, sentence, work.scratch, outputs.statistics)
            outputs.log_likelihoods[pair, given] = found
            if len(outputs.best):
                _choose(sentence, inputs.by_source == 0, outputs.best[first:])

        if counting and outputs.table.shape[1] == 1:
            _add_agreed(inputs, pair, work, outputs.table)
        elif counting:
            _add_apart(inputs, pair, work, outputs.weights, outputs.table)
        for given in range(2):
            if counting and inputs.active[given]:
                first, weight = inputs.token_offsets[1 - given, pair], outputs.weights[pair, given]
                for j in range(inputs.lengths[1 - given, pair]):
                    entry = np.uint32(inputs.null_entries[first + j])
                    outputs.null[entry] += weight * max(work.null[given, j], 0)
        if len(outputs.linked):
            by_source, by_target = work.posteriors
            m = inputs.lengths[1, pair]
            for i in range(inputs.lengths[0, pair]):
                cell = inputs.cell_offsets[pair] + i * m
                for j in range(m):
                    support = by_source[i + 1, j] + by_target[j + 1, i]
                    outputs.linked[np.uint64(cell + j)] = support > 2 * outputs.threshold


def _for_kernel(prior: Prior) -> tuple[tuple, NDArray]:
    """The prior as the kernel reads it, and zeros for its statistics as the kernel writes them."""
    first, *rest = map(as_array, prior)
    kind: Any = type(prior)
    statistics = np.zeros((2, 2))
    if isinstance(prior, Grid):
        first, statistics = first[None], np.zeros((1, len(first)), first.dtype)
    elif isinstance(prior, Jumps):
        first = jumps.widened(first)
        statistics = np.zeros((2 * len(first), first.shape[1]))
    return kind(first, *rest), statistics


def _new_work(longest: int, dtype: np.dtype) -> _Work:
    matrices = work_matrices(10, longest + 3, dtype)
    null, positions = matrices[4:6]
    positions[0] = np.arange(positions.shape[1])
    return _Work(matrices[:2], matrices[2:4], null, positions, matrices[6:])


def _in_threads(layout: Layout, scores: Scores, threads: int, **wanted: Any) -> list[_Outputs]:
    """Each thread's outputs. The first adds to the counts that are given, and the rest to zeros
    of their own, so that the sums come in a fixed order."""
    table, entries, null, null_entries = map(as_array, scores[:4])
    inputs = _Inputs(
        *(layout.lengths, layout.token_offsets, layout.cell_offsets),
        *(table, entries, null, null_entries),
        active=(0 in scores.directions, 1 in scores.directions),
        by_source=0 if isinstance(scores.prior, Diagonal) else 1,
    )
    (prior, statistics), nothing = _for_kernel(scores.prior), np.zeros((0, 2), table.dtype)
    unwanted: dict[str, Any] = {"best": np.zeros(0, np.int32), "linked": np.zeros(0, bool)}
    unwanted |= {"threshold": 0.0, "weights": nothing, "table": nothing, "null": np.zeros(0)}
    first = _Outputs(**unwanted | wanted, statistics=statistics)
    n, m = layout.lengths
    costs = (n + 4) * (m + 4) * (n + m + 128 if isinstance(prior, Jumps) else 1)
    shares = split_evenly(costs, threads)

    def run(thread: int) -> _Outputs:
        share, outputs = shares[thread], first
        if thread:
            pairs, words, own = (np.zeros(sums.shape, sums.dtype) for sums in first[-3:])
            outputs = first._replace(table=pairs, null=words, statistics=own)
        work = _new_work(int(layout.lengths[:, share].max(initial=0)), table.dtype)
        _run(inputs, prior, (share.start, share.stop), work, outputs)
        return outputs

    return run_threads(run, range(threads))


def expected_counts(
    layout: Layout, scores: Scores, table_counts: Tensor, weights: Tensor
) -> Counts:
    counts = Counts.zeros(len(layout), scores)
    found = _in_threads(
        layout,
        scores,
        min(threads_for(layout.n_cells), max(2, _PRIVATE_BYTES // table_counts.nbytes)),
        log_likelihoods=counts.log_likelihood.numpy(),
        weights=as_array(weights),
        table=table_counts.numpy(),
        null=counts.null.numpy(),
    )
    for outputs in found[1:]:
        for total, own in zip(found[0][-3:], outputs[-3:], strict=True):
            torch.from_numpy(total).add_(torch.from_numpy(own))
    statistics = found[0].statistics
    if isinstance(scores.prior, Jumps):
        statistics = jumps.narrowed(statistics, as_array(scores.prior.weights))
    return counts._replace(prior=torch.from_numpy(statistics).view_as(counts.prior))


def decide(layout: Layout, scores: Scores, threshold: float, decisions: Decisions) -> None:
    log_likelihoods, best, linked = (found.numpy() for found in decisions)
    wanted = {"best": best, "linked": linked, "threshold": float(threshold)}
    _in_threads(
        layout, scores, threads_for(layout.n_cells), log_likelihoods=log_likelihoods, **wanted
    )
