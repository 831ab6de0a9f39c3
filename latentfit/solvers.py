"""EM, L-BFGS and Adam. A solver measures the model and takes one step; the loop does the rest."""

import inspect
import math
from collections.abc import Callable, Iterable
from typing import Any, Generic, NamedTuple

import numpy as np
import torch
from torch import Tensor

from latentfit.batches import Batches
from latentfit.distributed import AllReduce
from latentfit.errors import InputError
from latentfit.model import Batch, LatentModel, Statistics
from latentfit.settings import Settings

_LIKELIHOOD = "latentfit.log_likelihood"


class Measurement(NamedTuple):
    """One value for each start that the model holds."""

    log_likelihoods: list[float]
    objectives: list[float]


def _read(log_likelihood: Tensor, prior: Tensor | float) -> Measurement:
    """Bring the objective to the host, in one synchronisation."""
    values = log_likelihood.reshape(-1)
    if isinstance(prior, Tensor):
        return Measurement(*torch.stack([values, values + prior.detach()]).tolist())
    floats = values.tolist()
    return Measurement(floats, [value + prior for value in floats])


class Solver(Generic[Batch]):
    name: str

    def __init__(
        self, model: LatentModel[Batch], batches: Batches[Batch], settings: Settings
    ) -> None:
        self.model, self.batches, self.settings = model, batches, settings
        self._all_reduce = AllReduce(batches.device) if batches.ranks > 1 else lambda totals: None

    def measure(self) -> Measurement:
        """The objective at the model's parameters."""
        raise NotImplementedError

    def step(self, iteration: int) -> None:
        """Update the parameters that were last measured."""
        raise NotImplementedError

    def return_to_best(self) -> None:
        """Undo any steps that lowered the objective."""

    def state_dict(self) -> dict[str, Any]:
        return {}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        pass


class EM(Solver[Batch]):
    name = "EM"

    def measure(self) -> Measurement:
        self._totals = totals = Statistics()
        for batch in self.batches:
            totals.add(_LIKELIHOOD, self.model.e_step(batch, totals).double())
        self._all_reduce(totals)
        return _read(totals.pop(_LIKELIHOOD), self.model.log_prior())

    def step(self, iteration: int) -> None:
        self.model.m_step(self._totals)
        del self._totals


