"""The HMM's public methods beside hmmlearn and dynamax; memory on a long sequence; first calls."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from harness import arguments, installed, measure, print_table, run_process
from hmm_peers import Tasks, dynamax_tasks, hmmlearn_tasks, ungroup
from hmm_workloads import MAIN, OTHERS, Workload

# How many products of [N, K] by [K, K] each task contains.
PRODUCTS = {"likelihood": 1, "posteriors": 2, "Viterbi": 1, "EM step": 3, "gradient": 3}
# Over a million steps, dynamax drifts by this much in float32.
TOLERANCES = {"float64": 1e-5, "float32": 3e-2}
BUDGET = 0.25


def our_tasks(workload: Workload, dtype: str) -> Tasks:
    model, learner, x = workload.model(dtype), workload.model(dtype), workload.data_as(dtype)
    lengths = workload.lengths if workload.sequences > 1 else None

    def gradient() -> torch.Tensor:
        model.zero_grad()
        model.log_prob(x, lengths).sum().backward()
        return model.chain.raw_transitions.logits.grad

    return {
        "likelihood": torch.no_grad()(lambda: model.log_prob(x, lengths)),
        "posteriors": lambda: model.posteriors(x, lengths),
        "Viterbi": lambda: model.viterbi(x, lengths)[0],
        "EM step": lambda: learner.fit(x, lengths, max_iter=1, progress=False),
        "gradient": gradient,
    }


@torch.no_grad()
def summarise(workload: Workload, task: str, result: Any) -> np.ndarray:
    """What two right results share. Best paths may differ by ties, but their scores may not."""
    result = np.asarray(result.transitions if isinstance(result, torch.nn.Module) else result)
    if task == "Viterbi":
        model = workload.model("float64")
        return model.log_prob(workload.data, workload.lengths, labels=result).sum().numpy()
    return result.sum(dtype=np.float64) if task == "likelihood" else result


def time_task(workload: Workload, task: str, function: Callable[[], Any], compiles: bool) -> Any:
    """The milliseconds that a task takes, and its first result."""
    began = time.perf_counter()
    result = function()
    seconds = time.perf_counter() - began
    summary = summarise(
        workload, task, ungroup(workload, result) if isinstance(result, list) else result
    )
    if compiles or seconds < BUDGET:
        seconds = measure(function, budget=BUDGET, warm=False).seconds
    return 1000 * seconds, summary


def time_product(workload: Workload, dtype: str) -> float:
    """The milliseconds that [N, K] times [K, K] takes, in the faster of PyTorch and NumPy."""
    left = np.ones((len(workload.data), workload.states), dtype)
    right, out = np.ones((workload.states,) * 2, dtype), np.empty_like(left)
    tensors = [torch.from_numpy(array) for array in (left, right, out)]
    products = (lambda: torch.mm(*tensors[:2], out=tensors[2]), lambda: np.matmul(left, right, out))
    return 1000 * min(measure(product, budget=0.03).seconds for product in products)


def compare(workload: Workload, dtypes: list[str], tasks: list[str]) -> Iterator[list[Any]]:
    """A row for each task. A peer whose result differs from ours is timed, and marked."""
    hmmlearn = hmmlearn_tasks(workload) if installed("hmmlearn") else {}
    by_hmmlearn = {t: time_task(workload, t, hmmlearn[t], False) for t in tasks if t in hmmlearn}
    for dtype in dtypes:
        ours = our_tasks(workload, dtype)
        dynamax = dynamax_tasks(workload, dtype) if installed("dynamax") else {}
        product = time_product(workload, dtype)
        for task in tasks:
            our_time, answer = time_task(workload, task, ours[task], True)
            by_dynamax = time_task(workload, task, dynamax[task], True) if dynamax else None
            peers = {"hmmlearn": by_hmmlearn.get(task), "dynamax": by_dynamax}
            limit = TOLERANCES[dtype] * np.abs(answer).max()
            wrong = [n for n, p in peers.items() if p and not np.abs(p[1] - answer).max() <= limit]
            times = [peer and peer[0] for peer in peers.values()]
            ratio = min(filter(None, times)) / our_time if any(times) else None
            products = PRODUCTS[task] * product
            yield [
                workload,
                dtype,
                task,
                our_time,
                *times,
                ratio,
                products,
                ", ".join(wrong) or None,
            ]


def report(title: str, workloads: list[Workload], dtypes: list[str], tasks: list[str]) -> None:
    rows: list[list[Any]] = []

    def measured() -> Iterator[list[Any]]:
        for workload in workloads:
            for row in compare(workload, dtypes, tasks):
                rows.append(row)
                yield row

    header = ["shape", "dtype", "task", "ours", "hmmlearn", "dynamax", "best peer ÷ ours"]
    print_table(f"{title} (ms)", [*header, "bare products", "differs from ours"], measured())
    for dtype in dtypes:
        chosen = [row for row in rows if row[1] == dtype]
        over_best = [row[6] for row in chosen if row[6]]
        over_hmmlearn = [row[4] / row[3] for row in chosen if row[4]]
        for peer, ratios in (("the best peer", over_best), ("hmmlearn", over_hmmlearn)):
            if ratios:
                print(f"\nGeometric mean over {peer} in {dtype}: {geometric_mean(ratios):.1f}×.")


LONG_FIT = """
import resource, sys, time, numpy as np, torch_hmm
steps, random = int(sys.argv[1]), np.random.default_rng(0)
if sys.argv[2] == "Gaussian":
    x = random.normal(size=steps)
    emissions = torch_hmm.Gaussian(np.linspace(-2, 2, 16), np.ones(16))
