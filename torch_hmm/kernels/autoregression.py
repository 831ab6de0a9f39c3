"""The loop over time that draws autoregressive sequences."""

import numpy as np

from latentfit.cpu import kernel


@kernel
def feed_back(
    coefficients: np.ndarray,
    states: np.ndarray,
    offsets: np.ndarray,
    past: np.ndarray,
    values: np.ndarray,
) -> None:
    """Add to each of `values` [N, D] its state's `coefficients` [K, p, D, D] times its lags.

    Sequence b follows `past[b]`, [p, D].
    """
    _, order, width, _ = coefficients.shape
    for sequence in range(len(offsets) - 1):
        for step in range(offsets[sequence], offsets[sequence + 1]):
            for lag in range(order):
                age = step - offsets[sequence] - lag - 1
                earlier = values[step - lag - 1] if age >= 0 else past[sequence, order + age]
                for row in range(width):
                    for column in range(width):
                        slope = coefficients[states[step], lag, row, column]
                        values[step, row] += slope * earlier[column]