class _Gradient(Solver[Batch]):
    """What the two gradient solvers share. Optimisers descend, so `.grad` is of -objective."""

    optimizer: torch.optim.Optimizer

    def __init__(
        self, model: LatentModel[Batch], batches: Batches[Batch], settings: Settings
    ) -> None:
        super().__init__(model, batches, settings)
        self.parameters = [p for p in model.parameters() if p.requires_grad and p.numel()]
        if not self.parameters:
            raise InputError("every parameter is frozen, so there is nothing to fit")

    def _gradients(self, value: Tensor | float) -> dict[str, Tensor]:
        if not (isinstance(value, Tensor) and value.requires_grad):
            return {}
        found = torch.autograd.grad(value.sum(), self.parameters, materialize_grads=True)
        return {str(number): gradient for number, gradient in enumerate(found)}

    @torch.enable_grad()
    def _differentiate(self, batches: Iterable[Batch], weight: float) -> tuple[Tensor, Any]:
        """Set the gradient of `weight` × likelihood + prior, and return the two terms."""
        totals = Statistics()
        for number, parameter in enumerate(self.parameters):
            totals.accumulator(str(number), parameter)
        for batch in batches:
            log_likelihood = self.model.log_likelihood(batch)
            totals.add(_LIKELIHOOD, log_likelihood.detach().double())
            for name, gradient in self._gradients(log_likelihood).items():
                totals[name] += gradient
        self._all_reduce(totals)
        prior = self.model.log_prior()
        of_prior = self._gradients(prior)
        for number, parameter in enumerate(self.parameters):
            parameter.grad = totals[str(number)].mul_(-weight).sub_(of_prior.get(str(number), 0))
        return totals[_LIKELIHOOD], prior

    def _position(self) -> list[Tensor]:
        return [parameter.detach().clone() for parameter in self.parameters]

    def state_dict(self) -> dict[str, Any]:
        return {"optimizer": self.optimizer.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(state["optimizer"])


class _QuasiNewton(torch.optim.LBFGS):
    # PyTorch wraps this method to hide it from its compiler, whose import takes over a second.
    add_param_group = inspect.unwrap(torch.optim.Optimizer.add_param_group)


class LBFGS(_Gradient[Batch]):
    name = "L-BFGS"

    def __init__(
        self, model: LatentModel[Batch], batches: Batches[Batch], settings: Settings
    ) -> None:
        super().__init__(model, batches, settings)
        # Each remembered step costs two copies of the parameters, which may be a large table.
        size = sum(parameter.numel() for parameter in self.parameters)
        self.optimizer = _QuasiNewton(
            self.parameters,
            max_iter=1,
            max_eval=30,
            tolerance_grad=0.0,
            tolerance_change=0.0,
            history_size=30 if size < 1_000_000 else 6,
            line_search_fn="strong_wolfe",
        )
        self._measured_at: list[Tensor] = []

    def measure(self) -> Measurement:
        # A line search usually ends on the point that it tried last.
        if not self._measured_at or not all(map(torch.equal, self._measured_at, self.parameters)):
            self._measured_at = []
            self._measurement = _read(*self._differentiate(self.batches, 1.0))
            self._measured_at = self._position()
        return self._measurement

    def step(self, iteration: int) -> None:
        alive = [math.isfinite(objective) for objective in self._measurement.objectives]

        def total(measurement: Measurement) -> float:
            return sum(o for o, counts in zip(measurement.objectives, alive, strict=True) if counts)

        worse = abs(total(self._measurement)) * 2 + 1

        def loss() -> float:
            try:
                objective = total(self.measure())
            except torch.linalg.LinAlgError:
                objective = math.nan
            usable = math.isfinite(objective)
            for parameter in self.parameters:
                assert parameter.grad is not None
                parameter.grad.nan_to_num_(0.0, 0.0, 0.0).mul_(usable)
            if not usable:
                self._measured_at = []
            # The line search cannot interpolate towards infinity, but does retreat from `worse`.
            return -objective if usable else worse

        self.optimizer.step(loss)


class Adam(_Gradient[Batch]):
    """One step is a pass over shuffled minibatches. Measuring reads all the data once more."""

    name = "Adam"

    def __init__(
        self, model: LatentModel[Batch], batches: Batches[Batch], settings: Settings
    ) -> None:
        super().__init__(model, batches, settings)
        self.optimizer = torch.optim.Adam(self.parameters, lr=settings.learning_rate)
        self._sum_likelihood = AllReduce(batches.device) if batches.ranks > 1 else self._all_reduce
        self._previous = -math.inf
        self._best = (-math.inf, self._position())

    def measure(self) -> Measurement:
        totals = Statistics()
        for batch in self.batches:
            totals.add(_LIKELIHOOD, self.model.log_likelihood(batch).double())
        self._sum_likelihood(totals)
        measurement = _read(totals[_LIKELIHOOD], self.model.log_prior())
        self._current = sum(filter(math.isfinite, measurement.objectives))
        if self._current > self._best[0]:
            self._best = (self._current, self._position())
        return measurement

    def step(self, iteration: int) -> None:
        if self._current < self._previous:
            self.optimizer.param_groups[0]["lr"] /= 2
        self._previous = self._current
        count, size = len(self.batches.dataset), self.settings.batch_size
        assert size is not None
        order = np.random.default_rng([self.settings.seed, iteration]).permutation(count)
        for items in np.array_split(order, math.ceil(count / size)):
            self._differentiate(self.batches.among(items), count / len(items))
            self.optimizer.step()

    def return_to_best(self) -> None:
        for parameter, value in zip(self.parameters, self._best[1], strict=True):
            parameter.copy_(value)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"previous": self._previous, "best": self._best}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._previous, self._best = state["previous"], state["best"]


MakeSolver = Callable[[Any, Batches[Any], Settings], Solver[Any]]


def make_solver(
    model: LatentModel[Batch], batches: Batches[Batch], settings: Settings
) -> Solver[Batch]:
    if settings.method == "em":
        return EM(model, batches, settings)
    return (Adam if settings.batch_size else LBFGS)(model, batches, settings)
