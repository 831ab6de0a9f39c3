"""One direction's posteriors for a bucket, shaped [b, generated, 1 + given] with NULL first."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from latentfit.settings import Backend
from translation.ops.layout import Bucket, Layout
from translation.ops.scores import Diagonal, Grid, Jumps, Scores
from translation.ops.tensor.jumps import Chain


class Tally(NamedTuple):
    """Where the prior's statistics go, and the weight [b] of each pair in them."""

    statistics: Tensor
    weights: Tensor


def posteriors(
    bucket: Bucket, scores: Scores, direction: int, backend: Backend, tally: Tally | None = None
) -> tuple[Tensor, Tensor]:
    """The log-likelihoods [b] and the posteriors, which are 0 in the padding."""
    cells, real = bucket.cells()
    emissions = scores.table[:, direction][scores.entries[cells]] * real
    tokens, generated = bucket.tokens(1 - direction)
    null = (scores.null[scores.null_entries[tokens]] * generated)[:, :, None]
    emissions = torch.cat([null, emissions if direction else emissions.mT], -1)
    if isinstance(scores.prior, Jumps):
        return _through_chain(bucket, scores.prior, direction, emissions, backend, tally)
    if isinstance(scores.prior, Grid):
        return _through_grid(bucket, scores.prior, direction, emissions, tally)
    return _through_diagonal(bucket, scores.prior, direction, emissions, tally)


@torch.no_grad()
def pair_posteriors(layout: Layout, scores: Scores) -> Tensor:
    """P(source i and target j are linked) in a layout of one pair: the directions' mean, [n, m]."""
    found = [
        as_cells(posteriors(bucket, scores, direction, "torch")[1], direction)[0]
        for bucket in layout.buckets
        for direction in scores.directions
    ]
    return torch.stack(found).mean(0) if found else scores.null.new_zeros(*layout.lengths[:, 0])


def as_cells(posterior: Tensor, direction: int) -> Tensor:
    """A direction's posteriors without NULL, as [b, source, target]."""
    return posterior[:, :, 1:] if direction else posterior[:, :, 1:].mT


def diagonal_prior(tension: Tensor, null: Tensor, n_given: int, n_generated: int) -> Tensor:
    """D(i | j) of a `Diagonal` for one pair of lengths, shaped [n_generated, 1 + n_given]."""
    lengths = torch.tensor([[n_given], [n_generated]], device=tension.device)
    pull = _pull(tension, lengths[0], lengths[1], n_given, n_generated)[0]
    return _with_null(pull, null.reshape(1, 1, 1))[0]


def _pull(
    tension: Tensor, n_given: Tensor, n_generated: Tensor, width: int, height: int
) -> tuple[Tensor, Tensor]:
    """The distribution over given positions, and each cell's distance from the diagonal."""
    centres = torch.arange(max(width, height), dtype=tension.dtype, device=tension.device) + 0.5
    given = centres[:width] / n_given[:, None, None]
    distances = (given - centres[:height, None] / n_generated[:, None, None]).abs()
    return (-tension * distances).masked_fill(given > 1, -torch.inf).softmax(-1), distances


def _with_null(pull: Tensor, null: Tensor) -> Tensor:
    return torch.cat([null.expand(-1, pull.shape[1], 1), pull * (1 - null)], -1)


def _normalise(joint: Tensor) -> tuple[Tensor, Tensor]:
    totals = joint.sum(-1, keepdim=True)
    totals = totals.where(totals > 0, 1)
    return totals.log().sum((1, 2), dtype=torch.float64), joint / totals


def _through_diagonal(
    bucket: Bucket, prior: Diagonal, direction: int, emissions: Tensor, tally: Tally | None
) -> tuple[Tensor, Tensor]:
    given, generated = direction, 1 - direction
    pull, distances = _pull(
        prior.tension[direction],
        bucket.lengths[given],
        bucket.lengths[generated],
        bucket.shape[given],
        bucket.shape[generated],
    )
    null = prior.null[bucket.items, direction][:, None, None]
    log_likelihood, posterior = _normalise(emissions * _with_null(pull, null))
    if tally:
        linked = posterior[:, :, 1:] * tally.weights[:, None, None]
        deviations = distances - (pull * distances).sum(-1, keepdim=True)
        variances = (pull * deviations**2).sum(-1, keepdim=True)
        tally.statistics[0, direction] -= (linked * deviations).sum()
        tally.statistics[1, direction] += (linked * variances).sum()
    return log_likelihood, posterior


def _through_grid(
    bucket: Bucket, prior: Grid, direction: int, emissions: Tensor, tally: Tally | None
) -> tuple[Tensor, Tensor]:
    rows, columns = (torch.arange(size, device=emissions.device) for size in emissions.shape[1:])
    slots = rows[:, None] * (1 + bucket.lengths[direction, :, None, None]) + columns
    slots = slots * (emissions > 0) + prior.starts[bucket.items, direction][:, None, None]
    log_likelihood, posterior = _normalise(emissions * prior.probabilities[slots])
    if tally:
        weighted = posterior * tally.weights[:, None, None]
        tally.statistics.index_add_(0, slots.flatten(), weighted.flatten())
    return log_likelihood, posterior


def _through_chain(
    bucket: Bucket,
    prior: Jumps,
    direction: int,
    emissions: Tensor,
    backend: Backend,
    tally: Tally | None,
) -> tuple[Tensor, Tensor]:
    chain, n = Chain(bucket, prior, direction), bucket.shape[direction]
    packed = emissions.flatten(0, 1)[chain.steps].log()
    states = torch.cat([packed[:, 1:], packed[:, :1].expand(-1, n)], -1)
    log_likelihood, found = chain.infer(states, backend)
    if tally:
        chain.add_statistics(tally.weights, tally.statistics)
    found = pad(found[:, :n], (1, 0)) + pad(found[:, n:].sum(-1, keepdim=True), (0, n))
    posterior = torch.zeros_like(emissions, memory_format=torch.contiguous_format)
    posterior.view(-1, 1 + n)[chain.steps] = found
    return log_likelihood.double(), posterior
