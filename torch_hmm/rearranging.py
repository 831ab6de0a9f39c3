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


def rearrange(model: Learner, survey: Survey, data: Sequences, count: int) -> Guesses:
    """`count` guesses that each differ from the model in one merge and one split."""
    n_states, steps, random = model.n_states, survey.steps, survey.random
    data = data.to(model.device)
    problem = model.problem(data)
    probs = ops.posteriors(**problem).probs[torch.from_numpy(steps)].double().cpu().numpy()
    flows = ops.expected_counts(**problem).transitions.double().cpu().numpy()
    scores = model.step_scores(data.take(torch.from_numpy(steps))).double().cpu().numpy()
    scores = np.maximum(scores - scores.max(1, keepdims=True), _WORST_SCORE), scores
    spare, heir = _merges(probs, scores[0], count, random)
    split = np.resize(random.permutation(n_states), count)
    split = np.where(split == spare, heir, split)

    drawn = (probs.cumsum(1)[:, :-1] < random.random((count, len(steps), 1))).sum(2)
    labels = np.where(drawn == spare[:, None], heir[:, None], drawn)
    members = labels == split[:, None]
    kinds = (
        np.resize(random.permutation(4), count)
        if count <= n_states
        else random.integers(4, size=count)
    )
    reaches = random.permutation(
        survey.spans(count, 1, min(np.diag(flows).sum() ** 0.5, survey.longest / 4))
    )
    features = survey.features
    neighbours = np.concatenate([features[steps - 1], features[(steps + 1) % len(features)]], 1)
    for kind in np.unique(kinds):
        chosen = kinds == kind
        if kind == 0:
            points = features[steps]
        elif kind == 1:
            points = survey.surroundings(reaches[chosen])
        elif kind == 2:
            points = np.concatenate([neighbours, features[steps]], 1)
        else:
            points = np.maximum(scores[1].T[split[chosen], :, None], _WORST_SCORE)
        halves = kmeans(points, 2, members[chosen] + 1e-12, random).labels
        labels[chosen] = np.where(
            members[chosen] & (halves == 1), spare[chosen, None], labels[chosen]
        )

    runs = np.arange(count)
    shares = np.tile(np.eye(n_states), (count, 1, 1))  # of each old state [column] in each new one
    shares[runs, heir] += shares[runs, spare]
    shares[runs, split] /= 2
    shares[runs, spare] = shares[runs, split]
    moves = shares @ flows @ shares.mT
    crossing = moves[runs, split, spare] * np.where(
        kinds == 1, 1 - 1 / (2 * reaches + 1), random.uniform(-0.5, 0.8, count)
    )
    for one, other in ((split, spare), (spare, split)):
        moves[runs, one, one] += crossing
        moves[runs, one, other] -= crossing
    return Guesses(steps, survey.weights(labels, n_states), moves + 0.5)


def _merges(
    probs: np.ndarray, scores: np.ndarray, count: int, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """States [R] to give up, and those that take their steps; mostly where little is lost."""
    fits = probs.T @ scores
    losses = np.diag(fits)[:, None] - fits
    np.fill_diagonal(losses, np.inf)
    heirs = losses.argmin(1)
    order = losses.min(1).argsort()
    chances = 1 / np.arange(1, len(order) + 1)
    spare = random.choice(order, count, p=chances / chances.sum())
    return spare, heirs[spare]
