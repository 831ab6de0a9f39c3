"""Launching the Triton E-step, one bucket at a time. Long pairs go to the tensor ops."""

from typing import Any

import torch
import triton
from torch import Tensor

from translation.ops.cuda import kernels
from translation.ops.layout import Bucket, Layout
from translation.ops.scores import Counts, Diagonal, Grid, Jumps, Scores
from translation.ops.tensor.estep import add_counts
from translation.ops.tensor.jumps import Chain

MAX_TILE = 128 * 64


def tile_for(shape: tuple[int, int]) -> dict[str, int]:
    rows, columns = (max(16, triton.next_power_of_2(side)) for side in shape)
    warps = min(max(rows * columns // 256, 1), 16)
    return {"ROWS": rows, "COLUMNS": columns, "num_warps": warps, "enable_fp_fusion": True}


def expected_counts(
    layout: Layout, scores: Scores, table_counts: Tensor, weights: Tensor
) -> Counts:
    counts, prior = Counts.zeros(len(layout), scores), scores.prior
    counting = {
        "table_counts": table_counts,
        "null_counts": counts.null,
        "weights": weights,
        "FORWARD": 0 in scores.directions,
        "REVERSE": 1 in scores.directions,
        "AGREE": table_counts.shape[1] == 1,
    }
    # The four sums of a diagonal are kept for each pair, or every program would queue for them.
    is_diagonal = isinstance(prior, Diagonal)
    statistics = weights.new_zeros((len(layout), 2, 2)) if is_diagonal else counts.prior
    entries = {"entries": scores.entries, "null_entries": scores.null_entries}
    for bucket in layout.buckets:
        tile = tile_for(bucket.shape)
        pairs = {"bucket": bucket.rows, "size": len(bucket.items), **tile, **entries}
        if tile["ROWS"] * tile["COLUMNS"] > MAX_TILE:
            add_counts(bucket, scores, weights, table_counts, counts, "triton")
        elif isinstance(prior, Jumps):
            chains = _run_chains(bucket, scores, prior, pairs, weights, counts)
            kernels.count_chains[len(bucket.items),](**pairs, **chains, **counting)
        else:
            kernels.count_model2[len(bucket.items),](
                **pairs,
                **counting,
                table=scores.table,
                null=scores.null,
                parameters=prior[0],
                per_pair=prior[1],
                log_likelihoods=counts.log_likelihood,
                statistics=statistics,
                GRID=isinstance(prior, Grid),
            )
    if is_diagonal:
        counts.prior.add_(statistics.sum(0, dtype=torch.float64))
    return counts


def _run_chains(
    bucket: Bucket,
    scores: Scores,
    prior: Jumps,
    pairs: dict[str, Any],
    weights: Tensor,
    counts: Counts,
) -> dict[str, Any]:
    """Run each direction's HMM, and return the arguments that give `count_chains` its results."""
    arguments: dict[str, Any] = {"n_rows": bucket.shape[0], "n_columns": bucket.shape[1]}
    for direction, name in enumerate(("forward", "reverse")):
        posteriors = first_steps = None
        if direction in scores.directions:
            chain, width = Chain(bucket, prior, direction), bucket.shape[direction]
            first_steps = chain.first_steps
            log_emissions = scores.table.new_empty((len(chain.steps), 2 * width))
            kernels.gather_emissions[len(bucket.items),](
                **pairs,
                table=scores.table,
                null=scores.null,
                log_emissions=log_emissions,
                first_steps=first_steps,
                width=width,
                DIRECTION=direction,
            )
            log_likelihood, posteriors = chain.infer(log_emissions, "triton")
            posteriors = posteriors.contiguous()
            counts.log_likelihood[bucket.items, direction] = log_likelihood.double()
            chain.add_statistics(weights[bucket.items, direction], counts.prior)
        arguments |= {f"{name}_posteriors": posteriors, f"{name}_steps": first_steps}
    return arguments
