"""What a model asks of its emissions."""

from collections.abc import Iterable, Mapping
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from latentfit.errors import InputError
from torch_hmm.emissions.rows import Rows, real_rows
from torch_hmm.inputs import Values
from torch_hmm.parameters import replace_tensors

Sums = Mapping[str, Tensor]

_PRIOR_ROWS = 512


class Emissions(nn.Module):
    """P(observation | state) for K states and D columns.

    A new family needs `n_states`, `n_columns` and `forward`, and is then fitted by a gradient
    M-step. `statistics` and `update` replace that with a closed form.

    A parameter that users know as `rates` is held in a submodule `raw_rates`. The first axis of
    every parameter and buffer runs over the states, or has length 1 where they share it.
    """

    kind: ClassVar[str] = "custom"
    """The family's name in `fit`, on the command line and in model files."""

    n_states: int
    n_columns: int
    memory = 0
    """How many earlier observations the density depends on."""
    discrete = False
    """Whether `forward` gives probabilities and not densities."""
    separable = False
    """Whether states share no parameter, so that R starts can be fitted as R × K states."""
    _prior: tuple[Rows, float] | None = None

    @classmethod
    def blank(cls, n_states: int, n_columns: int, *args: Any, **options: Any) -> Self:
        """States that are all alike, for a fit or a file to fill in."""
        raise NotImplementedError

    def options(self) -> dict[str, Any]:
        """The keywords with which `blank` gives this shape."""
        return {}

    def prepare(self, values: Values, offsets: Tensor | None, dtype: torch.dtype) -> Rows:
        """Check packed steps [N, D], and put them in the form that `forward` takes."""
        return real_rows(values, offsets, dtype)

    def forward(self, rows: Rows) -> Tensor:
        """log P(row | state), [V, K], with missing cells marginalised; differentiable."""
        raise NotImplementedError

    def statistics(self, rows: Rows, weights: Tensor) -> dict[str, Tensor]:
        """The sums that `update` needs, of rows whose states have `weights` [V, K]."""
        return {}

    def update(self, sums: Sums) -> None:
        """Raise the weighted likelihood that `sums` describes."""

    def without_closed_form(self) -> Iterable[nn.Parameter]:
        """The parameters that are left to the gradient M-step."""
        return self.parameters() if type(self).update is Emissions.update else ()

    def adapt(self, rows: Rows) -> None:
        """Take centres, units and floors from the data of a fit. The density stays as it is."""

    def initialise(self, rows: Rows, weights: Tensor, random: np.random.Generator) -> None:
        """Set blank states from a guess at their rows, `weights` [V, K]."""
        self.update(self.statistics(rows, weights))

    def features(self, rows: Rows) -> Tensor:
        """Numbers by which to cluster the steps for a start, [N, F]; NaN where missing."""
        return rows.per_step(rows.with_nan(rows.values))

    def collapsed(self) -> Tensor | None:
        """Which states [K] have shrunk onto single values, where the family can do so."""
        return None

    def expected(self) -> Tensor:
        """Each state's mean observation, [K, D]."""
        raise InputError(f"{type(self).__name__} emissions have no mean")

    def cdf(self, rows: Rows) -> Tensor:
        """P(X < x) + P(X = x) / 2 for each row, state and column, [V, K, D]; NaN if missing."""
        raise InputError(f"{type(self).__name__} emissions have no distribution function")

    def draw(self, states: Tensor) -> Tensor:
        """An observation [n, D] for each of `states` [n]."""
        raise InputError(f"{type(self).__name__} emissions cannot be sampled")

    def draw_after(self, states: Tensor, offsets: Tensor, past: Tensor) -> Tensor:
        """`draw` for packed sequences that follow `past` [B, memory, D], NaN where not known."""
        return self.draw(states)

    def decode(self, drawn: Tensor) -> Values:
        """Drawn observations [N, D] as users give them."""
        return drawn

    def estimates(self) -> dict[str, Tensor]:
        """The parameters by their usual names; differentiable."""
        names = (name for name, _ in self.named_children() if name.startswith("raw_"))
        return {name[4:]: getattr(self, name[4:]) for name in names}

    def set_prior(self, rows: Rows | None, strength: float = 0.0) -> None:
        """Let each state see `strength` pseudo-observations that are like the pooled `rows`."""
        self._prior = None
        if rows is not None and strength:
            sample = rows.spread(_PRIOR_ROWS).to(next(self.parameters()).device)
            self._prior = (sample, strength / sample.n_steps)

    def log_prior(self) -> Tensor | float:
        """The log-likelihood of the pseudo-observations in each state, [K]."""
        if self._prior is None:
            return 0.0
        scores, weights = self._pseudo_observations(*self._prior)
        return (scores.where(weights > 0, 0) * weights).sum(0)

    def m_step(self, sums: Sums) -> None:
        """`update`, with the pseudo-observations added."""
        if self._prior is not None:
            _, weights = self._pseudo_observations(*self._prior)
            extra = self.statistics(self._prior[0], weights)
            sums = {name: sums[name] + value for name, value in extra.items()}
        self.update(sums)

    def _pseudo_observations(self, rows: Rows, weight: float) -> tuple[Tensor, Tensor]:
        scores = self.forward(rows)
        weights = rows.per_row(scores.new_full((rows.n_steps, 1), weight))
        return scores, weights * scores.isfinite()

    def take(self, states: Tensor) -> None:
        """Keep these states, in this order. A separable family may repeat them."""
        before = self.n_states

        def chosen(tensor: Tensor) -> Tensor:
            if len(tensor) < before:
                return tensor
            return tensor.unflatten(0, (before, -1))[states.to(tensor.device)].flatten(0, 1)

        replace_tensors(self, chosen)
        for part in self.modules():
            if isinstance(part, Emissions):
                part.n_states = part.n_states // before * len(states)
