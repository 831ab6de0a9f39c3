"""The public ops: each picks a back end. The Numba and Triton modules load on first use."""

from importlib import import_module
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from latentfit.devices import resolve_backend
from latentfit.settings import Backend
from translation.ops.layout import Layout
from translation.ops.memory import large_zeros
from translation.ops.pairs import PairIndex
from translation.ops.scores import FLOOR, Counts, Decisions, Scores
from translation.ops.smoothing import Sharing, Terms, Totals
from translation.ops.tensor import estep as tensor_estep

_PACKAGES = {"torch": "tensor", "numba": "cpu", "triton": "cuda"}


def _summing_backend(backend: Backend, device: torch.device) -> Backend:
    """Atomic additions come in no fixed order, whereas PyTorch's scatter-add can."""
    backend = resolve_backend(backend, device)
    in_order = torch.are_deterministic_algorithms_enabled()
    return "torch" if backend == "triton" and in_order else backend


def _table_ops(roots: Tensor, backend: Backend) -> Any:
    taped = torch.is_grad_enabled() and roots.requires_grad
    backend = "torch" if taped else _summing_backend(backend, roots.device)
    return import_module(f"translation.ops.{_PACKAGES[backend]}.table")


def _index_ops(backend: Backend, device: torch.device) -> Any:
    """On a GPU the index is built by sorting, which needs no kernel of ours."""
    on_cpu = resolve_backend(backend, device) == "numba"
    return import_module(f"translation.ops.{'cpu' if on_cpu else 'tensor'}.index")


def count_pairs(
    layout: Layout, words: Tensor, shape: tuple[int, int], backend: Backend = "auto"
) -> tuple[PairIndex, Tensor]:
    """The word pairs that share a cell, and the number of cells of each, as float32.

    `words` [N] is int32, and `shape` is the sizes of the two vocabularies.
    """
    return _index_ops(backend, layout.device).count_pairs(layout, words, shape)


def distinct_pairs(
    sources: Tensor,
    lengths: Tensor,
    targets: Tensor,
    shape: tuple[int, int],
    backend: Backend = "auto",
) -> tuple[PairIndex, Tensor]:
    """The index of some rows of word pairs, and the entry that each of `targets` has in it.

    Row r pairs `sources[r]` with the next `lengths[r]` of `targets`. Words are int32.
    """
    return _index_ops(backend, sources.device).distinct_pairs(sources, lengths, targets, shape)


def locate(layout: Layout, words: Tensor, pairs: PairIndex, backend: Backend = "auto") -> Tensor:
    """Each cell's entry in `pairs`, as int32. A word of -1 is in no pair."""
    return _index_ops(backend, layout.device).locate(layout, words, pairs)


def totals(
    pairs: PairIndex, roots: Tensor, sharing: Sharing | None = None, backend: Backend = "auto"
) -> Totals:
    """The sums of the counts `roots`² over each word and each group; differentiable."""
    source, target = (roots.new_zeros(size, dtype=torch.float64) for size in pairs.shape)
    n_groups = sharing.n_groups if sharing else 0
    found = Totals(source, target, large_zeros((n_groups,), roots.dtype, roots.device))
    _table_ops(roots, backend).add_totals(pairs, roots, sharing, found)
    return found


def probabilities(
    pairs: PairIndex,
    roots: Tensor,
    terms: list[Terms],
    sharing: Sharing | None = None,
    pooled: Tensor | None = None,
    backend: Backend = "auto",
) -> Tensor:
    """`smooth` of each pair in both directions, and then `FLOOR`: [P + 1, 2]; differentiable.

    `pooled` is each group's count. Without `sharing`, all terms but `own_weight` must be 0.
    """
    table = large_zeros((pairs.size + 1, 2), roots.dtype, roots.device)
    table[-1] = FLOOR
    pooled = roots[0, :0] if pooled is None else pooled
    _table_ops(roots, backend).fill_table(pairs, roots, terms, sharing, pooled, table)
    return table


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
    if _summing_backend(backend, layout.device) == "triton":
        from translation.ops.cuda import estep as cuda_estep

        with torch.cuda.device_of(table_counts):
            return cuda_estep.expected_counts(layout, scores, table_counts, weights)
    counts = Counts.zeros(len(layout), scores)
    for bucket in layout.buckets:
        tensor_estep.add_counts(bucket, scores, weights, table_counts, counts, backend)
    return counts


@torch.no_grad()
def decide(
    layout: Layout,
    scores: Scores,
    best: bool = False,
    threshold: float = 0.0,
    backend: Backend = "auto",
) -> Decisions:
    """The log-likelihoods; with `best` each direction's likeliest links, and with a `threshold`
    the cells that both directions together support."""
    decisions = Decisions(
        scores.null.new_zeros((len(layout), 2), dtype=torch.float64),
        scores.entries.new_full((layout.n_tokens if best else 0,), -1),
        large_zeros((layout.n_cells if threshold else 0,), torch.bool, layout.device),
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
        of_null = counts.null.to(scores.null.dtype) / scores.null
        return table_counts / scores.table, of_null, of_prior, None, None, None
