"""The smallest model that exercises the fit loop: a mixture of unit-variance Gaussians."""

import math

import numpy as np
import torch
from torch import nn

from latentfit.batches import Batches
from latentfit.model import LatentModel


class Points:
    def __init__(self, values, sizes=None):
        self.values = values
        self._sizes = np.full(len(values), 8) if sizes is None else np.array(sizes)

    def __len__(self):
        return len(self.values)

    def sizes(self):
        return self._sizes

    def select(self, items, device):
        return self.values[items].to(device)


class Mixture(LatentModel):
    """Means are [K], or [R, K] for R starts. They have a Gaussian prior of this precision."""

    def __init__(self, means, precision=0.0):
        super().__init__()
        self.means = nn.Parameter(torch.tensor(means, dtype=torch.float64))
        self.logits = nn.Parameter(torch.zeros_like(self.means))
        self.precision = precision

    def joint(self, x):
        density = -0.5 * (x[:, None] - self.means[..., None, :]) ** 2 - 0.5 * math.log(2 * math.pi)
        return density + self.logits.log_softmax(-1)[..., None, :]

    def log_likelihood(self, x):
        return self.joint(x).logsumexp(-1).sum(-1)

    def log_prior(self):
        return -0.5 * self.precision * self.means.square().sum(-1)

    def e_step(self, x, totals):
        weights = self.joint(x).softmax(-1)
        totals.add("count", weights.sum(-2))
        totals.accumulator("sum", self.means).add_(x @ weights)
        return self.log_likelihood(x)

    def m_step(self, totals):
        self.logits.copy_(totals["count"].log())
        self.means.copy_(totals["sum"] / (totals["count"] + self.precision + 1e-300))

    def keep(self, starts):
        self.means = nn.Parameter(self.means[list(starts)])
        self.logits = nn.Parameter(self.logits[list(starts)])


def points(centres=(-1.0, 2.0), count=400, seed=0):
    rng = np.random.default_rng(seed)
    return torch.from_numpy(rng.choice(centres, count) + rng.normal(size=count))


def batches(values=None, device="cpu", sizes=None, **keywords):
    values = points() if values is None else values
    return Batches(Points(values, sizes), torch.device(device), **keywords)
