"""The passes as Triton kernels: each program takes LANES runs through their whole time loop.

A recursion's state never leaves the registers, and no launch reads what it has written, so there
is nothing to race. Counts are only ever added to, atomically.

Where the runs share one matrix, a step is a product of probabilities with `weights`, the
exponentials of the transitions less their columns' `peaks`. A step in which any sum is small
enough for underflow to matter is done again in log space.

Each variant of a kernel takes a second or two to compile. So an optional tensor is always passed,
and a flag `has_…` says at run time whether it means anything.
"""

import inspect
from collections.abc import Callable
from typing import Any

import triton
import triton.language as tl
from triton.language import tensor as Tile

from torch_hmm.ops.cuda.steps import (
    IMPOSSIBLE,
    advance,
    least_exact,
    multiply,
    normalize,
    retreat,
)

# Often enough for the rounding errors of float32 not to add up.
_STEPS_BETWEEN_CORRECTIONS = tl.constexpr(64)


def _kernel(function: Callable[..., None]) -> Any:
    """Compile `function`, with no variants for the values of flags or the alignment of vectors."""
    names = list(inspect.signature(function).parameters)
    numbers = [name for name in names if name.startswith(("has_", "n_", "direction"))]
    vectors = ["firsts", "lengths", "order", "transition_index", "emission_index", "start", "end"]
    return triton.jit(do_not_specialize=[*numbers, *set(vectors).intersection(names)])(function)


@triton.jit
def _own_runs(
    order: Tile, has_order: int, firsts: Tile, lengths: Tile, n_runs: int, LANES: tl.constexpr
) -> tuple[Tile, Tile, Tile]:
    """This program's runs, their first steps and their lengths, which are 0 in a spare lane."""
    lanes = tl.program_id(0).to(tl.int64) * LANES + tl.arange(0, LANES)
    real = lanes < n_runs
    runs = _look_up(order, has_order, lanes, real)
    return runs, tl.load(firsts + runs, real, 0), tl.load(lengths + runs, real, 0)


@triton.jit
def _only_if(flag: int, mask: Tile) -> Tile:
    return tl.where(mask, flag, 0) != 0


@triton.jit
def _look_up(index: Tile, has_index: int, steps: Tile, going: Tile) -> Tile:
    """index[steps], or with no index the steps themselves; 0 in a lane that is not going."""
    return tl.load(index + steps, _only_if(has_index, going), tl.where(going, steps, 0))


