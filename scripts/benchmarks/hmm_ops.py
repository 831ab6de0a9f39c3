"""Every HMM op on the CPU: the kernels on all threads and on one, and the tensor ops."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from harness import arguments, measure, print_table

from torch_hmm import ops

SHAPES = [(1, 1_000, 4), (1, 500_000, 4), (1_000, 200, 16)]


def with_gradient(op: Callable[..., Any]) -> Callable[..., Any]:
    def run(start: torch.Tensor, transitions: torch.Tensor, *rest: Any, **options: Any) -> Any:
        transitions = transitions.detach().requires_grad_()
        total = op(start, transitions, *rest, **options)[0].square().sum()
        return torch.autograd.grad(total, transitions)

    return run


OPS: dict[str, Callable[..., Any]] = {
    "log_likelihood": ops.log_likelihood,
    "posteriors": ops.posteriors,
    "posteriors, with a gradient": with_gradient(ops.posteriors),
    "expected_counts": ops.expected_counts,
    "viterbi": ops.viterbi,
    "forward": ops.forward,
    "log_beta": ops.log_beta,
    "n_best, 3": partial(ops.n_best, n=3),
    "sample_paths, 3": partial(ops.sample_paths, n=3),
}


def milliseconds(op: Callable[[], Any], threads: int) -> float:
    usual = torch.get_num_threads()
    torch.set_num_threads(threads)
    seconds = measure(op, budget=0.1, warm=False).seconds
    torch.set_num_threads(usual)
    return 1000 * seconds


def rows(sequences: int, steps: int, states: int) -> Iterator[list[object]]:
    torch.manual_seed(0)
    shapes = [(states,), (states, states), (sequences * steps, states)]
    scores = [torch.randn(shape, dtype=torch.float64).log_softmax(-1) for shape in shapes]
    problem, threads = (*scores, torch.arange(sequences + 1) * steps), torch.get_num_threads()
    for name, op in OPS.items():
        op(*problem)
        yield [
            f"{sequences:,} × {steps:,}, {states} states",
            name,
            milliseconds(partial(op, *problem), threads),
            milliseconds(partial(op, *problem), 1),
            milliseconds(partial(op, *problem, backend="torch"), threads),
        ]


def main() -> None:
    shapes = SHAPES[:1] if arguments(__doc__).parse_args().quick else SHAPES
    header = ["shape", "op", "Numba", "Numba, one thread", "tensor ops"]
    print_table("Every op, in float64 (ms)", header, (r for s in shapes for r in rows(*s)))


if __name__ == "__main__":
    main()
