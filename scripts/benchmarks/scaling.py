"""What an EM iteration sends between ranks, and how much of it more ranks can share out."""

import json
import os
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from unittest.mock import patch

import harness
import numpy as np
import torch
from align_corpora import real_corpus

import gp_cluster
import latentfit
import torch_hmm
import translation
from latentfit.solvers import EM


def fits(scale, scratch):
    """Each workload's name, and a function whose last iterations are the ones measured."""
    random = np.random.default_rng(0)
    x = random.normal(size=(10_000 // scale, 200, 8))
    emissions = torch_hmm.Gaussian(random.normal(size=(16, 8)), variances=1)
    hmm = torch_hmm.HMM(np.full(16, 1 / 16), np.full((16, 16), 1 / 16), emissions)
    yield f"HMM, {len(x):,} × 200 steps, 16 states", lambda: hmm.fit(x, max_iter=4, tol=0)

    corpus = real_corpus(harness.data_folder(), "Europarl", scratch, None if scale == 1 else 3000)
    bitext = translation.read_bitext(corpus.path)
    for model in ("ibm2", "hmm"):
        yield f"aligner {model}, {len(bitext):,} pairs", lambda m=model: translation.fit(bitext, m)

    table = gp_cluster.simulate(100_000 // scale, 10, np.arange(24.0), missing=0.1).table
    yield (
        f"clusters, {len(table.values):,} genes × 24 times, k = 10",
        lambda: gp_cluster.fit(table, k=10, restarts=1),
    )


def observe(fit):
    """The bytes, E-step seconds and M-step seconds of the fit's iterations over the most data."""
    iterations, measure, step = [], EM.measure, EM.step

    def timed_measure(solver):
        began = perf_counter()
        found = measure(solver)
        solver.seconds = perf_counter() - began
        return found

    def timed_step(solver, iteration):
        sent, began = sum(total.nbytes for total in solver._totals.values()), perf_counter()
        step(solver, iteration)
        iterations.append((solver, sent, solver.seconds, perf_counter() - began))

    with patch.object(EM, "measure", timed_measure), patch.object(EM, "step", timed_step):
        fit()
    largest = max((row[0] for row in reversed(iterations)), key=lambda s: len(s.batches.dataset))
    return np.min([row[1:] for row in iterations if row[0] is largest], axis=0).tolist()


def work(quick):
    torch.set_num_threads(1)
    with latentfit.launch("cpu"), TemporaryDirectory() as scratch:
        found = {name: observe(fit) for name, fit in fits(10 if quick else 1, Path(scratch))}
        if latentfit.leads():
            print(json.dumps(found))


def on_ranks(count):
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={count}"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    return json.loads(harness.run_process(*launcher, *sys.argv).out)


def report():
    alone, together = on_ranks(1), on_ranks(2)
    harness.print_table(
        "One EM iteration, on ranks of one CPU thread each",
        ["fit", "kB sent", "E-step, ms", "M-step, ms", "E ÷ M", "speed on two ranks"],
        (
            [name, sent / 1e3, e * 1e3, m * 1e3, e / m, f"{(e + m) / sum(together[name][1:]):.2f}×"]
            for name, (sent, e, m) in alone.items()
        ),
    )


if __name__ == "__main__":
    quick = harness.arguments(__doc__).parse_args().quick
    if "RANK" in os.environ:
        work(quick)
    else:
        report()
