"""One EM iteration of each aligner on a GPU: fused, in tensor ops, and its bandwidth floor.

It needs no data. `--device cpu --quick` checks the script where there is no GPU.
"""

import sys
from collections.abc import Callable
from functools import cache, partial

import torch
from align_corpora import generated
from harness import arguments, measure, print_table

import translation
from latentfit.devices import resolve_device
from latentfit.settings import Settings
from latentfit.solvers import EM
from translation import Aligner, Bitext


def bytes_per_second(device: torch.device, wait: Callable[[], None]) -> float:
    """The speed of a large copy, counting both its reads and its writes."""
    source = torch.ones(1 << (28 if device.type == "cuda" else 24), device=device)
    copy = partial(torch.empty_like(source).copy_, source)
    return 2 * source.nbytes / measure(copy, wait=wait).seconds


def least_bytes(aligner: Aligner, bitext: Bitext) -> int:
    """What an iteration must move if no cache helps and no cache line is wasted.

    A cell reads its entry and two probabilities, and reads and writes its counts. The M-step
    clears and reads each pair's counts, and writes its two probabilities.
    """
    cells, columns = int(bitext.lengths.prod(axis=0).sum()), aligner.table.columns
    return cells * (12 + 8 * columns) + aligner.table.coverage.pairs.size * (8 + 8 * columns)


@torch.no_grad()
def compare(bitext: Bitext, model: str, device: torch.device) -> list[object]:
    wait = partial(torch.cuda.synchronize, device) if device.type == "cuda" else lambda: None
    start = "uniform" if model == "ibm2" else None  # which spares compiling Model 1
    aligner = translation.fit(
        bitext, model, start=start, device=device, max_iter=1, max_pairs=1 << 30
    )
    solver = EM(aligner, aligner.batches(bitext), Settings())

    def iterate() -> None:
        solver.measure()
        solver.step(0)

    objectives, seconds = [], []
    for aligner.backend in ("auto", "torch"):
        objectives.append(solver.measure().objectives[0])
    if abs(objectives[0] / objectives[1] - 1) > 1e-5:
        sys.exit(f"{model}: the back ends disagree: {objectives}")
    for aligner.backend in ("auto", "torch"):
        seconds.append(measure(iterate, warm=False, wait=wait).seconds)
    floor = least_bytes(aligner, bitext) / bytes_per_second(device, wait)
    times = [1000 * value for value in (*seconds, floor)]
    return [model, f"{len(bitext):,}", *times, f"{seconds[0] / floor:.1f}×"]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args()
    device = resolve_device(options.device)
    sizes = {"ibm2": 1_000_000, "diagonal": 1_000_000, "hmm": 100_000}
    corpus = cache(generated)
    rows = (
        compare(corpus(pairs // 1000 if options.quick else pairs), model, device)
        for model, pairs in sizes.items()
    )
    header = ["model", "pairs", "fused, ms", "tensor ops, ms", "floor, ms", "fused / floor"]
    print_table(f"An EM iteration in both directions, on {device}", header, rows)


if __name__ == "__main__":
    main()
