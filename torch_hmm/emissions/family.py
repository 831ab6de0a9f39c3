"""Any family of `torch.distributions`."""

from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.distributions import Distribution, constraints, transform_to

from latentfit.errors import InputError
from torch_hmm.emissions.base import Emissions
from torch_hmm.emissions.custom import whole_steps
from torch_hmm.emissions.rows import Rows
from torch_hmm.inputs import StepError, Values
from torch_hmm.parameters import as_floats, unify


class Family(Emissions):
    """A distribution for each state, fitted by a gradient M-step.

    `Family(torch.distributions.Gamma, concentration=[2, 9], rate=[1, 1])`: the first axis of each
    argument runs over the states, and a second one over independent columns. An argument that is
    a plain number or must be whole, such as a binomial's `total_count`, is not fitted.
    """

    kind = "family"

    def __init__(self, family: type[Distribution], **arguments: Any) -> None:
        super().__init__()
        self.family, self.names = family, list(arguments)
        tensors = {name: as_floats(value, name) for name, value in arguments.items()}
        try:
            self._rules = family(**tensors, validate_args=True).arg_constraints  # type: ignore[arg-type]
            for name, value in tensors.items():
                if value.ndim and name in self._rules and not self._rules[name].is_discrete:
                    free = transform_to(self._rules[name]).inv(value)
                    setattr(self, f"raw_{name}", nn.Parameter(free))
                else:
                    self.register_buffer(f"raw_{name}", value)
            given = self.distribution()
        except (ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"{family.__name__}: {str(error).splitlines()[0]}") from None
        self._step_shape = (*given.batch_shape[1:], *given.event_shape)
        if not given.batch_shape or len(self._step_shape) > 1 or not list(self.parameters()):
            raise InputError("the arguments must be [K] or [K, D]: a distribution for each state")
        self.n_states, self.n_columns = given.batch_shape[0], max((*self._step_shape, 1))
        unify(self)

    @classmethod
    def blank(cls, n_states: int, n_columns: int, family: str, arguments: dict[str, Any]) -> Self:
        found = vars(torch.distributions).get(family)
        if not (isinstance(found, type) and issubclass(found, Distribution)):
            raise InputError(f"the model's emissions are {family}; pass them as `emissions=`")
        return cls(found, **arguments)

    def options(self) -> dict[str, Any]:
        stock = vars(torch.distributions).get(self.family.__name__) is self.family
        name = self.family.__name__ if stock else f"{self.family.__module__}.{self.family.__name__}"
        return {"family": name, "arguments": {n: v.tolist() for n, v in self.estimates().items()}}

    def estimates(self) -> dict[str, Tensor]:
        raw = {name: getattr(self, f"raw_{name}") for name in self.names}
        return {
            name: transform_to(self._rules[name])(value)
            if isinstance(value, nn.Parameter)
            else value
            for name, value in raw.items()
        }

    def distribution(self, states: Tensor | slice = slice(None)) -> Distribution:
        """The distributions of these states, as one batch."""
        arguments = {n: v[states] if v.ndim else v for n, v in self.estimates().items()}
        return self.family(**arguments, validate_args=False)  # type: ignore[arg-type]

    def _by_state(self, rows: Rows) -> Tensor:
        return rows.values.reshape(len(rows.values), 1, *self._step_shape)

    def prepare(self, values: Values, offsets: Tensor | None, dtype: torch.dtype) -> Rows:
        given = self.distribution()
        rows = whole_steps(values, offsets, dtype, by_cell=not given.event_shape)
        support = given.support or constraints.real
        inside = support.check(self._by_state(rows).to(next(self.parameters()).device))
        inside = inside.any(1).reshape(len(inside), -1).all(1)
        if not inside.all():
            first = int((~inside).nonzero()[0])
            problem = (
                f"{rows.values[first].squeeze().tolist()} is outside {self.family.__name__}'s range"
            )
            raise StepError(problem, first, offsets)
        return rows

    def forward(self, rows: Rows) -> Tensor:
        scores = self.distribution().log_prob(self._by_state(rows))
        return rows.masked(scores.reshape(len(scores), self.n_states, -1)).sum(2)

    def expected(self) -> Tensor:
        try:
            return self.distribution().mean.reshape(self.n_states, -1)
        except NotImplementedError:
            return super().expected()

    def cdf(self, rows: Rows) -> Tensor:
        try:
            below = self.distribution().cdf(self._by_state(rows))
        except NotImplementedError:
            return super().cdf(rows)
        return rows.masked(below.reshape(len(below), self.n_states, -1), torch.nan)

    def draw(self, states: Tensor) -> Tensor:
        return self.distribution(states).sample().reshape(len(states), -1)
