"""Features on a common scale, for the k-means of starting points."""

import numpy as np
from torch import Tensor

_CLIP = 5.0


def standardise(features: Tensor) -> np.ndarray:
    """Features [N, F] with mean 0 and variance 1, outliers reined in and NaN at the mean."""
    points = features.detach().double().cpu().numpy()
    present = ~np.isnan(points)
    counts = np.maximum(present.sum(0), 1)
    for _ in range(2):
        points = np.where(present, points, 0)
        points = (points - points.sum(0) / counts) * present
        deviations = np.sqrt((points * points).sum(0) / counts)
        points = np.clip(points / np.where(deviations > 0, deviations, 1), -_CLIP, _CLIP)
    return points
