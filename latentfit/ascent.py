"""An M-step by gradient ascent, for parameters that have no closed-form update."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor, nn

from latentfit import distributed
from latentfit.batches import Batches, Items
from latentfit.model import LatentModel
from latentfit.settings import Settings
from latentfit.solvers import LBFGS


class _Objective(LatentModel[None]):
    def __init__(self, parameters: list[nn.Parameter], objective: Callable[[], Tensor]) -> None:
        super().__init__()
        self.free = nn.ParameterList(parameters)
        self.objective = objective

    def log_likelihood(self, batch: None) -> Tensor:
        return self.objective()


class _OneItemForEachRank:
    def __len__(self) -> int:
        return distributed.world_size()

    def sizes(self) -> np.ndarray:
        return np.ones(len(self), dtype=np.int64)

    def select(self, items: Items, device: torch.device) -> None:
        return None


def ascend(
    parameters: Iterable[nn.Parameter],
    objective: Callable[[], Tensor],
    max_iter: int = 10,
    tol: float = 1e-8,
) -> None:
    """Raise `objective` by some L-BFGS steps, in place. It never ends lower than it began.

    `objective()` is this rank's term of a sum over the ranks: a constant 0 where it has no data.
    """
    free = [parameter for parameter in parameters if parameter.requires_grad]
    if not free:
        return
    model = _Objective(free, objective)
    solver = LBFGS(model, Batches(_OneItemForEachRank(), free[0].device), Settings("gradient"))
    with torch.no_grad():
        for iteration in range(max_iter):
            before = sum(solver.measure().objectives)
            solver.step(iteration)
            if not sum(solver.measure().objectives) - before > tol:
                break
    model.zero_grad()
