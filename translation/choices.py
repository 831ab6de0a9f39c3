"""The options of alignment and their defaults, which the command reads without torch."""

from typing import Literal, get_args

from latentfit.errors import InputError, check_choice

Model = Literal["ibm1", "ibm2", "diagonal", "hmm"]
Direction = Literal["forward", "reverse"]
Directions = Literal["forward", "reverse", "both"]
Start = Literal["ibm1", "uniform", "first-word"]
Regularizer = Literal["uniform", "diagonal", "pooled"]
Heuristic = Literal["intersect", "union", "grow-diag", "grow-diag-final", "grow-diag-final-and"]

THRESHOLD = 0.48
MAX_PAIRS = 50_000_000

FORWARD, REVERSE = 0, 1
"""A direction's number is that of the side it is given: forward is P(target | source)."""


def numbers_of(direction: Directions) -> tuple[int, ...]:
    check_choice("direction", direction, get_args(Directions))
    return {"forward": (FORWARD,), "reverse": (REVERSE,), "both": (FORWARD, REVERSE)}[direction]


def check_combining(
    direction: Directions, heuristic: Heuristic | None, threshold: float | None
) -> None:
    if (direction != "both") + (heuristic is not None) + (threshold is not None) > 1:
        raise InputError("choose only one of a single direction, a heuristic and a threshold")
    if threshold is not None and not 0 < threshold < 1:
        raise InputError(f"threshold must be between 0 and 1, not {threshold}")
