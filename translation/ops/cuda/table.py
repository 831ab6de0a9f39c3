"""Counts into probabilities in Triton, a block of word pairs to a program."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language import tensor as Tile

from translation.ops.pairs import PairIndex
from translation.ops.scores import FLOOR
from translation.ops.smoothing import Sharing, Terms, Totals

_BLOCK = 512


@triton.jit
def _open_block(
    size: int, forward_roots: Tile, reverse_roots: Tile, kept: Tile, BLOCK: tl.constexpr,
) -> Any:  # fmt: skip
    """The block's pairs, which of them exist, and their whole, forward and reverse counts."""
    pair = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    real = pair < size
    forward, reverse = (
        tl.load(forward_roots + pair, real, 0.0),
        tl.load(reverse_roots + pair, real, 0.0),
    )
    share = 1.0 if kept is None else tl.load(kept + pair, real, 0.0)
    return pair, real, forward * forward, forward * forward * share, reverse * reverse * share


@triton.jit(do_not_specialize=["size"])
def sum_pairs(
    size: int, sources: Tile, targets: Tile, forward_roots: Tile, reverse_roots: Tile, kept: Tile,
    groups: Tile, of_sources: Tile, of_targets: Tile, of_groups: Tile, BLOCK: tl.constexpr,
) -> None:  # fmt: skip
    pair, real, whole, forward, reverse = _open_block(
        size, forward_roots, reverse_roots, kept, BLOCK
    )
    # Sources rise, so the block's first has most of its pairs, and they need not queue one by one.
    source, first = tl.load(sources + pair, real, 0), tl.load(sources + tl.min(pair))
    forward = forward.to(tl.float64)
    tl.atomic_add(
        of_sources + first, tl.sum(tl.where(source == first, forward, 0.0)), sem="relaxed"
    )
    tl.atomic_add(of_sources + source, forward, real & (source != first), sem="relaxed")
    target = tl.load(targets + pair, real, 0)
    tl.atomic_add(of_targets + target, reverse.to(tl.float64), real, sem="relaxed")
    if groups is not None:
        tl.atomic_add(of_groups + tl.load(groups + pair, real, 0), whole, real, sem="relaxed")


@triton.jit
def _smooth(own: Tile, pooled: Tile, given: Tile, generated: Tile, SHARING: tl.constexpr) -> Any:
    found = own * tl.load(given)
    if SHARING:
        found += (pooled * tl.load(generated + 2) + tl.load(generated + 3)) * tl.load(given + 1)
    return found


@triton.jit(do_not_specialize=["size"])
def smooth_pairs(
    size: int, sources: Tile, targets: Tile, forward_roots: Tile, reverse_roots: Tile, kept: Tile,
    groups: Tile, pooled: Tile, source_terms: Tile, target_terms: Tile, table: Tile,
    BLOCK: tl.constexpr, FLOOR: tl.constexpr,
) -> None:  # fmt: skip
    pair, real, _, forward, reverse = _open_block(size, forward_roots, reverse_roots, kept, BLOCK)
    source = source_terms + 4 * tl.load(sources + pair, real, 0)
    target = target_terms + 4 * tl.load(targets + pair, real, 0)
    of_group = 0.0 if groups is None else tl.load(pooled + tl.load(groups + pair, real, 0))
    forward = _smooth(forward, of_group, source, target, groups is not None)
    reverse = _smooth(reverse, of_group, target, source, groups is not None)
    both = tl.maximum(tl.join(forward, reverse), tl.full((), FLOOR, forward.dtype))
    tl.store(table + 2 * pair[:, None] + tl.arange(0, 2)[None, :], both, real[:, None])


def _launch(
    kernel: Any, pairs: PairIndex, roots: Tensor, sharing: Sharing | None, **more: Any
) -> None:
    with torch.cuda.device_of(roots):
        kernel[triton.cdiv(pairs.size, _BLOCK),](
            size=pairs.size,
            sources=pairs.sources,
            targets=pairs.targets,
            forward_roots=roots[0],
            reverse_roots=roots[-1],
            kept=sharing and sharing.kept,
            groups=sharing and sharing.groups,
            BLOCK=_BLOCK,
            num_warps=4,
            enable_fp_fusion=True,
            **more,
        )


def add_totals(pairs: PairIndex, roots: Tensor, sharing: Sharing | None, totals: Totals) -> None:
    words = {"of_sources": totals.source, "of_targets": totals.target}
    _launch(sum_pairs, pairs, roots, sharing, **words, of_groups=sharing and totals.groups)


def fill_table(
    pairs: PairIndex,
    roots: Tensor,
    terms: list[Terms],
    sharing: Sharing | None,
    pooled: Tensor,
    table: Tensor,
) -> None:
    source, target = (torch.stack(side, dim=1) for side in terms)
    more = {"pooled": sharing and pooled, "source_terms": source, "target_terms": target}
    _launch(smooth_pairs, pairs, roots, sharing, **more, table=table, FLOOR=FLOOR)
