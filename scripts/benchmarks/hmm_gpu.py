"""The HMM ops on a GPU: Triton beside our tensor ops, a JAX peer and the hardware's floor.

It needs no data. `--device cpu --quick` checks the script where there is no GPU.
"""

import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from harness import arguments, installed, measure, print_table
from hmm_workloads import MAIN, Workload
from torch import Tensor

from latentfit.devices import resolve_device
from torch_hmm import ops

# Each op, its products of [N, K] by [K, K], and what it is checked by.
OPS: dict[str, tuple[Callable[..., Any], int, Callable[[Any], Tensor]]] = {
    "likelihood": (ops.log_likelihood, 1, lambda totals: totals),
    "posteriors": (ops.posteriors, 2, lambda found: found.probs.sum(0)),
    "Viterbi": (ops.viterbi, 1, lambda found: found.states),
    "counts": (ops.expected_counts, 3, lambda found: found.transitions),
}
MOST_VALUES = 2**30  # Of one padded [B, T, K]; the peer holds about eight.
MOST_PEER_STEPS = 10_000  # The peer's loop is timed on this many steps, and scaled up.
BUDGET = 0.1


class Inputs:
    """Random scores of a workload's shape: `padded` [B, T] or [B, T, K], and packed for the ops."""

    def __init__(self, workload: Workload, dtype: torch.dtype, device: torch.device) -> None:
        given = {n: torch.from_numpy(v).to(device, dtype) for n, v in workload.parameters.items()}
        self.start, self.transitions = given["start"], given["transitions"]
        lengths, shape = torch.from_numpy(workload.lengths), (workload.sequences, workload.steps)
        self.real = torch.arange(workload.steps, device=device) < lengths.to(device)[:, None]
        self.problem: dict[str, Any] = {
            "start": self.start.log(),
            "transitions": self.transitions.log(),
            "offsets": torch.cat([lengths.new_zeros(1), lengths.cumsum(0)]),
        }
        torch.manual_seed(0)
        if workload.symbols:
            self.table = given["probs"].T.log().contiguous()
            self.padded = torch.randint(workload.symbols, shape, device=device)
            self.problem |= {"emissions": self.table, "emission_index": self.padded[self.real]}
        else:
            self.table = None
            self.padded = torch.randn(*shape, workload.states, dtype=dtype, device=device) - 2
            self.problem["emissions"] = self.padded[self.real]

    def differ(self, name: str, first: Tensor, second: Tensor, tolerance: float) -> bool:
        """Best paths may differ by ties, but their scores may not."""
        if name == "Viterbi":
            first, second = (
                ops.path_score(**self.problem, states=s).sum() for s in (first, second)
            )
        return not (first - second).abs().max() <= tolerance * first.abs().max()


def floor_seconds(inputs: Inputs, name: str, bandwidth: float, flops: float) -> float:
    """The time to read the scores and write the result once, or to do the products, if longer."""
    emissions, index = inputs.problem["emissions"], inputs.problem.get("emission_index")
    steps, states = int(inputs.problem["offsets"][-1]), emissions.shape[1]
    per_step = steps * states * emissions.itemsize
    written = {"posteriors": per_step, "Viterbi": 8 * steps, "counts": emissions.nbytes}
    moved = emissions.nbytes + (0 if index is None else index.nbytes) + written.get(name, 0)
    return max(moved / bandwidth, 2 * OPS[name][1] * steps * states**2 / flops)


def time_peer(inputs: Inputs, name: str) -> tuple[float, bool]:
    """The peer's seconds, and whether its result differs from ours."""
    from hmm_jax import padded_task

    given = (inputs.start, inputs.transitions, inputs.table, inputs.padded, inputs.real)
    seconds, results = measure(padded_task(name, *given), budget=BUDGET)
    theirs = torch.from_numpy(np.array(results[0])).to(inputs.start.device)
    op, _, checked = OPS[name]
    if name == "Viterbi":
        theirs = theirs[inputs.real].long()
    return seconds, inputs.differ(name, checked(op(**inputs.problem)), theirs, 1e-2)


def compare(
    workloads: list[Workload], dtype: torch.dtype, device: torch.device, with_peer: bool
) -> Iterator[list[object]]:
    wait = partial(torch.cuda.synchronize, device) if device.type == "cuda" else lambda: None
    timed = partial(measure, budget=BUDGET, wait=wait)
    square = torch.ones((8192 if device.type == "cuda" else 512,) * 2, dtype=dtype, device=device)
    bandwidth = 2 * square.nbytes / timed(square.clone).seconds
    flops = 2 * len(square) ** 3 / timed(lambda: square @ square).seconds
    for workload in workloads:
        inputs = Inputs(workload, dtype, device)
        short = replace(workload, steps=min(workload.steps, MOST_PEER_STEPS))
        peer_inputs = inputs if short == workload else Inputs(short, dtype, device)
        for name, (op, _, checked) in OPS.items():
            ours, found = timed(partial(op, **inputs.problem))
            found = checked(found)
            plain, expected = timed(partial(op, **inputs.problem, backend="torch"), warm=False)
            expected = checked(expected)
            if inputs.differ(name, expected, found, 1e-3):
                sys.exit(f"{workload}, {name}: the back ends disagree")
            peer, ratio = None, None
            if with_peer:
                torch.cuda.empty_cache()
                seconds, differs = time_peer(peer_inputs, name)
                peer = 1000 * seconds * workload.steps / short.steps
                ratio = f"{peer / 1000 / ours:.1f}×" + " (its result differs)" * differs
            floor = floor_seconds(inputs, name, bandwidth, flops)
            yield [workload, name, 1000 * ours, 1000 * plain, peer, ratio, 1000 * floor]


def enlarged(workload: Workload) -> Workload:
    """A batch 100 times as large, or the largest that fits."""
    factor = min(100, MOST_VALUES // (workload.sequences * workload.steps * workload.states))
    return replace(workload, sequences=factor * workload.sequences)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--dtype", choices=["float32", "float64"], default="float32")
    options = parser.parse_args()
    device = resolve_device(options.device)
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    peer = None
    if installed("jax"):
        from hmm_jax import peer_on, use_dtype

        use_dtype(options.dtype)
        peer = peer_on(device)
    workloads = [w.tiny() for w in MAIN[2:4]] if options.quick else [*MAIN, *map(enlarged, MAIN)]
    header = ["shape", "op", "kernels", "tensor ops", peer or "JAX", "peer ÷ kernels", "floor"]
    rows = compare(workloads, getattr(torch, options.dtype), device, peer is not None)
    print_table(f"The HMM ops on {device}, in {options.dtype} (ms)", header, rows)


if __name__ == "__main__":
    main()
