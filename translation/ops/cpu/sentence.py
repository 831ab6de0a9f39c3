"""What the kernels for one direction of one pair are given."""

from typing import NamedTuple

from numpy.typing import NDArray


class Sentence(NamedTuple):
    """The matrices are work matrices of `torch_hmm.ops.cpu.simd`, whose row j + 1 belongs to
    generated word j and whose columns are given words, with zeros up to a whole register.

    A kernel reads `emissions`, which it may overwrite, and fills `posteriors`. It turns `null`
    from T(word j | NULL) into NULL's posterior, adds `weight` times the prior's statistics, and
    returns the log-likelihood.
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
