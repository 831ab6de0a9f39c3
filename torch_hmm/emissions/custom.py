"""Any `nn.Module` that scores observations."""

import torch
from torch import Tensor, nn

from latentfit.errors import InputError
from torch_hmm.emissions.base import Emissions
from torch_hmm.emissions.rows import Rows, real_rows
from torch_hmm.inputs import StepError, Values


class Custom(Emissions):
    """Wraps a module that maps observations [N, D] to log P(observation | state), [N, K].

    `HMM` does so itself. It is fitted by a gradient M-step, and never sees a missing step. If it
    has a method `sample(states)`, which returns [N] or [N, D], the model can sample and forecast.
    """

    def __init__(self, module: nn.Module, n_states: int, n_columns: int = 0) -> None:
        """`n_columns` = 0 accepts any number of columns."""
        super().__init__()
        self.module, self.n_states, self.n_columns = module, n_states, n_columns

    def prepare(self, values: Values, offsets: Tensor | None, dtype: torch.dtype) -> Rows:
        return whole_steps(values, offsets, dtype, by_cell=False)

    def forward(self, rows: Rows) -> Tensor:
        scores = self.module(rows.values)
        if not isinstance(scores, Tensor) or scores.shape != (len(rows.values), self.n_states):
            found = list(scores.shape) if isinstance(scores, Tensor) else type(scores).__name__
            raise InputError(
                f"the emission module must map {list(rows.values.shape)} observations to "
                f"{[len(rows.values), self.n_states]} log-probabilities, not to {found}"
            )
        scores = scores.to(rows.values.dtype)
        return scores if rows.present is None else scores.where(rows.present, 0)

    def estimates(self) -> dict[str, Tensor]:
        return dict(self.module.named_parameters())

    def draw(self, states: Tensor) -> Tensor:
        if not callable(sample := getattr(self.module, "sample", None)):
            raise InputError("to be sampled, the emission module needs a method sample(states)")
        return sample(states).reshape(len(states), -1)


def as_emissions(module: nn.Module, n_states: int) -> Emissions:
    """`module`, wrapped if it needs it, as the emissions of `n_states` states."""
    if not isinstance(module, nn.Module):
        raise InputError("emissions must be a module, such as Categorical(probs) or Poisson(rates)")
    emissions = module if isinstance(module, Emissions) else Custom(module, n_states)
    if emissions.n_states != n_states:
        raise InputError(
            f"the emissions have {emissions.n_states} states, and the chain {n_states}"
        )
    return emissions


def whole_steps(values: Values, offsets: Tensor | None, dtype: torch.dtype, by_cell: bool) -> Rows:
    """Rows for a density that cannot be trusted with 0: missing cells copy a real value.

    Unless the columns are independent (`by_cell`), a step is present or missing as a whole, and
    `present` is [N, 1].
    """
    rows = real_rows(values, offsets, dtype)
    if (present := rows.present) is None:
        return rows
    stand_ins = rows.values.gather(0, present.byte().argmax(0, keepdim=True))
    filled = rows.values.where(present, stand_ins)
    if by_cell:
        return Rows(filled, present)
    if len(partial := (present.any(1) & ~present.all(1)).nonzero()):
        problem = "these emissions can leave out a whole step, but not some of its columns"
        raise StepError(problem, int(partial[0]), offsets)
    return Rows(filled, present[:, :1])
