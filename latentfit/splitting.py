"""Cutting a run of items into pieces of equal work."""

from itertools import pairwise

import numpy as np


def split_evenly(costs: np.ndarray, parts: int) -> list[slice]:
    """Exactly `parts` consecutive slices, some perhaps empty, of about equal total cost."""
    if parts == 1 or len(costs) == 0:
        return [slice(0, len(costs))] * parts
    ends = np.cumsum(costs, dtype=np.float64)
    cuts = np.searchsorted(ends - costs / 2, ends[-1] * np.arange(1, parts) / parts, side="right")
    return [slice(*edges) for edges in pairwise([0, *cuts.tolist(), len(costs)])]
