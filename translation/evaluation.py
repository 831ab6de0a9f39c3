"""Scoring links against a gold standard."""

from typing import NamedTuple

import numpy as np

from latentfit.errors import InputError
from translation.links import Links


class Accuracy(NamedTuple):
    """Fractions from 0 to 1, as defined by Och and Ney (2003)."""

    aer: float
    precision: float
    recall: float


def evaluate(links: Links, sure: Links, possible: Links | None = None) -> Accuracy:
    """Score the first `len(sure)` pairs of `links`. Every sure link is also a possible one."""
    if len(links) < len(sure):
        raise InputError(f"there are links for {len(links):,} pairs, and gold for {len(sure):,}")
    if not len(sure.source):
        raise InputError("the gold standard has no sure links")
    found = links.between(0, len(sure)).keys()
    is_sure = np.isin(found, sure.keys())
    is_possible = is_sure if possible is None else is_sure | np.isin(found, possible.keys())
    hits, near_hits = int(is_sure.sum()), int(is_possible.sum())
    return Accuracy(
        aer=1 - (hits + near_hits) / (len(found) + len(sure.source)),
        precision=near_hits / max(len(found), 1),
        recall=hits / len(sure.source),
    )
