"""The E-step on a sequence too long for its emission scores to exist all at once."""

import math
from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from latentfit.errors import InputError
from latentfit.settings import Backend
from torch_hmm.ops.likelihood import expected_counts
from torch_hmm.ops.logmath import advance
from torch_hmm.ops.messages import forward_message
from torch_hmm.ops.results import Counts


@torch.no_grad()
def counts_in_blocks(
    start: Tensor,
    transitions: Tensor,
    score: Callable[[slice], Tensor],
    n_steps: int,
    *,
    block_steps: int,
    end: Tensor | None = None,
    backend: Backend = "auto",
) -> Iterator[tuple[slice, Counts]]:
    """Yield each block of time with its counts, the last block first.

    `score(steps)` gives the emission scores [n, K] of a slice of the sequence; `start` and `end`
    are [K] and `transitions` [K, K]. A block's `emissions` are its posteriors. The other counts,
    and the log-likelihood, add up over the blocks to those of the whole sequence.
    """
    if block_steps < 1:
        raise InputError(f"block_steps must be at least 1, not {block_steps}")
    blocks = [slice(at, min(at + block_steps, n_steps)) for at in range(0, n_steps, block_steps)]
    starts, before_last = [start], start.new_zeros(1, dtype=torch.float64)
    for block in blocks[:-1]:
        message = forward_message(starts[-1], transitions, score(block), backend=backend)
        starts.append(advance(message.log_probs[0], transitions))
        before_last += message.log_scales

    counts = expected_counts(starts[-1], transitions, score(blocks[-1]), end=end, backend=backend)
    counts = counts._replace(log_likelihood=(before_last + counts.log_likelihood).to(start.dtype))
    for number in reversed(range(1, len(blocks))):
        yield blocks[number], counts._replace(start=torch.zeros_like(counts.start))
        # The block before takes in one more step, to count the transition across the seam, and
        # ends with the message that gives that step the posterior it is now known to have.
        block = blocks[number - 1]
        scores = score(slice(block.start, block.stop + 1))
        closing = counts.start.log() - starts[number] - scores[-1]
        closing = closing.masked_fill(counts.start == 0, -math.inf)
        counts = expected_counts(
            starts[number - 1], transitions, scores, end=closing, backend=backend
        )
        counts = counts._replace(
            log_likelihood=torch.zeros_like(counts.log_likelihood),
            emissions=counts.emissions[:-1],
            end=torch.zeros_like(counts.end),
        )
    yield blocks[0], counts
