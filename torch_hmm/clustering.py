"""Many small k-means runs at once, for starting points."""

import numpy as np
from torch import Tensor

_ROUNDS = 4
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


def cluster(
    points: np.ndarray,
    count: int,
    random: np.random.Generator,
    weights: np.ndarray,
    rounds: int = _ROUNDS,
) -> np.ndarray:
    """Labels [R, n] from R runs of k-means++ on `points`, [n, F] or [R, n, F].

    `weights` [R, n] is what each point counts for in each run.
    """
    runs = np.arange(len(weights))
    points = np.broadcast_to(points, (len(weights), *points.shape[-2:]))
    centres = np.empty((len(weights), count, points.shape[2]))
    nearest = np.full(weights.shape, np.inf)
    for number in range(count):
        chances = (weights * nearest if number else weights).cumsum(1)
        drawn = (chances < random.random((len(runs), 1)) * chances[:, -1:]).sum(1)
        centres[:, number] = points[runs, drawn]
        offsets = points - centres[:, number, None]
        nearest = np.minimum(nearest, np.einsum("rnf,rnf->rn", offsets, offsets))
    for _ in range(rounds):
        members = (_nearest(points, centres)[:, None] == np.arange(count)[:, None]) * weights[
            :, None
        ]
        mass = members.sum(2, keepdims=True)
        np.divide(members @ points, mass, out=centres, where=mass > 0)
    return _nearest(points, centres)


def _nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    closeness = points @ centres.transpose(0, 2, 1) - (centres * centres).sum(2)[:, None] / 2
    return closeness.argmax(2)
