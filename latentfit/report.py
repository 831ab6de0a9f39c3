"""What a fit did, and why it stopped."""

from dataclasses import asdict, dataclass
from enum import StrEnum
from typing import Any, NamedTuple, Self


class Stop(StrEnum):
    CONVERGED = "converged"
    OUT_OF_ITERATIONS = "out of iterations"
    INTERRUPTED = "interrupted"


class Step(NamedTuple):
    """The model after `iteration` updates. `objective` is the likelihood plus any prior."""

    iteration: int
    seconds: float
    log_likelihood: float
    objective: float


_ADVICE = {
    Stop.CONVERGED: "",
    Stop.OUT_OF_ITERATIONS: "; allow more iterations to go on",
    Stop.INTERRUPTED: "; the model is the best so far",
}


@dataclass
class Report:
    """The history of a fit.

    Each iteration measures the model and then updates it, so a fit that ran out of iterations
    is one update ahead of its last `Step`. `objectives` has the last objective of each start
    that the model holds, and `history` follows the best of them.
    """

    method: str
    stop: Stop
    history: list[Step]
    objectives: list[float]

    @property
    def converged(self) -> bool:
        return self.stop is Stop.CONVERGED

    @property
    def iterations(self) -> int:
        return len(self.history)

    @property
    def seconds(self) -> float:
        return self.history[-1].seconds

    @property
    def log_likelihood(self) -> float:
        return self.history[-1].log_likelihood

    @property
    def objective(self) -> float:
        return self.history[-1].objective

    def __str__(self) -> str:
        return (
            f"{self.method}: {self.stop} after {self.iterations} iterations "
            f"({self.seconds:.2f} s){_ADVICE[self.stop]}"
        )

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        history = [Step(*step) for step in saved["history"]]
        return cls(saved["method"], Stop(saved["stop"]), history, saved["objectives"])
