"""The E-step, fused: gather a pair's probabilities, find both posteriors, and scatter or decide."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from numba.extending import overload
from numpy.typing import NDArray
from torch import Tensor

from latentfit.cpu import kernel, run_threads, split_evenly
from torch_hmm.ops.cpu.simd import filled, helper, lanes, padded, store, work_matrix
from translation.ops.cpu.jumps import through_jumps
from translation.ops.cpu.model2 import through_diagonal, through_grid
from translation.ops.cpu.sentence import Sentence
from translation.ops.cpu.threads import threads_for
from translation.ops.layout import Layout
from translation.ops.scores import Counts, Decisions, Diagonal, Grid, Jumps, Scores

_THROUGH = {Grid: through_grid, Diagonal: through_diagonal, Jumps: through_jumps}
_PRIVATE_BYTES = 1 << 30  # beyond two threads, the most for their own copies of the counts


class _Inputs(NamedTuple):
    """A `Layout` and its `Scores`, as arrays."""

    lengths: NDArray
    token_offsets: NDArray
    cell_offsets: NDArray
    table: NDArray
    entries: NDArray
    null: NDArray
    active: tuple[bool, bool]


class _Work(NamedTuple):
    """One thread's memory. The first three have one part for each direction."""

    emissions: tuple
    posteriors: tuple
    null: NDArray
    scratch: tuple


def _through(prior: tuple, sentence: Sentence, scratch: tuple, statistics: NDArray) -> float:
    raise TypeError("only compiled code can call this")


@overload(_through, jit_options={"_nrt": False, "error_model": "numpy"}, strict=False)
def _through_its_prior(prior: Any, sentence: Any, scratch: Any, statistics: Any) -> Callable:
    """Each kind of prior compiles kernels of its own, which hold no other's code."""
    return _THROUGH[prior.instance_class]


@kernel
def _new_work(size: int, like: NDArray) -> _Work:
    new = [work_matrix(size + 3, size, like) for _ in range(10)]
    return _Work(
        (new[0], new[1]), (new[2], new[3]), new[4], (new[5], new[6], new[7], new[8], new[9])
    )


@helper
def _infer(
    inputs: _Inputs,
    prior: tuple,
    pair: int,
    weights: tuple[float, float],
    work: _Work,
    statistics: NDArray,
    log_likelihoods: NDArray,
) -> None:
    """Fill `work.posteriors` and `work.null` for one pair."""
    table, (forward, reverse) = inputs.table, work.emissions
    n, m = inputs.lengths[0, pair], inputs.lengths[1, pair]
    for j in range(m):
        store(forward, j + 1, padded(n, table) - lanes(table), filled(table, 0))
    for i in range(n):
        store(reverse, i + 1, padded(m, table) - lanes(table), filled(table, 0))
        entries = inputs.entries[inputs.cell_offsets[pair] + i * m :]
        for j in range(m):
            entry = np.uint32(entries[j])
            forward[j + 1, i], reverse[i + 1, j] = table[entry, 0], table[entry, 1]

    for given in range(2):
        if inputs.active[given]:
            null, n_generated = work.null[given], inputs.lengths[1 - given, pair]
            for j in range(n_generated):
                null[j] = inputs.null[inputs.token_offsets[1 - given, pair] + j]
            sentence = Sentence(
                pair,
                given,
                inputs.token_offsets[given, pair],
                inputs.lengths[given, pair],
                n_generated,
                weights[given],
                work.emissions[given],
                work.posteriors[given],
                null,
            )
            log_likelihoods[pair, given] = _through(prior, sentence, work.scratch, statistics)


@helper
def _add_agreed(inputs: _Inputs, pair: int, work: _Work, table: NDArray, null: NDArray) -> None:
    n, m = inputs.lengths[0, pair], inputs.lengths[1, pair]
    (forward, reverse), one = work.posteriors, null.dtype.type(1)
    source_null = null[inputs.token_offsets[0, pair] :]
    target_null = null[inputs.token_offsets[1, pair] :]
    for j in range(m):
        target_null[j] = one
    for i in range(n):
        entries, left = inputs.entries[inputs.cell_offsets[pair] + i * m :], one
        for j in range(m):
            agreed = forward[j + 1, i] * reverse[i + 1, j]
            table[np.uint32(entries[j]), 0] += agreed
            left -= agreed
            target_null[j] -= agreed
        source_null[i] = max(left, 0)
    for j in range(m):
        target_null[j] = max(target_null[j], 0)


@helper
def _add_apart(
    inputs: _Inputs, pair: int, weights: tuple, work: _Work, table: NDArray, null: NDArray
) -> None:
    n, m = inputs.lengths[0, pair], inputs.lengths[1, pair]
    forward, reverse = work.posteriors
    for i in range(n):
        entries = inputs.entries[inputs.cell_offsets[pair] + i * m :]
        for j in range(m):
            if inputs.active[0]:
                table[np.uint32(entries[j]), 0] += weights[0] * forward[j + 1, i]
            if inputs.active[1]:
                table[np.uint32(entries[j]), 1] += weights[1] * reverse[i + 1, j]
    for given in range(2):
        if inputs.active[given]:
            first = inputs.token_offsets[1 - given, pair]
            for j in range(inputs.lengths[1 - given, pair]):
                null[first + j] = weights[given] * work.null[given, j]


