"""Units of time, and their usual spellings."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

_SPELLINGS = {
    "s": "s sec secs second seconds",
    "min": "m min mins minute minutes ' ′",
    "h": "h hr hrs hour hours hpi hpf hpt zt ct",
    "d": "d day days dpi dpf dpa",
    "weeks": "w wk wks week weeks wpi",
    "months": "mo month months",
}
_SECONDS = {"s": 1, "min": 60, "h": 3600, "d": 86_400, "weeks": 604_800, "months": 2_629_800}

UNITS = {word: unit for unit, words in _SPELLINGS.items() for word in words.split()}


def convert(time: float, unit: str, to: str) -> float:
    """A time without a unit is left as it is."""
    return time * _SECONDS[unit] / _SECONDS[to] if unit and to and unit != to else time


def in_one_unit(times: Sequence[float], units: Sequence[str]) -> tuple[np.ndarray, str]:
    """The times in the commonest of their units."""
    unit = next(iter(Counter(filter(None, units)).most_common(1)), ("",))[0]
    return np.array([convert(t, u, unit) for t, u in zip(times, units, strict=True)]), unit
