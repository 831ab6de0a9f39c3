"""Running pieces of work side by side, on as many threads as PyTorch uses."""

import ctypes
import multiprocessing
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

Piece = TypeVar("Piece")
Result = TypeVar("Result")

_TASK = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_IMPORTED_BY = os.getpid()


def thread_count() -> int:
    """How many threads kernels may use: as many as PyTorch does."""
    import torch

    return torch.get_num_threads()


def run_threads(function: Callable[[Piece], Result], pieces: Sequence[Piece]) -> list[Result]:
    """`function` of each piece, in order. No piece may wait for another."""
    count = min(len(pieces), thread_count()) if len(pieces) > 1 else 1
    if count == 1:
        return [function(piece) for piece in pieces]
    results: list[Any] = [None] * len(pieces)
    failures: list[BaseException] = []
    waiting = iter(range(len(pieces)))

    def work(_: object = None) -> None:
        try:
            for number in waiting:
                if not failures:
                    results[number] = function(pieces[number])
        except BaseException as failure:
            failures.append(failure)

    if (parallel := _openmp()) and not _in_child_process():
        parallel(_TASK(work), None, count, 0)
    else:
        with ThreadPoolExecutor(count - 1) as pool:
            for _ in range(count - 1):
                pool.submit(work)
            work()
    if failures:
        raise failures[0]
    return results


@cache
def _openmp() -> Any:
    """What runs a task on each of PyTorch's own threads, where its build has OpenMP.

    After every tensor operation they spin for some milliseconds, and halve the speed of any
    other thread that is given their core.
    """
    import torch

    return getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)


def _in_child_process() -> bool:
    """No thread survives a fork, and OpenMP would wait for the lost ones for ever."""
    return os.getpid() != _IMPORTED_BY or multiprocessing.parent_process() is not None
