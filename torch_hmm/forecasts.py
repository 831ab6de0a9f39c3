"""What comes after the data: states, observations and events."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from latentfit.errors import InputError
from torch_hmm import ops
from torch_hmm.emissions.categorical import Categorical
from torch_hmm.inputs import Observations, Values, edges, pack
from torch_hmm.learning import Learner
from torch_hmm.limits import MAX_FORECAST_STEPS, check_count
from torch_hmm.sampling import check_size, draw_observations, draw_states, seeded

_DRAWS, _FEWEST_DRAWS, _DRAWN_AT_ONCE = 20_000, 200, 4_000_000
_DRAWS_FOR_A_STATE = 50_000


class Forecast:
    """The next H steps. Results are [H, ...], or [B, H, ...] after a batch of sequences.

    `states` is P(state at each step), [H, K]. Where the model has end probabilities, its rows sum
    to the chance that the sequence lasts so long, and observations are given that it does.
    """

    @torch.no_grad()
    def __init__(
        self,
        model: Learner,
        last: Tensor | None,
        steps: int,
        covariates: Observations = None,
        past: Tensor | None = None,
    ) -> None:
        """`last` is the log filter, [K] or [B, K], or None before a sequence's first step."""
        check_count("steps to forecast", steps, MAX_FORECAST_STEPS)
        future = None if covariates is None else pack(covariates, None, "covariates")[0]
        if future is not None and len(future) != steps:
            raise InputError(f"a forecast of {steps} steps needs {steps} rows of covariates")
        start, moves, _ = model.chain.scores_at(future)
        self._model, self._past, self._moves = model, past, moves
        self._matrices = moves.exp().expand(steps, -1, -1)
        self._first = (
            start if last is None else ops.advance(last, moves[0] if moves.ndim == 3 else moves)
        )
        check_size(self._first[..., 0].numel() * steps, model.n_states)
        self.states = self._propagate(1.0)

    def _propagate(self, survival: Tensor | float) -> Tensor:
        """The states' probabilities [..., H, K], thinned by `survival` [K] after every step."""
        found = [self._first.exp()]
        for matrix in self._matrices[1:]:
            found.append((found[-1] * survival) @ matrix)
        return torch.stack(found, -2)

    @property
    def mixture(self) -> Tensor:
        """P(state at each step), given that the sequence lasts so long."""
        return self.states / self.states.sum(-1, keepdim=True)

    @property
    @torch.no_grad()
    def mean(self) -> Tensor:
        """The expected observations, [H, D]; by simulation for autoregressive emissions."""
        if self._model.emissions.memory:
            return self._simulate(lambda drawn: drawn.nanmean(0))
        return self.mixture @ self._model.emissions.expected()

    @property
    @torch.no_grad()
    def probs(self) -> Tensor:
        """P(each symbol at each step), [H, V], for categorical emissions."""
        if not isinstance(emissions := self._model.emissions, Categorical):
            raise InputError("probs is for categorical emissions; use log_prob(values)")
        return self.mixture @ emissions.probs

    @torch.no_grad()
    def log_prob(self, values: Observations) -> Tensor:
        """The log probability or density of each of n `values` at each step, [H, n]."""
        return ops.advance(self.mixture.log(), self._scores(values).T)

    @torch.no_grad()
    def probability_of_any(self, values: Observations) -> Tensor:
        """P(one of `values` comes within the first h steps), for h = 1 to H."""
        if not self._model.emissions.discrete:
            raise InputError("a continuous observation never takes a given value; use sample")
        rows = pack([values] if np.isscalar(values) else values, None, "values")[0]
        distinct = list(dict.fromkeys(map(tuple, rows.tolist())))
        hits = self._scores(np.array(distinct, object)).exp().sum(0)
        return (self._propagate(1 - hits) @ hits).cumsum(-1)

    def _scores(self, values: Observations) -> Tensor:
        model = self._model
        if model.emissions.memory:
            raise InputError(
                "autoregressive forecasts have no closed form; use sample or quantiles"
            )
        rows = model.prepare_rows(pack(values, None, "values")[0], None).to(model.device)
        return rows.per_step(model.emissions.forward(rows))

    @torch.no_grad()
    def quantiles(self, levels: Sequence[float]) -> Tensor:
        """The observations' quantiles, [H, D, len(levels)], estimated from seeded draws."""
        if not all(0 <= level <= 1 for level in levels):
            raise InputError(f"quantiles lie from 0 to 1, and {list(levels)} do not")
        if not self._model.emissions.memory:
            mixture = self.mixture.flatten(0, -2)
            found = [_mixture_quantiles(mixture, drawn, levels) for drawn in self._draw_by_state()]
            return torch.stack(found, 1).unflatten(0, self.states.shape[:-1])

        def pick(drawn: Tensor) -> Tensor:
            last = (~drawn.isnan()).sum(0, keepdim=True) - 1
            places = torch.cat([(last * level).round().long().clamp_min(0) for level in levels])
            return drawn.sort(0).values.gather(0, places).movedim(0, -1)

        return self._simulate(pick)

    def _draw_by_state(self) -> Tensor:
        """Many observations from each state, [D, K, n]."""
        model = self._model
        count = _DRAWN_AT_ONCE // (model.n_states * max(model.emissions.n_columns, 1))
        count = max(min(count, _DRAWS_FOR_A_STATE), _FEWEST_DRAWS)
        states = torch.arange(model.n_states, device=model.device).repeat_interleave(count)
        with seeded(0, model.device):
            drawn = draw_observations(model, states, edges(None, len(states)), None)
        return drawn.to(model.dtype).T.unflatten(1, (model.n_states, count))

    def _simulate(self, summarise: Callable[[Tensor], Tensor]) -> Tensor:
        count = max(min(_DRAWS, _DRAWN_AT_ONCE // self.states[..., 0].numel()), _FEWEST_DRAWS)
        return summarise(self.sample(count, seed=0))

    @torch.no_grad()
    def sample(self, n: int, seed: int | None = None) -> Tensor:
        """`n` futures, [n, H, D], with symbols as their numbers and NaN after a sequence's end."""
        model, shape = self._model, self.states.shape[:-1]
        check_count("draws", n, 2**62)
        check_size(n * shape.numel(), model.n_states + model.emissions.n_columns)
        starts = self._first.reshape(-1, model.n_states).repeat(n, 1)
        offsets = torch.arange(len(starts) + 1, device="cpu") * shape[-1]
        index = (
            torch.arange(shape[-1], device=model.device).repeat(len(starts))
            if self._moves.ndim == 3
            else None
        )
        past = None if self._past is None else self._past.repeat(n, 1, 1)
        with seeded(seed, model.device):
            states = draw_states(model, starts, self._moves, offsets, index)
            drawn = draw_observations(model, states.clamp_max(model.n_states - 1), offsets, past)
        drawn = drawn.to(model.dtype).masked_fill(states[:, None] == model.n_states, torch.nan)
        return drawn.view(n, *shape, -1)


def _mixture_quantiles(mixture: Tensor, drawn: Tensor, levels: Sequence[float]) -> Tensor:
    """Quantiles [M, len(levels)] of M mixtures [M, K] of the states' draws [K, n], by bisection."""
    ordered = drawn.sort(1).values.contiguous()
    stride = max(ordered.numel() * len(ordered) // _DRAWN_AT_ONCE, 16)
    grid = torch.cat([ordered[:, ::stride], ordered[:, -1:]], 1).unique()
    points = grid.expand(len(ordered), -1).contiguous()
    below = torch.searchsorted(ordered, points, right=True).T.to(mixture.dtype) / ordered.shape[1]
    found = []
    for level in levels:
        low = torch.zeros(len(mixture), dtype=torch.int64, device=mixture.device)
        high = low + len(grid) - 1
        for _ in range(len(grid).bit_length()):
            middle = (low + high) // 2
            reached = (below[middle] * mixture).sum(1) >= min(max(level, 1e-6), 1 - 1e-6)
            low, high = low.where(reached, middle + 1).minimum(high), middle.where(reached, high)
        found.append(grid[high])
    return torch.stack(found, 1)


def recent_steps(model: Learner, values: Values, offsets: Tensor | None) -> Tensor | None:
    """Each sequence's last steps, [B, memory, D], where the emissions depend on them."""
    if not (memory := model.emissions.memory):
        return None
    bounds = edges(offsets, len(values)).numpy()
    steps = bounds[1:, None] - np.arange(memory, 0, -1)
    cells = np.array(values[steps.clip(0).ravel()].tolist(), object)
    cells[(steps < bounds[:-1, None]).ravel()] = np.nan
    numbers = [[cell if isinstance(cell, int | float) else np.nan for cell in row] for row in cells]
    return torch.tensor(numbers, dtype=model.dtype, device=model.device).unflatten(0, steps.shape)
