"""The E-step in Triton. A program holds one pair as a tile [source, target] in registers.

Direction 0 is given the source, so its posteriors sum along axis 0; direction 1 along axis 1.
Programs only add to shared memory, atomically, and never read what another wrote.
"""

from typing import Any

import triton
import triton.language as tl
from triton.language import tensor as Tile


@triton.jit
def _open_pair(
    bucket: Tile, size: int, entries: Tile, null_entries: Tile, ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> Any:  # fmt: skip
    """This program's pair, from the rows [6, size] of a bucket: its number, each side's
    (positions, length, NULL entries), which cells are real, and their entries."""
    column = bucket + tl.program_id(0)
    n, m = tl.load(column + size).to(tl.int32), tl.load(column + 2 * size).to(tl.int32)
    i, j = tl.arange(0, ROWS)[:, None], tl.arange(0, COLUMNS)[None, :]
    real = (i < n) & (j < m)
    cells = tl.load(column + 5 * size) + i * m + j
    source = i, n, tl.load(null_entries + tl.load(column + 3 * size) + i, i < n, 0)
    target = j, m, tl.load(null_entries + tl.load(column + 4 * size) + j, j < m, 0)
    return tl.load(column), source, target, real, tl.load(entries + cells, real, 0).to(tl.int64)


@triton.jit
def _normalise(joint: Tile, null_joint: Tile, generated: tl.tuple, DIRECTION: tl.constexpr) -> Any:
    position, length, _ = generated
    evidence = tl.sum(joint, DIRECTION, keep_dims=True) + null_joint
    evidence = tl.where(position < length, evidence, 1.0)
    scale = 1.0 / evidence
    return joint * scale, null_joint * scale, tl.sum(tl.log(evidence).to(tl.float64))


@triton.jit
def _model2(
    pair: Tile, given: tl.tuple, generated: tl.tuple, real: Tile, entry: Tile, table: Tile,
    null: Tile, parameters: Tile, per_pair: Tile, weights: Tile, log_likelihoods: Tile,
    statistics: Tile, GRID: tl.constexpr, DIRECTION: tl.constexpr,
) -> Any:  # fmt: skip
    """One direction's weighted posteriors of the cells and of NULL. `parameters` and `per_pair`
    are the two fields of a Grid or a Diagonal, whose `statistics` here are [B, 2, 2]."""
    i, n, _ = given
    j, m, words = generated
    slot = 2 * pair + DIRECTION
    emissions = tl.load(table + 2 * entry + DIRECTION, real, 0.0)
    null_emissions = tl.load(null + words, j < m, 0.0)
    weight = tl.load(weights + slot)
    if GRID:
        rows = tl.load(per_pair + slot) + j * (1 + n)
        joint = emissions * tl.load(parameters + rows + 1 + i, real, 0.0)
        null_joint = null_emissions * tl.load(parameters + rows, j < m, 0.0)
    else:
        x = (i.to(emissions.dtype) + 0.5) / n.to(emissions.dtype)
        y = (j.to(emissions.dtype) + 0.5) / m.to(emissions.dtype)
        distance = tl.where(real, tl.abs(x - y), 0.0)
        pull = tl.where(i < n, tl.exp(-tl.load(parameters + DIRECTION) * distance), 0.0)
        pull = pull / tl.sum(pull, DIRECTION, keep_dims=True)
        null_share = tl.load(per_pair + slot)
        joint, null_joint = emissions * pull * (1.0 - null_share), null_emissions * null_share
    linked, from_null, log_likelihood = _normalise(joint, null_joint, generated, DIRECTION)
    linked, from_null = linked * weight, from_null * weight
    tl.store(log_likelihoods + slot, log_likelihood)
    if GRID:
        tl.atomic_add(statistics + rows + 1 + i, linked, real, sem="relaxed")
        tl.atomic_add(statistics + rows, from_null, j < m, sem="relaxed")
    else:
        deviation = distance - tl.sum(pull * distance, DIRECTION, keep_dims=True)
        variance = tl.sum(pull * deviation * deviation, DIRECTION, keep_dims=True)
        tl.store(statistics + 4 * pair + DIRECTION, -tl.sum(linked * deviation))
        tl.store(statistics + 4 * pair + 2 + DIRECTION, tl.sum(linked * variance))
    return linked, from_null


@triton.jit
def _add_null(null_counts: Tile, side: tl.tuple, values: Tile) -> None:
    position, length, words = side
    tl.atomic_add(null_counts + words, values.to(tl.float64), position < length, sem="relaxed")


@triton.jit
def _add_apart(
    found: tl.tuple, generated: tl.tuple, real: Tile, entry: Tile, table_counts: Tile,
    null_counts: Tile, DIRECTION: tl.constexpr,
) -> None:  # fmt: skip
    tl.atomic_add(table_counts + 2 * entry + DIRECTION, found[0], real, sem="relaxed")
    _add_null(null_counts, generated, found[1])


@triton.jit
def _add_agreed(
    forward: tl.tuple, reverse: tl.tuple, source: tl.tuple, target: tl.tuple, real: Tile,
    entry: Tile, table_counts: Tile, null_counts: Tile,
) -> None:  # fmt: skip
    agreed = forward[0] * reverse[0]
    tl.atomic_add(table_counts + entry, agreed, real, sem="relaxed")
    _add_null(null_counts, source, tl.maximum(1.0 - tl.sum(agreed, 1, keep_dims=True), 0.0))
    _add_null(null_counts, target, tl.maximum(1.0 - tl.sum(agreed, 0, keep_dims=True), 0.0))


@triton.jit(do_not_specialize=["size"])
def count_model2(
    bucket: Tile, size: int, entries: Tile, null_entries: Tile, table: Tile, null: Tile,
    parameters: Tile, per_pair: Tile, weights: Tile, log_likelihoods: Tile, statistics: Tile,
    table_counts: Tile, null_counts: Tile, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
    GRID: tl.constexpr, FORWARD: tl.constexpr, REVERSE: tl.constexpr, AGREE: tl.constexpr,
) -> None:  # fmt: skip
    """Gather, normalise and scatter-add."""
    pair, source, target, real, entry = _open_pair(
        bucket, size, entries, null_entries, ROWS, COLUMNS
    )
    if FORWARD:
        forward = _model2(
            pair, source, target, real, entry, table, null, parameters, per_pair, weights,
            log_likelihoods, statistics, GRID, 0,
        )  # fmt: skip
        if not AGREE:
            _add_apart(forward, target, real, entry, table_counts, null_counts, 0)
    if REVERSE:
        reverse = _model2(
            pair, target, source, real, entry, table, null, parameters, per_pair, weights,
            log_likelihoods, statistics, GRID, 1,
        )  # fmt: skip
        if not AGREE:
            _add_apart(reverse, source, real, entry, table_counts, null_counts, 1)
    if AGREE:
        _add_agreed(forward, reverse, source, target, real, entry, table_counts, null_counts)


@triton.jit
def _states_of(chain: tl.tuple, given: tl.tuple, generated: tl.tuple) -> Any:
    """Where the pair's cells lie in a chain's (scores [T, 2 · width], first steps [b], width),
    which of them exist, and the width."""
    scores, first_steps, width = chain
    steps = tl.load(first_steps + tl.program_id(0)) + generated[0]
    exists = (generated[0] < generated[1]) & (given[0] < width)
    return scores + steps * 2 * width + given[0], exists, width


@triton.jit(do_not_specialize=["size", "width"])
def gather_emissions(
    bucket: Tile, size: int, entries: Tile, null_entries: Tile, table: Tile, null: Tile,
    log_emissions: Tile, first_steps: Tile, width: int, ROWS: tl.constexpr, COLUMNS: tl.constexpr,
    DIRECTION: tl.constexpr,
) -> None:  # fmt: skip
    """Write one direction's log emissions, for the positions and then for their NULL twins."""
    _, source, target, real, entry = _open_pair(bucket, size, entries, null_entries, ROWS, COLUMNS)
    if DIRECTION == 0:
        _gather((log_emissions, first_steps, width), source, target, real, entry, table, null)
    else:
        _gather((log_emissions, first_steps, width), target, source, real, entry, table + 1, null)


@triton.jit
def _gather(
    chain: tl.tuple, given: tl.tuple, generated: tl.tuple, real: Tile, entry: Tile, table: Tile,
    null: Tile,
) -> None:  # fmt: skip
    j, m, words = generated
    states, exists, width = _states_of(chain, given, generated)
    tl.store(states, tl.log(tl.load(table + 2 * entry, real, 1.0)), exists)
    tl.store(states + width, tl.log(tl.load(null + words, j < m, 1.0)), exists)


@triton.jit
def _read_posteriors(
    chain: tl.tuple, given: tl.tuple, generated: tl.tuple, weight: Tile, DIRECTION: tl.constexpr,
) -> Any:  # fmt: skip
    states, exists, width = _states_of(chain, given, generated)
    from_null = tl.sum(tl.load(states + width, exists, 0.0), DIRECTION, keep_dims=True)
    return tl.load(states, exists, 0.0) * weight, from_null * weight


@triton.jit(do_not_specialize=["size", "n_rows", "n_columns"])
def count_chains(
    bucket: Tile, size: int, entries: Tile, null_entries: Tile, weights: Tile,
    forward_posteriors: Tile, forward_steps: Tile, n_rows: int, reverse_posteriors: Tile,
    reverse_steps: Tile, n_columns: int, table_counts: Tile, null_counts: Tile, ROWS: tl.constexpr,
    COLUMNS: tl.constexpr, FORWARD: tl.constexpr, REVERSE: tl.constexpr, AGREE: tl.constexpr,
) -> None:  # fmt: skip
    """Combine and scatter-add the posteriors that the HMM recursions left."""
    pair, source, target, real, entry = _open_pair(
        bucket, size, entries, null_entries, ROWS, COLUMNS
    )
    if FORWARD:
        chain = forward_posteriors, forward_steps, n_rows
        forward = _read_posteriors(chain, source, target, tl.load(weights + 2 * pair), 0)
        if not AGREE:
            _add_apart(forward, target, real, entry, table_counts, null_counts, 0)
    if REVERSE:
        chain = reverse_posteriors, reverse_steps, n_columns
        reverse = _read_posteriors(chain, target, source, tl.load(weights + 2 * pair + 1), 1)
        if not AGREE:
            _add_apart(reverse, source, real, entry, table_counts, null_counts, 1)
    if AGREE:
        _add_agreed(forward, reverse, source, target, real, entry, table_counts, null_counts)
