"""Progress bars that cost nothing until the work turns out to be long."""

import os
import sys
from collections.abc import Iterator, Sequence
from time import perf_counter
from typing import Any, Self, TypeVar

Item = TypeVar("Item")

# Seconds before a bar appears, and between its redraws.
_ON_TERMINAL = (1.0, 0.1)
_IN_LOG = (20.0, 20.0)


class Progress:
    """A tqdm bar on standard error, drawn by rank 0 only. Use it in a `with` block."""

    def __init__(
        self, description: str, total: int | None, *, unit: str = "it", show: bool = True
    ) -> None:
        self._description, self._total, self._unit, self._show = description, total, unit, show
        self._began = perf_counter()
        self._done = 0
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def advance(self, count: int = 1, **figures: float) -> None:
        """Count work as done, and show `figures` beside the bar."""
        self._done += count
        if self._bar is not None:
            self._bar.set_postfix({k: f"{v:.4f}" for k, v in figures.items()}, refresh=False)
            self._bar.update(count)
        elif self._show and perf_counter() - self._began > _ON_TERMINAL[0]:
            self._open()

    def _open(self) -> None:
        delay, interval = _ON_TERMINAL if sys.stderr.isatty() else _IN_LOG
        if perf_counter() - self._began < delay or os.environ.get("RANK", "0") != "0":
            return
        from tqdm import tqdm

        self._bar = tqdm(
            desc=self._description,
            total=self._total,
            initial=self._done,
            unit=self._unit,
            mininterval=interval,
            maxinterval=_IN_LOG[1],
            leave=False,
        )


def bar(
    items: Sequence[Item], description: str, *, unit: str = "it", show: bool = True
) -> Iterator[Item]:
    """The items, with a bar that follows them."""
    with Progress(description, len(items), unit=unit, show=show) as progress:
        for item in items:
            yield item
            progress.advance()
