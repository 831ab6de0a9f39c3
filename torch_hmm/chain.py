"""The Markov chain of hidden states: its start, its transitions and its end."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from latentfit.errors import InputError, check_limit
from torch_hmm import stationary
from torch_hmm.emissions.base import Sums
from torch_hmm.inputs import Values, as_numbers, refuse_cells
from torch_hmm.limits import MAX_STATES, check_count
from torch_hmm.lookup import registered
from torch_hmm.parameters import Scaled, Simplex, as_floats, ones, require, unify
from torch_hmm.priors import Priors

STATIONARY = "stationary"
LEFT_TO_RIGHT = "left-to-right"


class Scores(NamedTuple):
    """Log probabilities: [K], [K, K] or with covariates [N, K, K], and [K] or None."""

    start: Tensor
    transitions: Tensor
    end: Tensor | None


class Chain(nn.Module):
    """The arguments are those of `HMM`. Raced starts give every tensor a leading axis R.

    End probabilities are one more column of the transitions. With covariates z, the logits of the
    transitions gain (z - centre) @ slopes.
    """

    raw_start: Simplex = registered("raw_start")
    raw_transitions: Simplex = registered("raw_transitions")
    centre: Tensor

    def __init__(self, start: Any, transitions: Any, end: Any = None, slopes: Any = None) -> None:
        super().__init__()
        check_limit(
            "states", len(transitions) if hasattr(transitions, "__len__") else 0, MAX_STATES
        )
        matrix = as_floats(transitions, "transitions")
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            advice = "; to change with time, they take covariates, or use torch_hmm.ops" * (
                matrix.ndim == 3
            )
            raise InputError(f"transitions must be [K, K], not {list(matrix.shape)}{advice}")
        self.n_states, self.has_end = len(matrix), end is not None
        self.is_stationary = isinstance(start, str) and start == STATIONARY
        if self.is_stationary + self.has_end + (slopes is not None) > 1:
            raise InputError("a stationary start, end probabilities and covariates do not combine")
        if not self.is_stationary:
            self.raw_start = Simplex(self._vector(start, "start"), "start")
        if end is not None:
            matrix = torch.cat([matrix, self._vector(end, "end").to(matrix.device)[:, None]], 1)
        self.raw_transitions = Simplex(matrix, "transitions" + " plus end" * self.has_end)
        if self.is_stationary:
            stationary.require_unique(matrix)
        self.n_covariates = 0
        if slopes is not None:
            self._add_slopes(as_floats(slopes, "slopes"))
        self._pseudo_counts: dict[str, Tensor] = {}
        unify(self)

    def _vector(self, value: Any, name: str) -> Tensor:
        vector = as_floats(value, name)
        if vector.shape != (self.n_states,):
            raise InputError(f"{name} must be [{self.n_states}], not {list(vector.shape)}")
        return vector

    def _add_slopes(self, slopes: Tensor) -> None:
        """Make the transitions depend on C covariates, through `slopes` [C, K, K]."""
        if slopes.ndim != 3 or slopes.shape[1:] != (self.n_states, self.n_states):
            raise InputError(f"slopes must be [C, {self.n_states}, {self.n_states}]")
        self.n_covariates, self.raw_slopes = len(slopes), Scaled(slopes)
        self.register_buffer("centre", slopes.new_zeros(len(slopes)))

    @classmethod
    def blank(
        cls,
        n_states: int,
        allowed: Any = None,
        stationary: bool = False,
        end: bool = False,
        n_covariates: int = 0,
    ) -> Self:
        """A chain that is uniform over what `allowed`, [K, K] or "left-to-right", permits."""
        check_count("states", n_states, MAX_STATES)
        start, moves = ones(n_states), ones(n_states, n_states)
        if isinstance(allowed, str):
            if allowed != LEFT_TO_RIGHT:
                raise InputError(f"allowed must be a matrix or {LEFT_TO_RIGHT!r}, not {allowed!r}")
            start[1:], moves = 0, moves.triu().tril(1)
        elif allowed is not None:
            moves = (as_floats(allowed, "allowed").cpu() != 0).double()
            if moves.shape != (n_states, n_states) or not moves.any(1).all():
                raise InputError(f"allowed must be [{n_states}, {n_states}], with no empty row")
        totals = moves.sum(1) + end
        return cls(
            STATIONARY if stationary else start / start.sum(),
            moves / totals[:, None],
            1 / totals if end else None,
            0 * ones(n_covariates, n_states, n_states) if n_covariates else None,
        )

    def options(self) -> dict[str, Any]:
        """The keywords with which `blank` gives this shape."""
        return {
            "stationary": self.is_stationary,
            "end": self.has_end,
            "n_covariates": self.n_covariates,
        }

    def n_free(self) -> int:
        free = self.raw_transitions.n_free() + (
            0 if self.is_stationary else self.raw_start.n_free()
        )
        if self.n_covariates and not self.raw_slopes.frozen:
            free += self.n_covariates * int((self.raw_transitions.allowed.sum(-1) - 1).sum())
        return free

    def prepare(self, covariates: Values | None, offsets: Tensor | None) -> Tensor | None:
        """Check packed covariates [N, C]."""
        given = 0 if covariates is None else covariates.shape[1]
        if given != self.n_covariates:
            raise InputError(
                f"the transitions depend on {self.n_covariates} covariates, and {given} are given"
            )
        if covariates is None:
            return None
        numbers = as_numbers(covariates, offsets).to(self.centre.dtype)
        refuse_cells(
            ~numbers.isfinite(), numbers, offsets, "cannot be a covariate; none may be missing"
        )
        return numbers

    def scores(self, covariates: Tensor | None = None) -> Scores:
        """With no `covariates` [N, C], the transitions are those at the centre."""
        if covariates is None:
            moves = self.raw_transitions.log()
        else:
            effects = torch.tensordot(covariates - self.centre, self.raw_slopes.value(), 1)
            moves = (self.raw_transitions.logits + effects).log_softmax(-1)
        if self.has_end:
            return Scores(self.raw_start.log(), moves[..., :-1], moves[..., -1])
        start = stationary.solve(moves.exp()).log() if self.is_stationary else self.raw_start.log()
        return Scores(start, moves, None)

    def scores_at(self, covariates: Values | None, offsets: Tensor | None = None) -> Scores:
        """`scores` of packed covariates that are yet to be checked."""
        checked = self.prepare(covariates, offsets)
        return self.scores(None if checked is None else checked.to(self.centre.device))

    def estimates(self) -> dict[str, Tensor]:
        """The parameters by their usual names. Slopes are on the log odds against staying."""
        start, transitions, end = self.scores()
        found = {"start": start.exp(), "transitions": transitions.exp()}
        if end is not None:
            found["end"] = end.exp()
        if self.n_covariates:
            slopes = self.raw_slopes.value()
            relative = slopes - slopes.diagonal(dim1=1, dim2=2)[:, :, None]
            found["slopes"] = relative * self.raw_transitions.allowed
        return found

    def adapt(self, covariates: Tensor) -> None:
        """Measure the slopes from the covariates' means and in their units; nothing else moves."""
        slopes, logits = self.raw_slopes.value(), self.raw_transitions.logits
        if logits.requires_grad:
            centre = covariates.mean(0).to(slopes.device)
            logits.add_(torch.tensordot(centre - self.centre, slopes, 1))
            self.centre.copy_(centre)
        spread = covariates.std(0, correction=0).to(slopes.device)
        self.raw_slopes.rebase(slopes, 1 / spread.where(spread > 0, 1)[:, None, None])

    def set_prior(self, priors: Priors | None) -> None:
        self._pseudo_counts = {}
        for name in ("start", "transitions") if priors else ():
            counts = as_floats(getattr(priors, name), f"the prior on the {name}")
            require(counts >= 0, counts, f"the prior on the {name} ", "0 or more")
            if not counts.any():
                continue
            like = self.raw_transitions.logits
            shape = like.shape[-2:-1] if name == "start" else like.shape[-2:]
            if counts.ndim and counts.shape != shape:
                raise InputError(f"the prior on the {name} must be a number or {list(shape)}")
            rows = getattr(self, f"raw_{name}", None)
            allowed = rows.allowed.reshape(-1, *shape)[0] if rows else like.new_ones(shape)
            self._pseudo_counts[name] = counts.to(like) * allowed

    def log_prior(self) -> Tensor | float:
        total: Tensor | float = 0.0
        for name, counts in self._pseudo_counts.items():
            logs = self.scores().start if name == "start" else self.raw_transitions.log()
            total = total + (logs.where(counts > 0, 0) * counts).flatten(-counts.ndim).sum(-1)
        return total

    def m_step(self, sums: Sums) -> None:
        """The closed-form updates, from the expected counts "start" and "transitions"."""
        counts = {name: sums[name] for name in ("start", "transitions") if name in sums}
        for name in counts.keys() & self._pseudo_counts.keys():
            counts[name] = counts[name] + self._pseudo_counts[name]
        if self.is_stationary:
            rows = self.raw_transitions
            rows.assign(stationary.improve(rows.probs(), counts["start"], counts["transitions"]))
            return
        self.raw_start.assign(counts["start"])
        if not self.n_covariates:
            self.raw_transitions.assign(counts["transitions"])

    def without_closed_form(self) -> Iterable[nn.Parameter]:
        return (self.raw_transitions.logits, self.raw_slopes.steps) if self.n_covariates else ()

    @torch.no_grad()
    def reorder(self, order: Tensor) -> None:
        """Renumber the states, so that state k is what `order[k]` was."""
        columns = torch.cat([order, order.new_full((int(self.has_end),), self.n_states)])
        for name, tensor in self.state_dict().items():
            if name.startswith("raw_start"):
                tensor.copy_(tensor[order])
            elif name != "centre":
                tensor.copy_(tensor[..., order, :][..., columns])
