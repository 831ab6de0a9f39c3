"""The hot ops of alignment. They take tensors and a `Layout`, and know nothing of models.

`tensor` implements every op on any device, and is the oracle for the fused kernels of `cpu`
(Numba) and `cuda` (Triton).
"""

from translation.ops.dispatch import (
    count_pairs,
    decide,
    distinct_pairs,
    expected_counts,
    locate,
    log_likelihood,
    probabilities,
    totals,
)
from translation.ops.layout import Layout
from translation.ops.memory import blocks, large_zeros
from translation.ops.pairs import PairIndex
from translation.ops.scores import FLOOR, Counts, Decisions, Diagonal, Grid, Jumps, Prior, Scores
from translation.ops.smoothing import Sharing, Terms, Totals, smooth
from translation.ops.tensor.posteriors import diagonal_prior, pair_posteriors

__all__ = [
    "FLOOR",
    "Counts",
    "Decisions",
    "Diagonal",
    "Grid",
    "Jumps",
    "Layout",
    "PairIndex",
    "Prior",
    "Scores",
    "Sharing",
    "Terms",
    "Totals",
    "blocks",
    "count_pairs",
    "decide",
    "diagonal_prior",
    "distinct_pairs",
    "expected_counts",
    "large_zeros",
    "locate",
    "log_likelihood",
    "pair_posteriors",
    "probabilities",
    "smooth",
    "totals",
]
