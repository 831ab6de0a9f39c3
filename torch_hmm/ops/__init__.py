"""The recursions of a hidden Markov model, as functions of log scores.

With N steps packed end to end into B sequences, and K states, every op takes

    start             [K] or [B, K]: the message that enters each sequence
    transitions       [K, K], from row to column; or [N, K, K], where matrix n enters step n;
                      or [G, K, K] with `transition_index`
    emissions         [N, K]; or a table [V, K] with `emission_index`
    offsets           int64 [B + 1], from 0 to N, best kept on the CPU; None for one sequence
    end=              [K] or [B, K]: the message that closes each sequence
    emission_index=   int64 [N]
    transition_index= int64 [N]
    backend=          "auto", "torch", "numba" or "triton"

Scores are logarithms of weights. They need not be normalised, and may be -inf. A sequence with
no possible path has the log-likelihood -inf, and its posteriors and counts are zero.
"""

from torch_hmm.ops import gradients as _gradients  # noqa: F401 (registers the derivatives)
from torch_hmm.ops.blocks import counts_in_blocks
from torch_hmm.ops.likelihood import expected_counts, log_likelihood, pair_posteriors, posteriors
from torch_hmm.ops.logmath import advance
from torch_hmm.ops.messages import (
    backward,
    backward_message,
    forward,
    forward_message,
    log_alpha,
    log_beta,
)
from torch_hmm.ops.paths import path_score, viterbi
from torch_hmm.ops.problem import Options
from torch_hmm.ops.ranking import n_best
from torch_hmm.ops.results import Counts, Messages, Paths, Posteriors
from torch_hmm.ops.sampling import sample_chain, sample_paths

__all__ = [
    "Counts",
    "Messages",
    "Options",
    "Paths",
    "Posteriors",
    "advance",
    "backward",
    "backward_message",
    "counts_in_blocks",
    "expected_counts",
    "forward",
    "forward_message",
    "log_alpha",
    "log_beta",
    "log_likelihood",
    "n_best",
    "pair_posteriors",
    "path_score",
    "posteriors",
    "sample_chain",
    "sample_paths",
    "viterbi",
]
