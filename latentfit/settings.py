"""The options that every `fit` takes."""

from dataclasses import dataclass
from os import PathLike
from typing import Literal, TypedDict, get_args

from latentfit.errors import InputError, check_choice

Method = Literal["em", "gradient"]
Backend = Literal["auto", "torch", "numba", "triton"]
FilePath = str | PathLike[str]

_METHODS = get_args(Method)


class FitOptions(TypedDict, total=False):
    """The keywords of a public `fit`. `Settings` says what each means."""

    method: Method
    max_iter: int
    tol: float
    batch_size: int | None
    learning_rate: float
    seed: int
    progress: bool
    checkpoint: FilePath | None


@dataclass(frozen=True)
class Settings:
    """How a fit runs.

    method: "em", or "gradient": L-BFGS on all the data, or Adam where `batch_size` is given.
    max_iter: the most updates; for Adam, the most passes over the data.
    tol: stop when the objective is expected to rise by less than this many nats; 0 never stops.
    batch_size: sequences, sentence pairs or genes in a minibatch.
    learning_rate: Adam's first step size, halved after each pass that lowers the objective.
    seed: fixes the starting points and the minibatches.
    progress: draw a bar on standard error once the fit has become long.
    checkpoint: a folder that keeps the fit's state, so that the same call resumes it.
    """

    method: Method = "em"
    max_iter: int = 1000
    tol: float = 1e-5
    batch_size: int | None = None
    learning_rate: float = 0.05
    seed: int = 0
    progress: bool = True
    checkpoint: FilePath | None = None

    def __post_init__(self) -> None:
        check_choice("method", self.method, _METHODS)
        if self.max_iter < 1:
            raise InputError(f"max_iter must be at least 1, not {self.max_iter}")
        if not self.tol >= 0:
            raise InputError(f"tol must be 0 or more, not {self.tol}")
        if not self.learning_rate > 0:
            raise InputError(f"learning_rate must be above 0, not {self.learning_rate}")
        if not 0 <= self.seed < 2**63:
            raise InputError(f"seed must be from 0 to 2**63 - 1, not {self.seed}")
        if self.batch_size is not None:
            if self.method != "gradient":
                raise InputError("minibatches need the gradient method; EM reads all the data")
            if self.batch_size < 1:
                raise InputError(f"batch_size must be at least 1, not {self.batch_size}")
