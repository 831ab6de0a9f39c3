"""Many small k-means runs at once, for starting points."""

from typing import NamedTuple

import numpy as np


class Clusters(NamedTuple):
    labels: np.ndarray  # [R, N]
    errors: np.ndarray  # [R]: the weighted sum of squared distances from the centres


def kmeans(
    points: np.ndarray,
    count: int,
    weights: np.ndarray,
    random: np.random.Generator,
    *,
    rounds: int = 4,
    trials: int = 1,
) -> Clusters:
    """R runs of k-means++ on `points`, [N, F] or [R, N, F].

    weights: [R, N], what each point counts for in each run.
    trials: how many points are drawn for each first centre; the one that helps most is kept.
    """
    lengths = np.einsum("...f,...f->...", points, points)
    centres = _first_centres(points, lengths, count, weights, random, trials)
    for _ in range(rounds):
        labels = _closeness(points, centres).argmax(2)
        members = (labels[:, None] == np.arange(count)[:, None]) * weights[:, None]
        mass = members.sum(2, keepdims=True)
        np.divide(members @ points, mass, out=centres, where=mass > 0)
    closeness = _closeness(points, centres)
    labels = closeness.argmax(2)
    distances = lengths - 2 * np.take_along_axis(closeness, labels[..., None], 2)[..., 0]
    return Clusters(labels, (weights * distances).sum(1))


def _closeness(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """[R, N, K]: half of what the squared distance falls short of the point's squared length."""
    products = points @ centres.mT
    products -= (centres * centres).sum(2)[:, None] / 2
    return products


def _first_centres(
    points: np.ndarray,
    lengths: np.ndarray,
    count: int,
    weights: np.ndarray,
    random: np.random.Generator,
    trials: int,
) -> np.ndarray:
    runs = np.arange(len(weights))
    of_runs = np.broadcast_to(points, (len(runs), *points.shape[-2:]))
    centres = np.empty((len(runs), count, points.shape[-1]))
    nearest = np.full(weights.shape, np.inf)
    for number in range(count):
        chances = (weights * nearest if number else weights).cumsum(1)
        draws = random.random((len(runs), trials if number else 1)) * chances[:, -1:]
        drawn = of_runs[runs[:, None], (chances[:, None] < draws[..., None]).sum(2)]
        distances = (drawn * drawn).sum(2)[..., None] - 2 * drawn @ points.mT
        outcomes = np.clip(distances + lengths[..., None, :], 0, nearest[:, None])
        best = (outcomes @ weights[..., None])[..., 0].argmin(1)
        centres[:, number], nearest = drawn[runs, best], outcomes[runs, best]
    return centres
