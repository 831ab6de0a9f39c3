"""How often the default HMM fit finds the best known optimum, and how fast, beside hmmlearn."""

import logging
import statistics
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import harness
import hmm_simulated
import numpy as np
import torch

import torch_hmm as th

# File, column, emissions, states, and the best known negative log-likelihood.
REAL = [
    ("earthquakes.csv", "count", "poisson", 2, 341.8787),
    ("earthquakes.csv", "count", "poisson", 3, 328.5275),
    ("earthquakes.csv", "count", "poisson", 4, 326.2850),
    ("geyser.csv", "waiting", "gaussian", 2, 1092.3995),
    ("geyser.csv", "waiting", "gaussian", 3, 1050.3263),
    ("speed.csv", "rt", "gaussian", 2, 88.7306),
    ("lambda_phage.fa", (), "categorical", 2, 66678.0713),
]
PEERS = {"poisson": "PoissonHMM", "gaussian": "GaussianHMM", "categorical": "CategoricalHMM"}
WITHIN = 0.1


def once(function: Callable[[], Any]) -> harness.Timing:
    """The processor time of one call."""
    began = time.process_time()
    result = function()
    return harness.Timing(time.process_time() - began, result)


def our_fits(seeds: int, x: np.ndarray, states: int, **options: Any) -> tuple[list[float], float]:
    """Each seed's log-likelihood, or -inf for a collapsed model, and the median time."""
    th.fit(x, states, max_iter=2, **options)
    runs = [
        once(partial(th.fit, x, states, seed=s, progress=False, **options)) for s in range(seeds)
    ]
    scores = [-np.inf if any(m.degenerate()) else m.report.log_likelihood for _, m in runs]
    return scores, statistics.median(run.seconds for run in runs)


def hmmlearn_fits(
    x: np.ndarray, states: int, emissions: str, lengths: Any = None, **shape: Any
) -> tuple[list[float], float] | None:
    """Ten log-likelihoods and their total time, in the faster mode and at its own tolerance."""
    if emissions not in PEERS or not harness.installed("hmmlearn"):
        return None
    from hmmlearn import hmm
    from threadpoolctl import threadpool_limits

    form = {"covariance_type": shape["covariance"]} if shape else {}
    family = partial(getattr(hmm, PEERS[emissions]), states, implementation="scaling", **form)
    x = x if emissions == "gaussian" else x.astype(int)
    fits = (family(n_iter=10_000, random_state=seed).fit(x, lengths) for seed in range(10))
    with threadpool_limits(1):
        seconds, peers = once(lambda: list(fits))
    scores = [peer.score(x, lengths) for peer in peers]
    np.testing.assert_allclose(as_ours(peers[0]).log_prob(x, lengths).sum().item(), scores[0])
    return scores, seconds


def as_ours(peer: Any) -> th.HMM:
    if hasattr(peer, "means_"):
        emissions = th.Gaussian(peer.means_, covariances=peer.covars_)
    elif hasattr(peer, "lambdas_"):
        emissions = th.Poisson(peer.lambdas_)
    else:
        emissions = th.Categorical(peer.emissionprob_)
    return th.HMM(peer.startprob_, peer.transmat_, emissions)


def row(name: str, best: float, ours: Any, theirs: Any) -> list[Any]:
    def cells(scores: list[float], seconds: float) -> list[Any]:
        found = sum(score > best - WITHIN for score in scores)
        return [f"{found} of {len(scores)}", f"{max(best - min(scores), 0):.1f}", 1000 * seconds]

    return [
        name,
        *cells(*ours),
        *([*cells(*theirs), theirs[1] / ours[1]] if theirs else [None] * 4),
    ]


def real_rows(seeds: int) -> Iterator[list[Any]]:
    for name, column, emissions, states, best in REAL:
        x = th.read_sequences(harness.data_folder() / "hmm" / name, column, emissions).values
        x = np.unique(x, return_inverse=True)[1] if emissions == "categorical" else x
        ours = our_fits(seeds, x, states, emissions=emissions)
        yield row(f"{name}, {states} states", -best, ours, hmmlearn_fits(x, states, emissions))


def simulated_rows(seeds: int, data_seed: int) -> Iterator[list[Any]]:
    """The best known is the best of all fits here: also from the truth, and from 100 starts."""
    for name, truth, x, lengths, options in hmm_simulated.cases(data_seed):
        ours = our_fits(seeds, x, truth.n_states, lengths=lengths, **options)
        theirs = hmmlearn_fits(x, truth.n_states, lengths=lengths, **options)
        many, _ = our_fits(1, x, truth.n_states, lengths=lengths, restarts=100, **options)
        from_truth = truth.fit(x, lengths, max_iter=500, progress=False).report.log_likelihood
        yield row(name, max(*ours[0], *many, from_truth), ours, theirs)


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("--only", choices=["real", "simulated"])
    parser.add_argument("--data-seed", type=int, default=100, help="draws the simulated data")
    args = parser.parse_args()
    warnings.filterwarnings("ignore", ".*read as one sequence")
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    torch.set_num_threads(1)
    header = ["data", "best found", "worst miss", "ms", "hmmlearn: best found", "worst miss"]
    header += ["ten fits, ms", "ratio"]
    if args.only != "simulated":
        harness.print_table("Real data", header, real_rows(3 if args.quick else 50))
    if args.only != "real" and not args.quick:
        harness.print_table("Simulated data", header, simulated_rows(5, args.data_seed))


if __name__ == "__main__":
    main()
