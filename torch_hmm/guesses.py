"""Starting points, as rough guesses at which state produced which step."""

from typing import NamedTuple, Self

import numpy as np

from latentfit.kmeans import kmeans
from torch_hmm.emissions.base import Emissions
from torch_hmm.emissions.features import standardise
from torch_hmm.sequences import Sequences

_MOST_FEATURES = 32
_STEPS_FOR_A_STATE = 300
_DOUBT = 0.02


class Guesses(NamedTuple):
    """For R starts: the states' weights [n, R, K] at n `steps`, and transitions [R, K, K]."""

    steps: np.ndarray
    weights: np.ndarray
    transitions: np.ndarray


class Survey(NamedTuple):
    """Standardised `features` [N, F] of the data, and the n `steps` that guesses label."""

    features: np.ndarray
    steps: np.ndarray
    longest: int
    random: np.random.Generator

    @classmethod
    def of(cls, emissions: Emissions, data: Sequences, random: np.random.Generator) -> Self:
        features = standardise(emissions.features(data.rows))
        if features.shape[1] > _MOST_FEATURES:
            features = features @ random.normal(size=(features.shape[1], _MOST_FEATURES))
        steps = _sample(
            data, _STEPS_FOR_A_STATE * min(emissions.n_states, 20) + 20 * emissions.n_states, random
        )
        return cls(features, steps, int(np.diff(data.bounds).max()), random)

    def spans(self, runs: int, shortest: float, longest: float) -> np.ndarray:
        """Lengths [R] spread evenly on a log scale, the longest first."""
        shares = 1 - (np.arange(runs) + self.random.random(runs)) / runs
        return np.round(shortest * max(longest / shortest, 1) ** shares).astype(np.int64)

    def surroundings(self, reaches: np.ndarray) -> np.ndarray:
        """The level and the size of each feature within each reach [R] of each step, [R, n, 2F]."""
        features, steps, reach = self.features, self.steps, reaches[:, None]
        sums = np.zeros((len(features) + 1, 2 * features.shape[1]))
        np.cumsum(np.concatenate([features, 2 * np.abs(features)], 1), 0, out=sums[1:])
        first, last = np.maximum(steps - reach, 0), np.minimum(steps + reach + 1, len(features))
        return (sums[last] - sums[first]) / (last - first)[:, :, None]

    def cluster(self, points: np.ndarray, runs: int, count: int, **options: int) -> np.ndarray:
        equal = np.ones((runs, len(self.steps)))
        return kmeans(points, count, equal, self.random, **options).labels

    def weights(self, labels: np.ndarray, n_states: int, doubt: float = _DOUBT) -> np.ndarray:
        """Labels [R, n] as weights [n, R, K]. About a share `doubt` of a state's is anywhere."""
        sizes = np.stack([np.bincount(run, minlength=n_states) for run in labels]) + 1
        weights = self.random.random((len(self.steps), *sizes.shape)) * (
            doubt * sizes / len(self.steps)
        )
        np.put_along_axis(weights, labels.T[:, :, None], 1, 2)
        return weights


def guess(survey: Survey, data: Sequences, count: int, n_states: int, in_order: bool) -> Guesses:
    """`count` varied guesses. `in_order` says that each sequence visits the states in turn."""
    steps, random = survey.steps, survey.random
    labels = np.empty((count, len(steps)), np.int64)
    transitions = np.empty((count, n_states, n_states))
    for kind in dict.fromkeys(_KINDS[:count]):
        chosen = np.resize([other is kind for other in _KINDS], count)
        labels[chosen], transitions[chosen] = kind(survey, int(chosen.sum()), n_states)
    if in_order:
        labels[::2] = _segments(data, steps, len(labels[::2]), n_states, random)
        labels[1::2] = _by_arrival(labels[1::2], _progress(data, steps), n_states)
    weights = survey.weights(labels, n_states)
    if data.labels is not None:
        _follow_labels(weights, data.labels.cpu().numpy(), steps)
    return Guesses(steps, weights, transitions)


def _staying(chances: np.ndarray, n_states: int, moves: np.ndarray | None = None) -> np.ndarray:
    stay = chances[:, None, None]
    return stay * np.eye(n_states) + (1 - stay) * (1 / n_states if moves is None else moves)


def _clustered(survey: Survey, runs: int, n_states: int) -> tuple[np.ndarray, np.ndarray]:
    """Steps grouped by value: labels [R, n] and transitions [R, K, K], as for every kind."""
    labels = survey.cluster(survey.features[survey.steps], runs, n_states, trials=4)
    return labels, _staying(survey.random.uniform(0, 0.9, runs), n_states)


def _sticky(survey: Survey, runs: int, n_states: int) -> tuple[np.ndarray, np.ndarray]:
    """Steps grouped by their surroundings, which finds long regimes whose steps look alike."""
    reaches = survey.spans(runs, 1, min(len(survey.features) / (8 * n_states), survey.longest / 4))
    labels = survey.cluster(survey.surroundings(reaches), runs, n_states)
    return labels, _staying(1 - 1 / (4 * reaches + 2), n_states)


def _random(survey: Survey, runs: int, n_states: int) -> tuple[np.ndarray, np.ndarray]:
    """Steps grouped around random ones, with random transitions."""
    labels = survey.cluster(survey.features[survey.steps], runs, n_states, rounds=0)
    moves = survey.random.dirichlet(np.ones(n_states), (runs, n_states))
    return labels, _staying(survey.random.uniform(0, 0.9, runs), n_states, moves)


def _episode(survey: Survey, runs: int, n_states: int) -> tuple[np.ndarray, np.ndarray]:
    """One state owns one stretch of time, which finds a regime that comes only once."""
    n_steps, last, random = len(survey.features), n_states - 1, survey.random
    if not last:
        return _clustered(survey, runs, n_states)
    labels = survey.cluster(survey.features[survey.steps], runs, last)
    lengths = survey.spans(runs, survey.longest / 16, survey.longest / 3)[:, None] + 1
    middles = (random.permutation(runs) + random.random(runs)) / runs
    labels[abs(survey.steps - n_steps * middles[:, None]) <= lengths / 2] = last
    moves = _staying(np.full(runs, 0.8), n_states)
    moves[:, :last, last], moves[:, last] = 1 / n_steps, 1 / (lengths * n_states)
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
