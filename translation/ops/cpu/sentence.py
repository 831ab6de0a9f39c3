"""What the kernels for one direction of one pair are given."""

from typing import NamedTuple

from numpy.typing import NDArray


class Sentence(NamedTuple):
    """The matrices are `work_matrices`. Generated word j has row j + 1 and given word i column i,
    or, for a `Diagonal`, given word i has row i + 1 and generated word j column j. The emissions
    are 0 from the last word up to a whole register.

    A kernel reads `emissions`, which it may overwrite, and fills `posteriors`. It turns row
    `direction` of `null` from T(word j | NULL) into NULL's posterior, adds `weight` times the
    prior's statistics, and returns the log-likelihood.
    """

    pair: int
    direction: int
    first_given: int  # the number of the first given token
    n_given: int
    n_generated: int
    weight: float
    emissions: NDArray
    posteriors: NDArray
    null: NDArray
    positions: NDArray  # [1, any length]: 0, 1, 2, ...
