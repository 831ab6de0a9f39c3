"""Compiling CPU kernels with Numba, and running them on threads."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numba

from latentfit.splitting import split_evenly
from latentfit.threads import run_threads, thread_count

__all__ = ["kernel", "run_threads", "split_evenly", "thread_count"]

# Enough to vectorise sums. The full set would assume away the infinities of log-space.
_FAST_MATH = {"reassoc", "contract", "nsz"}


def kernel(
    function: Callable[..., Any] | None = None,
    *,
    fastmath: bool = False,
    inline: bool = False,
    allocates: bool = True,
) -> Any:
    """Compile a function on first use, to run without the GIL: `@kernel` or `@kernel(...)`.

    A kernel that makes no arrays can say `allocates=False`. It then keeps no reference counts,
    for which the threads would contend, and compiles sooner.

    The machine code is cached where a folder is writable. Numba renews it when the kernel's
    own file changes, but not when a function that it calls from another file does.
    """
    if function is None:
        return partial(kernel, fastmath=fastmath, inline=inline, allocates=allocates)
    compiled = numba.njit(
        function,
        nogil=True,
        error_model="numpy",
        fastmath=_FAST_MATH if fastmath else False,
        inline="always" if inline else "never",
        no_cfunc_wrapper=True,
        _nrt=allocates,
    )
    with suppress(RuntimeError):
        compiled.enable_caching()
    return compiled
