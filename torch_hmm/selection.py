"""Choosing the number of states."""

from collections.abc import Iterable
from typing import Literal, NamedTuple, Unpack, get_args

import numpy as np
import torch

from latentfit.errors import InputError, check_choice
from latentfit.interruption import interruption
from latentfit.progress import bar
from torch_hmm import diagnostics
from torch_hmm.inputs import Observations
from torch_hmm.limits import check_states_for
from torch_hmm.model import HMM
from torch_hmm.priors import Priors
from torch_hmm.sequences import Sequences
from torch_hmm.summary import format_table
from torch_hmm.training import Families, Options, Recipe, warn_of_piles

Criterion = Literal["bic", "aic", "held-out"]

_FOLD = 5
# Without a prior, one event that the kept data lacks would make the held-out data impossible.
_SMOOTHING = Priors(start=0.1, transitions=0.01, emissions=0.01)


class Candidate(NamedTuple):
    """`held_out` is the log-likelihood of a fifth of the data under a fit to the rest."""

    model: HMM
    log_likelihood: float
    aic: float
    bic: float
    held_out: float | None


class Choice(NamedTuple):
    """The chosen model, fitted to all the data, and every candidate. Prints as a table."""

    model: HMM
    candidates: list[Candidate]

    def __str__(self) -> str:
        header = ["states", "parameters", "log-likelihood", "AIC", "BIC", "held-out"]
        rows = []
        for model, *scores in self.candidates:
            remarks = ["chosen"] * (model is self.model) + ["collapsed"] * any(model.degenerate())
            figures = [f"{score:.2f}" for score in scores if score is not None]
            rows.append(
                [str(model.n_states), str(model.n_parameters), *figures, ", ".join(remarks)]
            )
        return format_table([*header[: len(rows[0]) - 1], ""], rows)


def choose(
    x: Observations,
    n_states: Iterable[int],
    emissions: Families = None,
    *,
    criterion: Criterion = "bic",
    **options: Unpack[Options],
) -> Choice:
    """`fit` each number of states and pick the best; one with a collapsed state comes last.

    "held-out" keeps back every fifth sequence, or with fewer than five, the last fifth of each.
    """
    check_choice("criterion", criterion, get_args(Criterion))
    counts = list(n_states)
    if not counts:
        raise InputError("give at least one number of states")
    recipe, candidates = Recipe(x, emissions, options), []
    for count in counts:
        check_states_for(count, recipe.layout.n_steps)
    with interruption:
        for count in bar(counts, "numbers of states", unit="fit", show=recipe.settings.progress):
            model, data = recipe.blank(count)
            recipe.train(model, data, recipe.options.get("priors"))
            held_out = _held_out(recipe, count) if criterion == "held-out" else None
            with torch.no_grad():
                scores = diagnostics.criteria(model, data.to(model.device))
            candidates.append(Candidate(model, **scores, held_out=held_out))
            if interruption.pending:
                break

    def rank(candidate: Candidate) -> tuple[bool, float]:
        loss = getattr(candidate, criterion) if candidate.held_out is None else -candidate.held_out
        return any(candidate.model.degenerate()), loss

    best = min(candidates, key=rank).model
    best.warn_of_faults(budgeted="max_iter" in options)
    warn_of_piles(best, data)
    return Choice(best, candidates)


def _held_out(recipe: Recipe, n_states: int) -> float:
    model, data = recipe.blank(n_states)
    kept = _kept(data)
    recipe.train(model, kept, recipe.options.get("priors") or _SMOOTHING)
    with torch.no_grad():
        whole, part = (model.log_likelihood(some.to(model.device)) for some in (data, kept))
    return (whole - part).item()


def _kept(data: Sequences) -> Sequences:
    firsts, lengths = data.bounds[:-1], np.diff(data.bounds)
    if len(data) >= _FOLD:
        chosen = np.arange(1, len(data) + 1) % _FOLD > 0
        return data.windows(firsts[chosen], lengths[chosen])
    if lengths.max() < _FOLD:
        raise InputError("there is too little data to hold any out")
    return data.windows(firsts, lengths - lengths // _FOLD)
