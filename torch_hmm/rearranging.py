"""Starting points next to a fitted model: two of its states merged, and one split in two.

At a poor optimum, two states usually share one true state while another covers two. EM cannot
carry the spare state across, and with many states nearly every fresh start has such a fault.
"""

import numpy as np
import torch

from latentfit.kmeans import kmeans
from torch_hmm import ops
from torch_hmm.guesses import Guesses, Survey
from torch_hmm.learning import Learner
from torch_hmm.sequences import Sequences

_WORST_SCORE = -1e4
_BY_VALUE, _BY_SURROUNDINGS, _BY_NEIGHBOURS, _BY_FIT = _WAYS = range(4)


class Rearranger:
    """Makes guesses that each differ from the model in one merge and one split."""

    def __init__(self, model: Learner, survey: Survey, data: Sequences) -> None:
        data, steps = data.to(model.device), torch.from_numpy(survey.steps)
        problem = model.problem(data)
        found = (
            ops.posteriors(**problem).probs[steps],
            model.step_scores(data.take(steps)).clamp_min(_WORST_SCORE),
            ops.expected_counts(**problem).transitions,
        )
        self._probs, self._scores, self._flows = (t.double().cpu().numpy() for t in found)
        self._survey, self._n_states = survey, model.n_states
        # A far step would widen a narrow state, but a symbol that a state lacks is slow to return.
        self._doubt = 0.02 if model.emissions.discrete else 1e-4
        self._splits = self._order_splits()

    def _order_splits(self) -> np.ndarray:
        """Every (state, way) pair: each state once, the worst fitted first, before any again."""
        fits = (self._probs * self._scores).sum(0) / (self._probs.sum(0) + 1e-9)
        ways = np.tile(_WAYS, (self._n_states, 1))
        ways[:, 1:] = self._survey.random.permuted(ways[:, 1:], axis=1)
        return np.stack([np.tile(fits.argsort(), len(_WAYS)), ways.T.ravel()], 1)

    @property
    def exhausted(self) -> bool:
        return not len(self._splits)

    def guess(self, most: int) -> Guesses:
        """Up to `most` guesses, with splits that have not been tried."""
        survey, random = self._survey, self._survey.random
        (split, ways), self._splits = self._splits[:most].T, self._splits[most:]
        count = len(split)
        spare, heir = self._merges(count)
        split = np.where(split == spare, heir, split)
        longest = min(np.trace(self._flows) ** 0.5, survey.longest / 4)
        reaches = random.permutation(survey.spans(count, 1, longest))

        labels = (self._probs.cumsum(1)[:, :-1] < random.random((count, len(survey.steps), 1))).sum(
            2
        )
        labels = np.where(labels == spare[:, None], heir[:, None], labels)
        for way in np.unique(ways):
            runs = ways == way
            members = labels[runs] == split[runs, None]
            points = self._points(way, split[runs], reaches[runs])
            moved = members & (kmeans(points, 2, members + 1e-12, random).labels == 1)
            labels[runs] = np.where(moved, spare[runs, None], labels[runs])

        apart = np.where(
            ways == _BY_SURROUNDINGS, 1 - 1 / (2 * reaches + 1), random.uniform(-0.5, 0.8, count)
        )
        moves = self._moves(spare, heir, split, apart)
        return Guesses(survey.steps, survey.weights(labels, self._n_states, self._doubt), moves)

    def _merges(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """States [R] to give up, and those that take their steps; mostly where little is lost."""
        fits = self._probs.T @ self._scores
        losses = np.diag(fits)[:, None] - fits
        np.fill_diagonal(losses, np.inf)
        chances = 1 / np.arange(1, self._n_states + 1)
        spare = self._survey.random.choice(
            losses.min(1).argsort(), count, p=chances / chances.sum()
        )
        return spare, losses.argmin(1)[spare]

    def _points(self, way: int, states: np.ndarray, reaches: np.ndarray) -> np.ndarray:
        """What tells the two halves of each of `states` apart, [n, F] or [R, n, F]."""
        features, steps = self._survey.features, self._survey.steps
        if way == _BY_VALUE:
            return features[steps]
        if way == _BY_SURROUNDINGS:
            return self._survey.surroundings(reaches)
        if way == _BY_NEIGHBOURS:
            return np.hstack([features.take(steps + gap, 0, mode="clip") for gap in (-1, 0, 1)])
        return self._scores.T[states, :, None]

    def _moves(
        self, spare: np.ndarray, heir: np.ndarray, split: np.ndarray, apart: np.ndarray
    ) -> np.ndarray:
        """Counts of transitions [R, K, K]. A share `apart` of those between halves become stays."""
        runs = np.arange(len(spare))
        shares = np.tile(np.eye(self._n_states), (len(runs), 1, 1))  # [R, new state, old state]
        shares[runs, heir] += shares[runs, spare]
        shares[runs, split] /= 2
        shares[runs, spare] = shares[runs, split]
        moves = shares @ self._flows @ shares.mT
        crossing = moves[runs, split, spare] * apart
        for one, other in ((split, spare), (spare, split)):
            moves[runs, one, one] += crossing
            moves[runs, one, other] -= crossing
        return moves + 0.5
