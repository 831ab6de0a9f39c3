"""One step of the recursions, for the LANES runs that a program holds in its registers.

Messages are [LANES, WIDTH], where WIDTH is the number of states rounded up to a power of 2. A
matrix is read BLOCK columns at a time, so that a step with many states still fits.
"""

import triton
import triton.language as tl
from triton.language import tensor as Tile

IMPOSSIBLE = tl.constexpr(float("-inf"))


@triton.jit
def finite(peaks: Tile) -> Tile:
    """Maxima that can be subtracted: 0 in place of -inf."""
    return tl.where(peaks == IMPOSSIBLE, 0.0, peaks)


@triton.jit
def least_exact(like: Tile) -> Tile:
    """The smallest sum of probabilities that terms lost to underflow cannot have changed."""
    return tl.full((), 1e-250 if like.dtype == tl.float64 else 1e-25, like.dtype)


@triton.jit
def normalize(scores: Tile, BEST: tl.constexpr) -> tuple[Tile, Tile, Tile, Tile]:
    """The scores less their log-sum or maximum, that scale [LANES], and the scores as weights.

    The weights' largest is 1, and the log of their sum [LANES] comes last.
    """
    if BEST:
        # A maximum passes over a NaN, so here +inf stands for one.
        scores = tl.where(scores == scores, scores, float("inf"))
    peaks = tl.max(scores, 1)
    shifted = scores - finite(peaks)[:, None]
    weights = tl.exp(shifted)
    if BEST:
        log_sums = tl.where(peaks == float("inf"), float("nan"), tl.zeros_like(peaks))
    else:
        log_sums = finite(tl.log(tl.sum(weights, 1)))
    return shifted - log_sums[:, None], peaks + log_sums, weights, log_sums


@triton.jit
def block_of(values: Tile, block: int, BLOCK: tl.constexpr) -> Tile:
    """The columns [LANES, BLOCK] of one block."""
    BLOCKS: tl.constexpr = values.shape[1] // BLOCK
    blocks = tl.reshape(values, (values.shape[0], BLOCKS, BLOCK))
    return tl.sum(tl.where(tl.arange(0, BLOCKS)[None, :, None] == block, blocks, 0.0), 1)


@triton.jit
def with_block(values: Tile, block: int, columns: Tile) -> Tile:
    """`values` with the columns of one block replaced."""
    BLOCKS: tl.constexpr = values.shape[1] // columns.shape[1]
    blocks = tl.reshape(values, (values.shape[0], BLOCKS, columns.shape[1]))
    chosen = tl.arange(0, BLOCKS)[None, :, None] == block
    return tl.reshape(tl.where(chosen, columns[:, None, :], blocks), values.shape)


@triton.jit
def cells_of(like: Tile, states: int, block: int, BLOCK: tl.constexpr) -> tuple[Tile, Tile]:
    """The places [WIDTH, BLOCK] of a block in a matrix, and which of them exist."""
    rows = tl.arange(0, like.shape[1])[:, None]
    columns = block * BLOCK + tl.arange(0, BLOCK)[None, :]
    if like.shape[0] == 1:
        # Loaded with the lane's axis, the block is spared a detour through shared memory.
        rows = rows[None, :, :]
    return rows * states + columns, (rows < states) & (columns < states)


@triton.jit
def path_scores(
    messages: Tile, transitions: Tile, numbers: Tile, states: int, block: int, BLOCK: tl.constexpr
) -> Tile:
    """messages[lane, i] + transitions[i, j] for the j of one block, [LANES, WIDTH, BLOCK].

    `numbers` [LANES] names each lane's matrix, and is None where they share one.
    """
    cells, real = cells_of(messages, states, block, BLOCK)
    if numbers is not None:
        transitions += numbers[:, None, None] * states * states
    return messages[:, :, None] + tl.load(transitions + cells, real, IMPOSSIBLE)


@triton.jit
def advance(
    messages: Tile,
    transitions: Tile,
    numbers: Tile,
    states: int,
    BEST: tl.constexpr,
    BLOCK: tl.constexpr,
) -> Tile:
    """Carry log messages across the transitions, in log space."""
    predicted = tl.full(messages.shape, IMPOSSIBLE, messages.dtype)
    for block in range(messages.shape[1] // BLOCK):
        if block * BLOCK < states:
            scores = path_scores(messages, transitions, numbers, states, block, BLOCK)
            peaks = tl.max(scores, 1)
            if not BEST:
                peaks += tl.log(tl.sum(tl.exp(scores - finite(peaks)[:, None, :]), 1))
            predicted = with_block(predicted, block, peaks)
    return predicted


@triton.jit
def retreat(
    messages: Tile,
    arrived: Tile,
    transitions: Tile,
    numbers: Tile,
    pairs: Tile,
    has_pairs: int,
    states: int,
    BLOCK: tl.constexpr,
) -> Tile:
    """Share what `arrived` among the states before, in log space, and add the moves to `pairs`."""
    leaving = tl.zeros_like(arrived)
    for block in range(messages.shape[1] // BLOCK):
        if block * BLOCK < states:
            scores = path_scores(messages, transitions, numbers, states, block, BLOCK)
            terms = tl.exp(scores - finite(tl.max(scores, 1))[:, None, :])
            sums = tl.maximum(tl.sum(terms, 1), 1.0)  # A sum is 0, or at least 1.
            moves = terms * (block_of(arrived, block, BLOCK) / sums)[:, None, :]
            leaving += tl.sum(moves, 2)
            if has_pairs != 0:
                _add_moves(pairs, numbers, moves, states, block)
    return leaving


@triton.jit
def _add_moves(pairs: Tile, numbers: Tile, moves: Tile, states: int, block: int) -> None:
    cells, real = cells_of(moves, states, block, moves.shape[2])
    if numbers is None:
        moves = tl.sum(moves, 0, keep_dims=moves.shape[0] == 1)
    else:
        pairs += numbers[:, None, None] * states * states
    counts = moves.to(pairs.dtype.element_ty)
    tl.atomic_add(pairs + cells, counts, real & (moves != 0), sem="relaxed")


@triton.jit
def multiply(values: Tile, matrix: Tile, states: int, BLOCK: tl.constexpr) -> Tile:
    """values @ matrix, in the full precision of their dtype."""
    product = tl.zeros_like(values)
    for block in range(values.shape[1] // BLOCK):
        if block * BLOCK < states:
            cells, real = cells_of(values, states, block, BLOCK)
            columns = tl.load(matrix + cells, real, 0.0)
            if values.shape[0] >= 16:
                sums = tl.dot(values, columns, input_precision="ieee", out_dtype=values.dtype)
            else:
                sums = tl.sum(values[:, :, None] * columns, 1)
            product = with_block(product, block, sums)
    return product
