"""Compiling CPU kernels with Numba, and running them on threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import numba

from latentfit.splitting import split_evenly

__all__ = ["kernel", "run_threads", "split_evenly", "thread_count"]

Piece = TypeVar("Piece")
Result = TypeVar("Result")

# Enough to vectorise sums. The full set would assume away the infinities of log-space.
_FAST_MATH = {"reassoc", "contract", "nsz"}


def kernel(
    function: Callable[..., Any] | None = None, *, fastmath: bool = False, inline: bool = False
) -> Any:
    """Compile a function on first use, to run without the GIL: `@kernel` or `@kernel(...)`.

    The machine code is cached where a folder is writable. Numba renews it when the kernel's
    own file changes, but not when a function that it calls from another file does.
    """
    if function is None:
        return partial(kernel, fastmath=fastmath, inline=inline)
    compiled = numba.njit(
        function,
        nogil=True,
        error_model="numpy",
        fastmath=_FAST_MATH if fastmath else False,
        inline="always" if inline else "never",
    )
    with suppress(RuntimeError):
        compiled.enable_caching()
    return compiled


def thread_count() -> int:
    """How many threads kernels may use: as many as PyTorch does."""
    import torch

    return torch.get_num_threads()


def run_threads(function: Callable[[Piece], Result], pieces: Sequence[Piece]) -> list[Result]:
    """`function` of each piece, all at once, the first on the calling thread.

    The pool lives for one call, because a lasting one hangs in forked DataLoader workers.
    """
    if len(pieces) <= 1:
        return [function(piece) for piece in pieces]
    with ThreadPoolExecutor(len(pieces) - 1) as pool:
        others = [pool.submit(function, piece) for piece in pieces[1:]]
        return [function(pieces[0]), *(other.result() for other in others)]
