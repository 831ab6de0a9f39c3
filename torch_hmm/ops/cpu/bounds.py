"""How a pass on rescaled probabilities shows that underflow did it no harm.

Any probability below `negligible` is replaced by a floor. So a pass with a floor of 0 bounds the
likelihood from below, and a pass with a floor of `negligible` bounds it from above. A run is *safe*
if what was dropped is less than a rounding error in every later probability. The solver accepts a
run that is safe, or whose two bounds agree, and sends the rest to log space.
"""

from typing import NamedTuple

import numpy as np

from torch_hmm.ops.cpu.simd import inlined


class Bounds(NamedTuple):
    """For each run: a bound on its log-likelihood, the part that floors can change, its safety."""

    totals: np.ndarray
    log_sums: np.ndarray
    safe: np.ndarray


@inlined
def negligible(like: np.ndarray) -> float:
    """Far enough above the smallest normal number that products lost below it do not count."""
    return like.dtype.type(1e-290 if like.itemsize == 8 else 1e-29)


@inlined
def is_safe(like: np.ndarray, states: int, least_divisor: float, least_prediction: float) -> bool:
    """Given the smallest number that a step was divided by, and the smallest prediction."""
    dropped = states * negligible(like) / least_divisor
    return dropped <= min(least_divisor, least_prediction) * (2e-16 if like.itemsize == 8 else 1e-7)
