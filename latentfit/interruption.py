"""Ctrl-C during a fit: finish the iteration, and keep the model.

`signal` wraps `_signal` in conversions to enums, which would add a tenth to a small EM step.
"""

import _signal as signal  # type: ignore[import-not-found]
import sys
import threading
from typing import Self


class Interruption:
    """Within `with interruption:`, a first Ctrl-C only sets `requested`; a second one raises.

    Blocks nest. A fit of several stages wraps them all in one, so that a single Ctrl-C ends
    every stage that is left. `requested` lasts until the next outermost block begins.
    """

    def __init__(self) -> None:
        self.requested = False
        self._depth = 0
        self._handling = False

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._depth += 1
            if self._depth == 1:
                self.requested = False
                self._handling = signal.getsignal(signal.SIGINT) is signal.default_int_handler
                if self._handling:
                    signal.signal(signal.SIGINT, self._request)
        return self

    def __exit__(self, *exception: object) -> None:
        if threading.current_thread() is threading.main_thread():
            self._depth -= 1
            if self._depth == 0 and self._handling:
                signal.signal(signal.SIGINT, signal.default_int_handler)

    @property
    def pending(self) -> bool:
        """Whether the fit that is running has been asked to stop."""
        return self.requested and self._depth > 0

    def _request(self, *signal_and_frame: object) -> None:
        if self.requested:
            raise KeyboardInterrupt
        self.requested = True
        print("\nStopping with the best model so far. Ctrl-C again discards it.", file=sys.stderr)


interruption = Interruption()
