"""How well each cluster survives resampling of the genes."""

import numpy as np
import torch

from gp_cluster.clustering import Clustering
from gp_cluster.inputs import Data, as_expression
from gp_cluster.kernels import Numbers
from gp_cluster.stages import improve, sample_of, start_independent, start_shared
from latentfit.errors import InputError, check_limit
from latentfit.interruption import interruption
from latentfit.progress import bar
from latentfit.settings import Settings

MAX_RESAMPLES = 1000
_RESTARTS = 3


@torch.no_grad()
def cluster_stability(
    clustering: Clustering,
    data: Data,
    times: Numbers | None = None,
    *,
    resamples: int = 20,
    seed: int = 0,
    progress: bool = True,
) -> np.ndarray:
    """For each cluster, its Jaccard index with the best match in a refit, averaged; [K].

    Each refit starts afresh on genes drawn with replacement, and then assigns the original ones.
    """
    check_limit("resamples", resamples, MAX_RESAMPLES)
    genes, reasons = clustering.transformed(as_expression(data, times))
    usable, k = np.flatnonzero(reasons == ""), clustering.k
    if resamples < 1 or len(usable) < k:
        raise InputError("stability needs a resample, and as many genes as clusters")
    genes = clustering.for_mixture(genes.take(usable))
    labels = clustering.mixture.memberships(genes).argmax(1).numpy(force=True)
    start = start_shared if clustering.model == "shared" else start_independent
    settings, random = Settings(seed=seed, progress=False), np.random.default_rng(seed)
    scores: list[np.ndarray] = []
    with interruption:
        for _ in bar(range(resamples), "stability", unit="refit", show=progress):
            drawn = genes.take(random.integers(len(genes), size=len(genes)))
            sample = sample_of(drawn, random, k)
            refit = start(sample, k, _RESTARTS, settings, random)
            improve(refit, sample, settings, 20)
            if interruption.pending and scores:
                break
            again = refit.memberships(genes).argmax(1).numpy(force=True)
            both = np.bincount(labels * k + again, minlength=k * k).reshape(k, k)
            either = both.sum(1, keepdims=True) + both.sum(0) - both
            scores.append((both / np.maximum(either, 1)).max(1))
    return np.mean(scores, axis=0)
