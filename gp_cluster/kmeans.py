"""k-means from many starts at once, as a first guess at the clusters."""

import math

import numpy as np
import torch
from torch import Tensor

_ROUNDS = 10


def _distances(centres: Tensor, points: Tensor) -> Tensor:
    """Squared distances [R, K, N], less each point's own squared length."""
    return (-2 * centres @ points.mT).add_(centres.square().sum(-1, keepdim=True))


def _seed_centres(points: Tensor, k: int, starts: int, random: np.random.Generator) -> Tensor:
    """Greedy k-means++: of a few points drawn by their distance, the one that helps most."""
    count, device = len(points), points.device
    trials, lengths = min(2 + int(math.log(k)), count), points.square().sum(-1)
    rows = torch.arange(starts, device=device)
    chosen = [torch.as_tensor(random.integers(count, size=starts), device=device)]
    nearest = _distances(points[chosen[0], None], points)[:, 0]
    for _ in range(k - 1):
        waits = torch.as_tensor(random.standard_exponential((starts, count)), device=device)
        drawn = ((nearest + lengths) / waits).topk(trials).indices
        outcomes = torch.minimum(nearest[:, None], _distances(points[drawn], points))
        best = outcomes.sum(-1).argmin(-1)
        chosen.append(drawn[rows, best])
        nearest = outcomes[rows, best]
    return points[torch.stack(chosen, dim=1)]


def one_hot(labels: Tensor, k: int) -> Tensor:
    """Labels [R, N] as memberships [R, K, N]."""
    return (labels[:, None] == torch.arange(k, device=labels.device)[:, None]).double()


def class_means(members: Tensor, points: Tensor) -> Tensor:
    """[R, K, D]; zero for an empty class."""
    return members @ points / members.sum(-1, keepdim=True).clamp(min=1e-9)


def kmeans(
    points: Tensor, k: int, starts: int, random: np.random.Generator, tries: int = 1
) -> Tensor:
    """Memberships [R, K, N] of points [N, D]: the R tightest of R · `tries` clusterings."""
    centres = _seed_centres(points, k, starts * tries, random)
    for _ in range(_ROUNDS):
        nearest = _distances(centres, points).min(1)
        members = one_hot(nearest.indices, k)
        centres = class_means(members, points)
    return members[nearest.values.sum(-1).argsort(stable=True)[:starts]]
