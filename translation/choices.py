"""The named options of alignment. The command imports these without importing torch."""

from typing import Literal, get_args

from latentfit.errors import check_choice

Model = Literal["ibm1", "ibm2", "diagonal", "hmm"]
Direction = Literal["forward", "reverse"]
Directions = Literal["forward", "reverse", "both"]
Start = Literal["ibm1", "uniform", "first-word"]
Regularizer = Literal["uniform", "diagonal", "pooled"]
Heuristic = Literal["intersect", "union", "grow-diag", "grow-diag-final", "grow-diag-final-and"]

FORWARD, REVERSE = 0, 1
"""A direction's number is that of the side it is given: forward is P(target | source)."""


def numbers_of(direction: Directions) -> tuple[int, ...]:
    check_choice("direction", direction, get_args(Directions))
    return {"forward": (FORWARD,), "reverse": (REVERSE,), "both": (FORWARD, REVERSE)}[direction]
