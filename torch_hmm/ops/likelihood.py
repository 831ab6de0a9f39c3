"""Sums over all paths: the likelihood, posteriors and expected counts."""

from typing import Unpack

from torch import Tensor

from latentfit.errors import InputError
from torch_hmm.ops import library
from torch_hmm.ops.problem import Options, pose
from torch_hmm.ops.results import Counts, Posteriors
from torch_hmm.ops.smoothing import Smoothing


def log_likelihood(
    start: Tensor,
    transitions: Tensor,
    emissions: Tensor,
    offsets: Tensor | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """log Σ over paths of exp(the path's scores), shaped [B]. Twice differentiable."""
    return library.log_likelihood(pose(start, transitions, emissions, offsets, **options))


def expected_counts(
    start: Tensor,
    transitions: Tensor,
    emissions: Tensor,
    offsets: Tensor | None = None,
    *,
    weights: Tensor | None = None,
    **options: Unpack[Options],
) -> Counts:
    """The E-step: how often each score is used, on average over the posterior paths.

    The counts are the gradient of Σ weights · log-likelihood, with `weights` [B] 1 by default.
    They carry no gradient themselves.
    """
    problem = pose(start, transitions, emissions, offsets, **options)
    if weights is not None:
        if weights.shape != (problem.n_sequences,):
            shape = list(weights.shape)
            raise InputError(f"weights must be shaped [{problem.n_sequences}], not {shape}")
        weights = weights.detach().to(problem.emissions)
    return Counts(*library.counts(problem, weights))


def posteriors(
    start: Tensor,
    transitions: Tensor,
    emissions: Tensor,
    offsets: Tensor | None = None,
    **options: Unpack[Options],
) -> Posteriors:
    """P(state at t | the whole sequence), shaped [N, K], and the log-likelihoods [B]."""
    problem = pose(start, transitions, emissions, offsets, **options)
    if problem.needs_gradient():
        return Posteriors(Smoothing(problem).states(), library.log_likelihood(problem))
    return Posteriors(*library.posteriors(problem))


def pair_posteriors(
    start: Tensor,
    transitions: Tensor,
    emissions: Tensor,
    offsets: Tensor | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """P(state i at t, state j at t + 1 | the whole sequence), shaped [N - B, K, K]."""
    return Smoothing(pose(start, transitions, emissions, offsets, **options)).pairs()