@triton.jit
def _matrix_numbers(index: Tile, has_index: int, steps: Tile, going: Tile, direction: int) -> Tile:
    """Which matrices the runs cross to reach these steps."""
    return _look_up(index, has_index, steps + (1 - direction) // 2, going)


@triton.jit
def _read(
    matrix: Tile, rows: Tile, going: Tile, states: int, fill: tl.constexpr, WIDTH: tl.constexpr
) -> Tile:
    columns = tl.arange(0, WIDTH)[None, :]
    return tl.load(
        matrix + rows[:, None] * states + columns, going[:, None] & (columns < states), fill
    )


@triton.jit
def _write(matrix: Tile, rows: Tile, going: Tile, states: int, values: Tile) -> None:
    columns = tl.arange(0, values.shape[1])[None, :]
    tl.store(matrix + rows[:, None] * states + columns, values, going[:, None] & (columns < states))


@triton.jit
def _anywhere(flags: Tile) -> Tile:
    return tl.max(tl.max(flags.to(tl.int32), 1), 0) > 0


@_kernel
def sweep(
    order: Tile,
    has_order: int,
    firsts: Tile,
    lengths: Tile,
    n_runs: int,
    direction: int,
    states: int,
    transitions: Tile,
    transition_index: Tile,
    has_transition_index: int,
    weights: Tile,
    peaks: Tile,
    emissions: Tile,
    emission_index: Tile,
    has_emission_index: int,
    start: Tile,
    n_starts: int,
    end: Tile,
    n_ends: int,
    kept: Tile,
    has_kept: int,
    has_emitted: int,
    log_scales: Tile,
    last: Tile,
    totals: Tile,
    BEST: tl.constexpr,
    SHARED: tl.constexpr,
    LANES: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
    PRODUCT_BLOCK: tl.constexpr,
) -> None:
    """The forward recursion. `kept` [N, K] gets the messages, with or without their emissions.

    `last` [B, K] and `totals` [B] get each run's last message and its scale, with any `end`.
    """
    runs, steps, length = _own_runs(order, has_order, firsts, lengths, n_runs, LANES)
    real = length > 0
    predicted = _read(start, tl.minimum(runs, n_starts - 1), real, states, IMPOSSIBLE, WIDTH)
    rows = _look_up(emission_index, has_emission_index, steps, real)
    emitted = _read(emissions, rows, real, states, IMPOSSIBLE, WIDTH)
    latest, total = predicted, tl.zeros((LANES,), tl.float64)
    if weights is not None:
        columns = tl.arange(0, WIDTH)[None, :]
        shifts = tl.load(peaks + columns, columns < states, IMPOSSIBLE)

    longest = tl.max(length, 0)
    time = 0
    while time < longest:
        going, continuing = time < length, time + 1 < length
        messages, log_scale, probs, log_sums = normalize(predicted + emitted, BEST)
        latest = tl.where(going[:, None], messages, latest)
        total += tl.where(going, log_scale, 0.0).to(tl.float64)
        if has_kept != 0:
            _write(kept, steps, going, states, tl.where(has_emitted != 0, messages, predicted))
            tl.store(log_scales + steps, log_scale, going)

        steps, time = steps + direction, time + 1
        # Asked for early, so that it arrives during the product.
        rows = _look_up(emission_index, has_emission_index, steps, continuing)
        emitted = _read(emissions, rows, continuing, states, IMPOSSIBLE, WIDTH)
        if weights is not None:
            sums = multiply(probs, weights, states, PRODUCT_BLOCK)
            predicted = tl.log(sums) + (shifts - log_sums[:, None])
            matters = (continuing & (log_scale > IMPOSSIBLE))[:, None] & (shifts > IMPOSSIBLE)
            if _anywhere(matters & (sums < least_exact(sums))):
                predicted = advance(messages, transitions, None, states, False, BLOCK)
        elif SHARED:
            predicted = advance(messages, transitions, None, states, BEST, BLOCK)
        else:
            numbers = _matrix_numbers(
                transition_index, has_transition_index, steps, continuing, direction
            )
            predicted = advance(messages, transitions, numbers, states, BEST, BLOCK)

    if n_ends > 0:
        latest += _read(end, tl.minimum(runs, n_ends - 1), real, states, 0.0, WIDTH)
        latest, closing, _probs, _log_sums = normalize(latest, BEST)
        total += closing.to(tl.float64)
    _write(last, runs, real, states, latest)
    tl.store(totals + runs, total, real)


@_kernel
def pull_back(
    order: Tile,
    has_order: int,
    firsts: Tile,
    lengths: Tile,
    n_runs: int,
    direction: int,
    states: int,
    transitions: Tile,
    transition_index: Tile,
    has_transition_index: int,
    weights: Tile,
    transposed: Tile,
    filtered: Tile,
    last: Tile,
    sources: Tile,
    has_sources: int,
    flow: Tile,
    ratios: Tile,
    pairs: Tile,
    has_pairs: int,
    LANES: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
    PRODUCT_BLOCK: tl.constexpr,
) -> None:
    """Carry weights backwards, into `flow` [N, K].

    A step in log space adds its moves to any `pairs`. A step by products leaves that to
    `add_products`, in the row of `ratios` [N, K] of the step before.
    """
    runs, steps, length = _own_runs(order, has_order, firsts, lengths, n_runs, LANES)
    steps += direction * (length - 1)
    arrived = _read(last, runs, length > 0, states, 0.0, WIDTH)
    mass, ratio = tl.sum(arrived, 1), tl.zeros_like(arrived)
    before = _read(filtered, steps - direction, length > 1, states, IMPOSSIBLE, WIDTH)

    longest = tl.max(length, 0)
    time = 0
    while time < longest:
        going, continuing = time < length, time + 1 < length
        earlier = _read(
            filtered, steps - 2 * direction, time + 2 < length, states, IMPOSSIBLE, WIDTH
        )
        if has_sources != 0:
            arrived += _read(sources, steps, going, states, 0.0, WIDTH)
        elif (time + 1) % _STEPS_BETWEEN_CORRECTIONS == 0:
            held = tl.sum(arrived, 1)
            arrived *= (mass / tl.where(held == 0, 1.0, held))[:, None]
        _write(flow, steps, going, states, arrived)

        arrived = tl.where(continuing[:, None], arrived, 0.0)
        if weights is not None:
            if has_pairs != 0:
                _write(ratios, steps, going, states, ratio)
            probs = tl.exp(before)
            sums = multiply(probs, weights, states, PRODUCT_BLOCK)
            if _anywhere((arrived != 0) & (sums < least_exact(sums))):
                ratio = tl.zeros_like(arrived)
                arrived = retreat(
                    before, arrived, transitions, None, pairs, has_pairs, states, BLOCK
                )
            else:
                ratio = arrived / tl.maximum(sums, least_exact(sums))
                arrived = probs * multiply(ratio, transposed, states, PRODUCT_BLOCK)
        else:
            numbers = _matrix_numbers(
                transition_index, has_transition_index, steps, continuing, direction
            )
            arrived = retreat(
                before, arrived, transitions, numbers, pairs, has_pairs, states, BLOCK
            )
        before, steps, time = earlier, steps - direction, time + 1


@_kernel
def add_products(
    filtered: Tile,
    ratios: Tile,
    weights: Tile,
    pairs: Tile,
    n_steps: tl.int64,
    states: int,
    STEPS: tl.constexpr,
    DEPTH: tl.constexpr,
    SIDE: tl.constexpr,
) -> None:
    """pairs += weights · (exp(filtered)ᵀ @ ratios). A program adds STEPS steps to one square."""
    first = tl.program_id(0).to(tl.int64) * STEPS
    rows = tl.program_id(1) * SIDE + tl.arange(0, SIDE)[:, None]
    columns = tl.program_id(2) * SIDE + tl.arange(0, SIDE)[None, :]
    sums = tl.zeros((SIDE, SIDE), filtered.dtype.element_ty)
    for done in range(0, STEPS, DEPTH):
        steps = first + done + tl.arange(0, DEPTH)
        across, down = steps[None, :], steps[:, None]
        left = tl.load(
            filtered + across * states + rows, (across < n_steps) & (rows < states), IMPOSSIBLE
        )
        right = tl.load(
            ratios + down * states + columns, (down < n_steps) & (columns < states), 0.0
        )
        sums = tl.dot(tl.exp(left), right, sums, input_precision="ieee", out_dtype=sums.dtype)
    cells, real = rows * states + columns, (rows < states) & (columns < states)
    counts = sums * tl.load(weights + cells, real, 0.0)
    tl.atomic_add(pairs + cells, counts.to(tl.float64), real, sem="relaxed")


@_kernel
def trace(
    order: Tile,
    has_order: int,
    firsts: Tile,
    lengths: Tile,
    n_runs: int,
    direction: int,
    states: int,
    transposed: Tile,
    transition_index: Tile,
    has_transition_index: int,
    messages: Tile,
    last: Tile,
    path: Tile,
    has_path: int,
    first: Tile,
    SHARED: tl.constexpr,
    LANES: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    """Backtrack from the states `last` [B], along any `path` [N], to the states `first` [B]."""
    runs, steps, length = _own_runs(order, has_order, firsts, lengths, n_runs, LANES)
    steps += direction * (length - 1)
    state = tl.load(last + runs, length > 0, 0).to(tl.int32)
    before = _read(messages, steps - direction, length > 1, states, IMPOSSIBLE, WIDTH)

    longest = tl.max(length, 0)
    time = 0
    while time < longest:
        continuing = time + 1 < length
        earlier = _read(
            messages, steps - 2 * direction, time + 2 < length, states, IMPOSSIBLE, WIDTH
        )
        tl.store(path + steps, state.to(tl.int64), _only_if(has_path, time < length))
        rows = state.to(tl.int64)
        if not SHARED:
            rows += states * _matrix_numbers(
                transition_index, has_transition_index, steps, continuing, direction
            )
        scores = before + _read(transposed, rows, continuing, states, IMPOSSIBLE, WIDTH)
        # Unlike an argmax, this names a real state whatever NaNs there are.
        best = scores == tl.max(scores, 1)[:, None]
        origin = tl.min(tl.where(best, tl.arange(0, WIDTH)[None, :], states - 1), 1)
        state = tl.where(continuing, origin, state)
        before, steps, time = earlier, steps - direction, time + 1
    tl.store(first + runs, state.to(tl.int64), length > 0)