else:
    x = random.integers(20, size=steps)
    emissions = torch_hmm.Categorical(random.dirichlet([1] * 20, 16))
model = torch_hmm.HMM(np.ones(16) / 16, random.dirichlet([1] * 16, 16), emissions)
model.fit(x[:100_000], max_iter=1, progress=False)
before, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.perf_counter()
model.fit(x, max_iter=1, progress=False)
added = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
print(time.perf_counter() - began, added / 1024)
"""

FIRST_FIT = """
import time, torch, numpy as np
from torch_hmm import HMM, Poisson
began, counts = time.perf_counter(), np.random.default_rng(0).poisson([3] * 50 + [9] * 50)
HMM([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], Poisson([2, 10])).fit(counts, progress=False)
print(time.perf_counter() - began)
"""


def report_memory(steps: int) -> None:
    def measured(kind: str) -> list[Any]:
        process = run_process(sys.executable, "-c", LONG_FIT, steps, kind)
        return [kind, *map(float, process.out.split()), process.peak_megabytes]

    header = ["emissions", "seconds", "added to the peak (MB)", "whole process (MB)"]
    rows = map(measured, ["Gaussian", "categorical"])
    print_table(f"An EM step on {steps:,} steps with 16 states", header, rows)


def report_first_call(cold: bool) -> None:
    def measured(label: str, *settings: str) -> list[Any]:
        process = run_process("env", *settings, sys.executable, "-c", FIRST_FIT)
        return [label, float(process.out), process.seconds]

    with TemporaryDirectory() as empty:
        rows = [measured("compiled now", f"NUMBA_CACHE_DIR={empty}")] if cold else []
    run_process(sys.executable, "-c", FIRST_FIT)
    rows.append(measured("cached"))
    print_table("The first small fit (s)", ["kernels", "after the import", "whole process"], rows)


def main() -> None:
    parts = ["main", "others", "memory", "first-call"]
    parser = arguments(__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--dtypes", nargs="+", choices=TOLERANCES, default=list(TOLERANCES))
    options = parser.parse_args()
    os.environ.setdefault("JAX_PLATFORMS", "cpu")
    if options.quick:
        report("Main shapes", MAIN[:1], options.dtypes[:1], list(PRODUCTS)[:4])
    elif "main" in options.parts:
        report("Main shapes", MAIN, options.dtypes, list(PRODUCTS)[:4])
    if "others" in options.parts and not options.quick:
        report("Other shapes", OTHERS, options.dtypes[:1], list(PRODUCTS))
    if "memory" in options.parts and not options.quick:
        report_memory(10_000_000)
    if "first-call" in options.parts:
        report_first_call(cold=not options.quick)


if __name__ == "__main__":
    main()
