"""Kernels for small tables of probabilities, on which each tensor operation costs more than all."""

import math

import numpy as np

from latentfit.cpu import kernel


@kernel
def log_softmax(logits: np.ndarray, width: int, logs: np.ndarray) -> None:
    """Normalise each run of `width` values."""
    for first in range(0, len(logits), width):
        top, total = -math.inf, 0.0
        for place in range(first, first + width):
            top = logits[place] if logits[place] > top else top
        for place in range(first, first + width):
            total += math.exp(logits[place] - top)
        log_total = math.log(total)
        for place in range(first, first + width):
            logs[place] = logits[place] - top - log_total


@kernel
def log_shares(counts: np.ndarray, width: int, least: float, logs: np.ndarray) -> None:
    """The log of each count's share of its run of `width`, where the run has more than `least`."""
    for first in range(0, len(counts), width):
        total = 0.0
        for place in range(first, first + width):
            total += counts[place]
        if total > least:
            for place in range(first, first + width):
                logs[place] = math.log(counts[place] / total)
