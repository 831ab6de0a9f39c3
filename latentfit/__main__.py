"""The process behind `latentfit` and `python -m latentfit`."""

import atexit
import gc


def run() -> None:
    # Searching PyTorch's objects for cycles, on import and again on exit, is a quarter of the
    # time of a short command.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    from latentfit.main import main

    main()


if __name__ == "__main__":
    run()
