"""The public ops: each picks a back end. The Numba and Triton modules load on first use."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from latentfit.devices import resolve_backend
from latentfit.settings import Backend
from translation.ops.layout import Layout
from translation.ops.pairs import PairIndex
from translation.ops.scores import Counts, Decisions, Scores
from translation.ops.tensor import estep as tensor_estep
from translation.ops.tensor import index as tensor_index


def count_pairs(
    layout: Layout, words: Tensor, shape: tuple[int, int], backend: Backend = "auto"
) -> tuple[PairIndex, Tensor]:
    """The word pairs that share a cell, and the number of cells of each, as float32.

    `words` [N] is int32, and `shape` is the sizes of the two vocabularies.
    """
    if resolve_backend(backend, layout.device) == "numba":
        from translation.ops.cpu import index

        return index.count_pairs(layout, words, shape)
    return tensor_index.count_pairs(layout, words, shape)


def distinct_pairs(
    sources: Tensor, targets: Tensor, shape: tuple[int, int], backend: Backend = "auto"
) -> tuple[PairIndex, Tensor]:
    """The index of a list of word pairs, and the entry that each of them has in it."""
    if resolve_backend(backend, sources.device) == "numba":
        from translation.ops.cpu import index

        return index.distinct_pairs(sources, targets, shape)
    return tensor_index.distinct_pairs(sources, targets, shape)


def locate(layout: Layout, words: Tensor, pairs: PairIndex, backend: Backend = "auto") -> Tensor:
    """Each cell's entry in `pairs`, as int32. A word of -1 is in no pair."""
    if resolve_backend(backend, layout.device) == "numba":
        from translation.ops.cpu import index

        return index.locate(layout, words, pairs)
    return tensor_index.locate(layout, words, pairs)


@torch.no_grad()
def expected_counts(
    layout: Layout,
    scores: Scores,
    table_counts: Tensor,
    weights: Tensor | None = None,
    backend: Backend = "auto",
) -> Counts:
    """The E-step. It adds each cell's posterior to its entry of `table_counts`.

    With `table_counts` shaped [entries, 2] the directions count apart, each pair multiplied by
    its `weights` [B, 2]. With [entries, 1] they count by agreement: a cell adds the product of
    its two posteriors, and NULL takes what is left of each token.
    """
    if weights is None:
        weights = scores.null.new_ones((len(layout), 2))
    backend = resolve_backend(backend, layout.device)
    if backend == "numba":
        from translation.ops.cpu import estep

        return estep.expected_counts(layout, scores, table_counts, weights)
    # Atomic additions come in no fixed order, whereas PyTorch's scatter-add can.
    if backend == "triton" and not torch.are_deterministic_algorithms_enabled():
        from translation.ops.cuda import estep as cuda_estep

        return cuda_estep.expected_counts(layout, scores, table_counts, weights)
    counts = Counts.zeros(len(layout), scores)
    for bucket in layout.buckets:
        tensor_estep.add_counts(bucket, scores, weights, table_counts, counts, backend)
    return counts


@torch.no_grad()
def decide(
    layout: Layout, scores: Scores, threshold: float = 0.5, backend: Backend = "auto"
) -> Decisions:
    """Each direction's likeliest links, and the cells that both together support."""
    decisions = Decisions(
        scores.null.new_zeros((len(layout), 2), dtype=torch.float64),
        scores.entries.new_full((layout.n_tokens,), -1),
        scores.entries.new_zeros(layout.n_cells, dtype=torch.bool),
    )
    backend = resolve_backend(backend, layout.device)
    if backend == "numba":
        from translation.ops.cpu import estep

        estep.decide(layout, scores, threshold, decisions)
    else:
        for bucket in layout.buckets:
            tensor_estep.decide(bucket, scores, threshold, decisions, backend)
    return decisions


def log_likelihood(layout: Layout, scores: Scores, backend: Backend = "auto") -> Tensor:
    """log P(generated side | given side), shaped [B, 2]; differentiable through the E-step."""
    return _LogLikelihood.apply(scores.table, scores.null, scores.prior[0], layout, scores, backend)


class _LogLikelihood(torch.autograd.Function):
    """The gradient with respect to a probability is its expected count divided by it."""

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Tensor:
        ctx.layout, ctx.scores, ctx.backend = arguments[3:]
        return decide(ctx.layout, ctx.scores, backend=ctx.backend).log_likelihood

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, weights: Tensor) -> tuple[Tensor | None, ...]:
        scores: Scores = ctx.scores
        table_counts = torch.zeros_like(scores.table)
        weights = weights.to(scores.table.dtype).contiguous()
        counts = expected_counts(ctx.layout, scores, table_counts, weights, ctx.backend)
        of_prior = scores.prior.gradient(counts.prior)
        return table_counts / scores.table, counts.null / scores.null, of_prior, None, None, None
