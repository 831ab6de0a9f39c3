"""The process behind `latentfit` and `python -m latentfit`."""

import atexit
import gc
import os


def run() -> None:
    # Searching PyTorch's objects for cycles, on import and again on exit, is a quarter of the
    # time of a short command.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    # On a busy machine, OpenMP's long spin keeps the awaited thread from its core.
    os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    from latentfit.main import main

    main()


if __name__ == "__main__":
    run()
