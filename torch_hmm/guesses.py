"""Starting points, as rough guesses at which state produced which step."""

from typing import NamedTuple

import numpy as np

from latentfit.kmeans import kmeans
from torch_hmm.clustering import standardise
from torch_hmm.emissions.base import Emissions
from torch_hmm.sequences import Sequences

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
    n_states, longest = emissions.n_states, int(np.diff(data.bounds).max())
    steps = _sample(data, max(500, 20 * n_states), random)
    features = standardise(emissions.features(data.rows))
    if features.shape[1] > _MOST_FEATURES:
        features = features @ random.normal(size=(features.shape[1], _MOST_FEATURES))
    labels = np.empty((count, len(steps)), np.int64)
    transitions = np.empty((count, n_states, n_states))
    for kind in dict.fromkeys(_KINDS[:count]):
        chosen = np.resize([other is kind for other in _KINDS], count)
        labels[chosen], transitions[chosen] = kind(_Task(features, steps, int(chosen.sum()), n_states, longest, random))
    if in_order:
        labels[::2] = _segments(data, steps, len(labels[::2]), n_states, random)
        labels[1::2] = _by_arrival(labels[1::2], _progress(data, steps), n_states)
    doubt = _DOUBT * random.random((len(steps), count, n_states)) / n_states
    weights = np.eye(n_states)[labels.T] + doubt
    if data.labels is not None:
        _follow_labels(weights, data.labels.cpu().numpy(), steps)
    return Guesses(steps, weights, transitions)


class _Task(NamedTuple):
    """Make R = `runs` guesses: labels [R, n] for the `steps`, and transitions [R, K, K]."""

    features: np.ndarray
    steps: np.ndarray
    runs: int
    n_states: int
    longest: int
    random: np.random.Generator

    def cluster(self, points: np.ndarray, rounds: int = 4) -> np.ndarray:
        equal = np.ones((self.runs, len(self.steps)))
        return kmeans(points, self.n_states, equal, self.random, rounds=rounds).labels

    def spans(self, shortest: float, longest: float) -> np.ndarray:
        """Lengths [R] spread evenly on a log scale, the longest first."""
        shares = 1 - (np.arange(self.runs) + self.random.random(self.runs)) / self.runs
        return np.round(shortest * max(longest / shortest, 1) ** shares).astype(np.int64)

    def staying(self, chances: np.ndarray, moves: np.ndarray | None = None) -> np.ndarray:
        stay = chances[:, None, None]
        return stay * np.eye(self.n_states) + (1 - stay) * (1 / self.n_states if moves is None else moves)


def _clustered(task: _Task) -> tuple[np.ndarray, np.ndarray]:
    """Steps grouped by value."""
    stay = task.random.uniform(0, 0.9, task.runs)
    return task.cluster(task.features[task.steps]), task.staying(stay)


def _sticky(task: _Task) -> tuple[np.ndarray, np.ndarray]:
    """Steps grouped by their surroundings, which finds long regimes whose steps look alike."""
    features, steps = task.features, task.steps
    reach = task.spans(1, min(len(features) / (8 * task.n_states), task.longest / 4))[:, None]
    sums = np.zeros((len(features) + 1, 2 * features.shape[1]))
    np.cumsum(np.concatenate([features, 2 * np.abs(features)], 1), 0, out=sums[1:])
    first, last = np.maximum(steps - reach, 0), np.minimum(steps + reach + 1, len(features))
    levels_and_sizes = (sums[last] - sums[first]) / (last - first)[:, :, None]
    return task.cluster(levels_and_sizes), task.staying(1 - 1 / (4 * reach[:, 0] + 2))


def _random(task: _Task) -> tuple[np.ndarray, np.ndarray]:
    """Steps grouped around random ones, with random transitions."""
    moves = task.random.dirichlet(np.ones(task.n_states), (task.runs, task.n_states))
    stay = task.random.uniform(0, 0.9, task.runs)
    return task.cluster(task.features[task.steps], rounds=0), task.staying(stay, moves)


def _episode(task: _Task) -> tuple[np.ndarray, np.ndarray]:
    """One state owns one stretch of time, which finds a regime that comes only once."""
    n_steps, last = len(task.features), task.n_states - 1
    if not last:
        return _clustered(task)
    labels = task._replace(n_states=last).cluster(task.features[task.steps])
    lengths = task.spans(task.longest / 16, task.longest / 3) + 1
    middles = (task.random.permutation(task.runs) + task.random.random(task.runs)) / task.runs
    labels[abs(task.steps - n_steps * middles[:, None]) <= lengths[:, None] / 2] = last
    moves = task.staying(np.full(task.runs, 0.8))
    moves[:, :last, last], moves[:, last] = 1 / n_steps, 1 / (lengths[:, None] * task.n_states)
    moves[:, last, last] = 1
    return labels, moves


_KINDS = (_clustered, _sticky, _episode, _random, _episode, _sticky)


def _sample(data: Sequences, size: int, random: np.random.Generator) -> np.ndarray:
    """Some steps, with as many again of the labelled ones."""
    pools = [np.arange(data.n_steps)]
    if data.labels is not None:
        pools.append(np.flatnonzero(data.labels.cpu().numpy() >= 0))
    chosen = [random.choice(pool, min(size, len(pool)), replace=False) for pool in pools]
    return np.unique(np.concatenate(chosen))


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
