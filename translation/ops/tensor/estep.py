"""Turning a bucket's posteriors into expected counts, or into links."""

import torch
from torch import Tensor

from latentfit.settings import Backend
from translation.ops.layout import Bucket
from translation.ops.scores import Counts, Decisions, Scores
from translation.ops.tensor.posteriors import Tally, as_cells, posteriors


def add_counts(
    bucket: Bucket,
    scores: Scores,
    weights: Tensor,
    table_counts: Tensor,
    counts: Counts,
    backend: Backend,
) -> None:
    found = {}
    for direction in scores.directions:
        tally = Tally(counts.prior, weights[bucket.items, direction])
        log_likelihood, posterior = posteriors(bucket, scores, direction, backend, tally)
        counts.log_likelihood[bucket.items, direction] = log_likelihood
        found[direction] = posterior * tally.weights[:, None, None]

    entries = scores.entries[bucket.cells()[0]].flatten()
    if table_counts.shape[1] == 1:
        agreed = as_cells(found[0], 0) * as_cells(found[1], 1)
        table_counts.view(-1).index_add_(0, entries, agreed.flatten())
        from_null = {side: (1 - agreed.sum(2 - side)).clamp(min=0) for side in (0, 1)}
    else:
        for direction, posterior in found.items():
            values = as_cells(posterior, direction).flatten()
            table_counts[:, direction].index_add_(0, entries, values)
        from_null = {1 - direction: posterior[:, :, 0] for direction, posterior in found.items()}
    for side, shares in from_null.items():
        tokens, real = bucket.tokens(side)
        words = scores.null_entries[tokens].flatten()
        counts.null.index_add_(0, words, (shares * real).flatten().double())


def decide(
    bucket: Bucket, scores: Scores, threshold: float, decisions: Decisions, backend: Backend
) -> None:
    found = []
    for direction in scores.directions:
        log_likelihood, posterior = posteriors(bucket, scores, direction, backend)
        decisions.log_likelihood[bucket.items, direction] = log_likelihood
        if len(decisions.best):
            # Padding repeats the first token, and must not undo its choice.
            tokens, real = bucket.tokens(1 - direction)
            best = posterior.argmax(-1).int() - 1
            decisions.best[tokens] = best.where(real, best[:, :1])
        found.append(as_cells(posterior, direction))
    if threshold:
        linked = found[0] + found[1] > 2 * threshold
        cells = bucket.cells()[0].flatten()
        decisions.linked.view(torch.uint8).index_add_(0, cells, linked.flatten().to(torch.uint8))
