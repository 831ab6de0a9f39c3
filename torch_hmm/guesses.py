"""Starting points, as rough guesses at which state produced which step.

Clustered guesses group the steps by value. Sticky ones group them by their surroundings, over
windows of many widths, which finds long regimes whose single steps look alike. Random ones stop
k-means at its seeds and draw the transitions, which reaches optima that clusters miss.
"""

from typing import NamedTuple

import numpy as np

from torch_hmm.clustering import cluster, standardise
from torch_hmm.emissions.base import Emissions
from torch_hmm.sequences import Sequences

_KINDS = ("clustered", "sticky", "random", "random")
_MOST_FEATURES = 32
_DOUBT = 0.02


class Guesses(NamedTuple):
    """For R starts: the states' weights [n, R, K] at n `steps`, and transitions [R, K, K]."""

    steps: np.ndarray
    weights: np.ndarray
    transitions: np.ndarray


def guess(
    emissions: Emissions, data: Sequences, count: int, in_order: bool, random: np.random.Generator
) -> Guesses:
    """`count` varied guesses. `in_order` says that each sequence visits the states in turn."""
    n_states, n_steps = emissions.n_states, data.n_steps
    steps = _sample(data, max(500, 20 * n_states), random)
    kinds = np.resize(_KINDS, count)
    sticky, drawn = kinds == "sticky", kinds == "random"
    widest = max(2.0, min(n_steps / (8 * n_states), np.diff(data.bounds).max() / 4))
    widths = np.where(sticky, np.round(widest ** _spaced(sticky, random)), 0).astype(np.int64)

    features = standardise(emissions.features(data.rows))
    if features.shape[1] > _MOST_FEATURES:
        features = features @ random.normal(size=(features.shape[1], _MOST_FEATURES))
    labels = np.empty((count, len(steps)), np.int64)
    for chosen, points, rounds in (
        (~sticky & ~drawn, features[steps], 4),
        (sticky, _surroundings(features, steps, widths[sticky]), 4),
        (drawn, features[steps], 0),
    ):
        equal = np.ones((chosen.sum(), len(steps)))
        labels[chosen] = cluster(points, n_states, random, equal, rounds)
    if in_order:
        labels[::2] = _segments(data, steps, len(labels[::2]), n_states, random)
        labels[1::2] = _by_arrival(labels[1::2], _progress(data, steps), n_states)

    weights = (
        np.eye(n_states)[labels.T]
        + _DOUBT * random.random((len(steps), count, n_states)) / n_states
    )
    if data.labels is not None:
        _follow_labels(weights, data.labels.cpu().numpy(), steps)
    stay = np.where(sticky, 1 - 1 / (4 * widths + 2), random.uniform(0, 0.9, count))[:, None, None]
    moves = random.dirichlet(np.ones(n_states), (count, n_states))
    moves[~drawn] = 1 / n_states
    return Guesses(steps, weights, stay * np.eye(n_states) + (1 - stay) * moves)


def _sample(data: Sequences, size: int, random: np.random.Generator) -> np.ndarray:
    """Some steps, with as many again of the labelled ones."""
    pools = [np.arange(data.n_steps)]
    if data.labels is not None:
        pools.append(np.flatnonzero(data.labels.cpu().numpy() >= 0))
    chosen = [random.choice(pool, min(size, len(pool)), replace=False) for pool in pools]
    return np.unique(np.concatenate(chosen))


def _spaced(chosen: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """For the chosen starts, one random number from each equal part of the range from 1 to 0."""
    return 1 - (chosen.cumsum() - random.random(len(chosen))).clip(0) / max(chosen.sum(), 1)


def _surroundings(features: np.ndarray, steps: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """The level and the size of each feature within each width of each step, [R, n, 2F]."""
    sums = np.zeros((len(features) + 1, 2 * features.shape[1]))
    np.cumsum(np.concatenate([features, 2 * np.abs(features)], 1), 0, out=sums[1:])
    first = np.maximum(steps - widths[:, None], 0)
    last = np.minimum(steps + widths[:, None] + 1, len(features))
    return (sums[last] - sums[first]) / (last - first)[:, :, None]


def _progress(data: Sequences, steps: np.ndarray) -> np.ndarray:
    """How far through its sequence each step is, from 0 to 1."""
    bounds = data.bounds
    owners = np.searchsorted(bounds, steps, "right") - 1
    return (steps - bounds[owners] + 0.5) / np.diff(bounds)[owners]


def _segments(
    data: Sequences, steps: np.ndarray, count: int, n_states: int, random: np.random.Generator
) -> np.ndarray:
    """Labels [R, n] that cut every sequence into consecutive parts; equal ones at first."""
    cuts = random.dirichlet(np.full(n_states, 2.0), count).cumsum(1)
    cuts[0] = np.arange(1, n_states + 1) / n_states
    return (_progress(data, steps)[:, None] > cuts[:, None, :-1]).sum(2)


def _by_arrival(labels: np.ndarray, progress: np.ndarray, n_states: int) -> np.ndarray:
    """The clusters [R, n] renumbered in the order in which they come, on average."""
    members = labels[:, None] == np.arange(n_states)[:, None]
    times = members @ progress / np.maximum(members.sum(2), 1)
    return np.take_along_axis(times.argsort(1).argsort(1), labels, 1)


def _follow_labels(weights: np.ndarray, labels: np.ndarray, steps: np.ndarray) -> None:
    """Give labelled steps to their states. In every other start, those states have little else."""
    weights[:, ::2, np.unique(labels[labels >= 0])] *= 1 / len(steps)
    known = np.flatnonzero(labels[steps] >= 0)
    weights[known] *= 1 / len(steps)
    weights[known, :, labels[steps[known]]] = 1
