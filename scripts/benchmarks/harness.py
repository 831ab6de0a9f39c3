"""Timing and reporting for the benchmarks.

Each benchmark is a script in this folder that prints Markdown tables. It imports this module as
`harness`, takes `--quick` for small sizes alone, and checks each peer's result against ours.
"""

import argparse
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, NamedTuple


def arguments(description: str | None) -> argparse.ArgumentParser:
    """A parser with the options that every benchmark takes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--quick", action="store_true", help="small sizes only")
    return parser


def data_folder() -> Path:
    if not os.environ.get("LATENTFIT_DATA"):
        sys.exit("set LATENTFIT_DATA to the folder of real data")
    return Path(os.environ["LATENTFIT_DATA"])


def installed(module: str) -> bool:
    """Whether a peer is here. Says so if it is not."""
    if not (found := find_spec(module) is not None):
        print(f"{module} is not installed, and is left out", file=sys.stderr)
    return found


class Timing(NamedTuple):
    seconds: float
    result: Any


def measure(
    function: Callable[[], Any],
    *,
    budget: float = 0.5,
    warm: bool = True,
    wait: Callable[[], Any] = lambda: None,
) -> Timing:
    """The fastest of as many calls as fit in `budget` seconds, after one to warm up.

    `wait` blocks until the device has finished, as `torch.cuda.synchronize` does.
    """
    if warm:
        function()
        wait()
    best, deadline = float("inf"), time.perf_counter() + budget
    while True:
        began = time.perf_counter()
        result = function()
        wait()
        ended = time.perf_counter()
        best = min(best, ended - began)
        if ended > deadline:
            return Timing(best, result)


class Process(NamedTuple):
    seconds: float
    peak_megabytes: float
    out: str


# A child starts with its parent's peak memory on record, so a small process stands between.
_WATCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
code = subprocess.call(sys.argv[2:])
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(time.perf_counter() - began, peak / 1024, file=open(int(sys.argv[1]), "w"), flush=True)
sys.exit(code)
"""


def run_process(*command: object) -> Process:
    """Run a program once, start-up included."""
    with TemporaryFile("w+") as figures:
        watched = [sys.executable, "-c", _WATCHER, str(figures.fileno()), *map(str, command)]
        done = subprocess.run(watched, capture_output=True, text=True, pass_fds=[figures.fileno()])
        if done.returncode:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
        figures.seek(0)
        seconds, peak = map(float, figures.read().split())
    return Process(seconds, peak, done.stdout)


def run_command(*arguments: object) -> Process:
    """Run `latentfit` with these arguments."""
    return run_process(sys.executable, "-m", "latentfit", *arguments)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a Markdown table, each row as it comes, with floats to three figures."""

    def cell(value: object) -> str:
        if isinstance(value, float):
            return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
        return "–" if value is None else str(value)

    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(cell, row))} |", flush=True)
