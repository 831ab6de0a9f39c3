"""Run the CUDA tests and the GPU benchmarks, in under eight minutes and with no network.

It needs the `dev` extra. JAX or dynamax, built for CUDA, add the peer's column.
"""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from time import perf_counter

import torch

ROOT = Path(__file__).resolve().parent.parent
# Each part's arguments to Python, and its share of the eight minutes in seconds. The tests run side
# by side, because compiling kernels takes most of their time.
PARTS = {
    "CUDA tests": (["-m", "pytest", "-q", "-m", "cuda", "-n", "auto", "--maxprocesses=8"], 240),
    "HMM benchmark": (["scripts/benchmarks/hmm_gpu.py"], 160),
    "alignment benchmark": (["scripts/benchmarks/align_gpu.py"], 70),
}


def run(arguments: list[str], limit: int) -> str:
    # JAX would otherwise take most of the GPU's memory from PyTorch.
    environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    try:
        done = subprocess.run(
            [sys.executable, *arguments], cwd=ROOT, env=environment, timeout=limit
        )
    except subprocess.TimeoutExpired:
        return "out of time"
    return "failed" if done.returncode else "passed"


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    if not torch.cuda.is_available():
        sys.exit(f"PyTorch {torch.__version__} sees no CUDA device")
    outcomes = []
    for name, (arguments, limit) in PARTS.items():
        began = perf_counter()
        outcomes.append((name, run(arguments, limit), perf_counter() - began))
    print(f"\n### {torch.cuda.get_device_name()}, torch {torch.__version__}\n")
    print("| part | outcome | seconds |\n|---|---|---|")
    for name, outcome, seconds in outcomes:
        print(f"| {name} | {outcome} | {seconds:.0f} |")
    sys.exit(any(outcome != "passed" for _, outcome, _ in outcomes))


if __name__ == "__main__":
    main()
