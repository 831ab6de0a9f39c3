"""Finding the pairs of phrases that a corpus's word links allow, in batched tensor operations."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from translation.decoding.linked import Side

MAX_WIDTH = 4
"""Words in a phrase, on either side."""

_MAX_PADDING = 2  # unlinked words that a target phrase may take in on each side


class Spans(NamedTuple):
    """Runs of tokens, from `start` up to but not including `stop`."""

    start: Tensor
    stop: Tensor

    @property
    def widths(self) -> Tensor:
        return self.stop - self.start

    def select(self, chosen: Tensor) -> "Spans":
        return Spans(self.start[chosen], self.stop[chosen])

    def sum(self, values: Tensor) -> Tensor:
        """The sum over each span of `values` [N], one value a token."""
        totals = torch.cat([values.new_zeros(1), values]).cumsum(0)
        return totals[self.stop] - totals[self.start]


def extract(source: Side, target: Side, wanted: Tensor) -> tuple[Spans, Spans]:
    """Every occurrence of a phrase pair, as a source span and a target span.

    A pair holds a link, and no link leaves it. An unlinked source word also pairs with the empty
    span, which lets the decoder drop it. `wanted` [MAX_WIDTH, N] says whether to take the source
    span of each width that ends at each token.
    """
    unlinked = (source.link_counts == 0).nonzero()[:, 0]
    nowhere = torch.zeros_like(unlinked)
    pairs = [(Spans(unlinked, unlinked + 1), Spans(nowhere, nowhere))]
    idle = _idle_neighbours(target)
    for source_spans, target_spans in _closed_pairs(source, target, wanted):
        pairs += _padded(source_spans, target_spans, idle)
    source_spans, target_spans = (
        Spans(*map(torch.cat, zip(*side, strict=True))) for side in zip(*pairs, strict=True)
    )
    return source_spans, target_spans


def _closed_pairs(source: Side, target: Side, wanted: Tensor) -> Iterator[tuple[Spans, Spans]]:
    """For each width, the source spans and the narrowest target spans that close their links."""
    lowest = torch.full_like(source.words, len(target.words))
    lowest.scatter_reduce_(0, source.ends, target.ends, "amin")
    highest = torch.zeros_like(source.words).scatter_reduce_(0, source.ends, target.ends, "amax")
    room = _room(source)[1]
    source_links, target_links = source.link_counts, target.link_counts
    for width in range(1, MAX_WIDTH + 1):
        start = ((room >= width) & wanted[width - 1].roll(1 - width)).nonzero()[:, 0]
        inside = start[:, None] + torch.arange(width, device=start.device)
        spans = Spans(start, start + width)
        reach = Spans(lowest[inside].amin(1), highest[inside].amax(1) + 1)
        n_links = spans.sum(source_links)
        closed = (n_links > 0) & (n_links == reach.sum(target_links))
        places = (closed & (reach.widths <= MAX_WIDTH)).nonzero()[:, 0]
        yield spans.select(places), reach.select(places)


def _padded(
    spans: Spans, reach: Spans, idle: tuple[Tensor, Tensor]
) -> Iterator[tuple[Spans, Spans]]:
    """The pairs, also with unlinked target words at their edges: the decoder's insertions."""
    before, after, spare = idle[0][reach.start], idle[1][reach.stop - 1], MAX_WIDTH - reach.widths
    for left, right in product(range(_MAX_PADDING + 1), repeat=2):
        fits = (before >= left) & (after >= right) & (spare >= left + right)
        places = fits.nonzero()[:, 0]
        wider = Spans(reach.start[places] - left, reach.stop[places] + right)
        yield spans.select(places), wider


def _idle_neighbours(side: Side) -> tuple[Tensor, Tensor]:
    """[N] each: how many unlinked tokens of its sentence directly precede and follow a token, up
    to `_MAX_PADDING`."""
    unlinked, (before, rest) = side.link_counts == 0, _room(side)
    left, right = (
        torch.stack([unlinked.roll(way * k) for k in range(1, _MAX_PADDING + 1)]).cumprod(0).sum(0)
        for way in (1, -1)
    )
    return left.minimum(before), right.minimum(rest - 1)


def _room(side: Side) -> tuple[Tensor, Tensor]:
    """[N] each: how many tokens of its sentence precede a token, and how many do not."""
    sentence = torch.repeat_interleave(side.offsets.diff())
    places = torch.arange(len(sentence), device=sentence.device)
    return places - side.offsets[sentence], side.offsets[sentence + 1] - places


def turns(source: Side, target: Side, spans: Spans, reach: Spans) -> Tensor:
    """How each pair follows the last linked target word before it: 0 by a step back in the source,
    1 straight on, 2 by a leap ahead. Unlinked source words do not count as leapt over."""
    rank = (source.link_counts > 0).cumsum(0)  # among the linked source tokens, from 1
    reached = torch.zeros_like(target.words)
    reached.scatter_reduce_(0, target.ends, rank[source.ends], "amax")
    last_linked = (reached > 0).long().mul(torch.arange(len(reached), device=rank.device))
    previous = reached[last_linked.cummax(0).values[reach.start - 1]]
    passed = torch.cat([rank.new_zeros(1), rank])
    opening = spans.start - _room(source)[0][spans.start]
    previous = previous.where(reach.start > 0, 0).maximum(passed[opening])
    return (passed[spans.start] - previous).sign().where(reach.widths > 0, 0) + 1