@kernel
def _count(
    inputs: _Inputs,
    prior: tuple,
    first: int,
    last: int,
    work: _Work,
    weights: NDArray,
    table: NDArray,
    null: NDArray,
    statistics: NDArray,
    log_likelihoods: NDArray,
) -> None:
    for pair in range(first, last):
        if inputs.cell_offsets[pair + 1] > inputs.cell_offsets[pair]:
            weight = weights[pair, 0], weights[pair, 1]
            _infer(inputs, prior, pair, weight, work, statistics, log_likelihoods)
            if table.shape[1] == 1:
                _add_agreed(inputs, pair, work, table, null)
            else:
                _add_apart(inputs, pair, weight, work, table, null)


@helper
def _choose(inputs: _Inputs, pair: int, work: _Work, best: NDArray) -> None:
    for given in range(2):
        if inputs.active[given]:
            posteriors, first = work.posteriors[given], inputs.token_offsets[1 - given, pair]
            for j in range(inputs.lengths[1 - given, pair]):
                choice, highest = -1, work.null[given, j]
                for i in range(inputs.lengths[given, pair]):
                    choice = i if posteriors[j + 1, i] > highest else choice
                    highest = max(highest, posteriors[j + 1, i])
                best[first + j] = choice


@kernel
def _decide(
    inputs: _Inputs,
    prior: tuple,
    first: int,
    last: int,
    work: _Work,
    threshold: float,
    statistics: NDArray,
    log_likelihoods: NDArray,
    best: NDArray,
    linked: NDArray,
) -> None:
    (forward, reverse), nothing = work.posteriors, inputs.table.dtype.type(0)
    for pair in range(first, last):
        if inputs.cell_offsets[pair + 1] > inputs.cell_offsets[pair]:
            _infer(inputs, prior, pair, (nothing, nothing), work, statistics, log_likelihoods)
            _choose(inputs, pair, work, best)
            if inputs.active[0] and inputs.active[1]:
                n, m, cell = (
                    inputs.lengths[0, pair],
                    inputs.lengths[1, pair],
                    inputs.cell_offsets[pair],
                )
                for i in range(n):
                    for j in range(m):
                        support = forward[j + 1, i] + reverse[i + 1, j]
                        linked[np.uint64(cell + i * m + j)] = support > 2 * threshold


def _array(tensor: Tensor) -> NDArray:
    return np.ascontiguousarray(tensor.detach().numpy())


def _in_threads(layout: Layout, scores: Scores, threads: int, run: Callable[..., Any]) -> list[Any]:
    """`run(inputs, prior, first, last, work)` for each thread's share of the pairs."""
    active = 0 in scores.directions, 1 in scores.directions
    arrays = map(_array, (scores.table, scores.entries, scores.null))
    inputs = _Inputs(layout.lengths, layout.token_offsets, layout.cell_offsets, *arrays, active)
    prior = type(scores.prior)(*map(_array, scores.prior))
    n, m = layout.lengths
    costs = n * m * ((n + m) / 256 + 1 if isinstance(prior, Jumps) else 1) + 4 * (n + m)

    def work(share: slice) -> Any:
        memory = _new_work(int(layout.lengths[:, share].max(initial=1)), inputs.null)
        return run(inputs, prior, share.start, share.stop, memory)

    return run_threads(work, split_evenly(costs, threads))


def expected_counts(
    layout: Layout, scores: Scores, table_counts: Tensor, weights: Tensor
) -> Counts:
    """Each thread counts into a table of its own, so the sums come in a fixed order."""
    counts, table = Counts.zeros(len(layout), scores), table_counts.numpy()

    def count(*share: Any) -> tuple[NDArray, Tensor]:
        own, statistics = np.zeros(table.shape, table.dtype), scores.prior.new_statistics()
        outputs = counts.null.numpy(), statistics.numpy(), counts.log_likelihood.numpy()
        _count(*share, _array(weights), own, *outputs)
        return own, statistics

    threads = min(threads_for(layout.n_cells), max(2, _PRIVATE_BYTES // table.nbytes))
    for own, statistics in _in_threads(layout, scores, threads, count):
        table_counts += torch.from_numpy(own)
        counts.prior.add_(statistics)
    return counts


def decide(layout: Layout, scores: Scores, threshold: float, decisions: Decisions) -> None:
    def run(*share: Any) -> None:
        unused = scores.prior.new_statistics().numpy()
        _decide(*share, float(threshold), unused, *(found.numpy() for found in decisions))

    _in_threads(layout, scores, threads_for(layout.n_cells), run)
