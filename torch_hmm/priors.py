"""Priors, given as data that the model is taken to have seen already."""

import math
from dataclasses import dataclass
from typing import Any

from latentfit.errors import InputError


@dataclass(frozen=True)
class Priors:
    """Pseudo-counts, which turn a fit into a maximum a posteriori one.

    start: added to the count of each first state; a number or [K]. Dirichlet(1 + start).
    transitions: added to the count of each allowed transition; a number or [K, K], with one more
        column where the model has end probabilities.
    emissions: for symbols, added to each state's count of each symbol. For other families, how
        many observations like the pooled data each state sees, which pulls it towards them.
    """

    start: Any = 0.0
    transitions: Any = 0.0
    emissions: float = 0.0

    def __post_init__(self) -> None:
        if getattr(self.emissions, "ndim", 0) or isinstance(self.emissions, list | tuple):
            raise InputError("the prior on the emissions must be one number")
        if not 0 <= self.emissions < math.inf:
            raise InputError(f"the prior on the emissions must be 0 or more, not {self.emissions}")
