"""Finding the best optimum: varied starts, raced on as much of the data as is worth it."""

from contextlib import ExitStack
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from latentfit.ascent import ascend
from latentfit.batches import Batches
from latentfit.interruption import interruption
from latentfit.restarts import race
from latentfit.settings import Settings
from torch_hmm.chain import Chain
from torch_hmm.emissions.base import Emissions
from torch_hmm.emissions.rows import Rows
from torch_hmm.field import Field
from torch_hmm.guesses import Guesses, Survey, guess
from torch_hmm.learning import Learner, weighted_sum
from torch_hmm.momentum import MomentumEM
from torch_hmm.parameters import count_free, loosen, replace_tensors
from torch_hmm.priors import Priors
from torch_hmm.rearranging import rearrange
from torch_hmm.sequences import Sequences

_MOST_STARTS, _FEWEST_STARTS = 64, 6
_MOST_STARTS_ONE_BY_ONE = 8
# The steps × states, over all starts, that one iteration of the race should cover.
_WORK = 600_000
_TRIES_FOR_A_STATE, _CLEAR_GAIN = 4, 0.1
DEBUG, FIRST, SURV = False, 8, 0.4
# The race only picks the start, which is then fitted to the end.
_ROUGH_TOL, _ROUGH_ITERATIONS = 1e-2, 300
_RACED_STEPS, _WINDOW = 100_000, 1_000


def excerpt(model: Learner, data: Sequences, whole: bool, random: np.random.Generator) -> Sequences:
    """The data, or where it is long enough to be worth it, windows of it or `whole` sequences."""
    wanted = max(_RACED_STEPS, 20 * count_free(model))
    if data.n_steps <= 2 * wanted:
        return data
    bounds = data.bounds
    if not whole:
        cuts = np.arange(0, data.n_steps, _WINDOW)
        inside_long = np.diff(bounds)[np.searchsorted(bounds, cuts, "right") - 1] > 2 * _WINDOW
        bounds = np.union1d(bounds, cuts[inside_long])
    n_windows = len(bounds) - 1
    count = -(-n_windows * wanted // data.n_steps)
    chosen = np.unique(((np.arange(count) + random.random(count)) * n_windows / count).astype(int))
    return data.windows(bounds[chosen], np.diff(bounds)[chosen])


@torch.no_grad()
def best_start(
    blank: Learner,
    data: Sequences,
    settings: Settings,
    priors: Priors | None,
    restarts: int | None,
    random: np.random.Generator,
) -> Learner:
    """A copy of `blank`, roughly fitted by EM from the best of many starts."""
    n_states, allowed = blank.n_states, blank.chain.raw_transitions.allowed
    count = restarts or int(
        np.clip(_WORK // (data.n_steps * n_states), _FEWEST_STARTS, _MOST_STARTS)
    )
    if not restarts and not _fit_together(blank):
        count = min(count, _MOST_STARTS_ONE_BY_ONE)
    tol, budget = max(settings.tol, _ROUGH_TOL), min(settings.max_iter, _ROUGH_ITERATIONS)
    rough = replace(settings, method="em", batch_size=None, tol=tol, max_iter=budget)
    survey = Survey.of(blank.emissions, data, random)
    guesses = guess(survey, data, count, n_states, in_order=not allowed.tril(-1).any())
    best = _race(blank, guesses, data, rough, priors, random)
    interchangeable = data.labels is None and bool(allowed.all())
    if count == 1 or n_states < 3 or not interchangeable or _has_gradient_step(blank):
        return best
    failures = 0
    for _ in range(n_states):
        if interruption.pending or failures * count >= n_states * _TRIES_FOR_A_STATE:
            break
        guesses = rearrange(best, survey, data, min(count, n_states * _TRIES_FOR_A_STATE))
        rival = _race(blank, guesses, data, rough, priors, random)
        failures = 0 if _rank(rival, 0) > _rank(best, _CLEAR_GAIN) else failures + 1
        if DEBUG:
            print("   ", _rank(best, 0), _rank(rival, 0), rival.report.iterations)
        best = max(best, rival, key=lambda model: _rank(model, 0))
    return best


def _rank(model: Learner, bonus: float) -> tuple[bool, float]:
    assert model.report is not None
    return not any(model.degenerate()), model.report.objectives[0] + bonus


def _has_gradient_step(model: Learner) -> bool:
    return bool(list(model.emissions.without_closed_form()))


def _fit_together(model: Learner) -> bool:
    return model.emissions.separable and model.n_states > 1 and not _has_gradient_step(model)


def _race(
    blank: Learner,
    guesses: Guesses,
    data: Sequences,
    settings: Settings,
    priors: Priors | None,
    random: np.random.Generator,
) -> Learner:
    count, together = len(guesses.transitions), _fit_together(blank)
    rows = data.rows.take(torch.from_numpy(guesses.steps)).to(blank.device)
    shares, moves = (torch.from_numpy(a).to(blank.device, blank.dtype) for a in guesses[1:])
    field: list[Learner] = []
    for chosen in [slice(None)] if together else range(count):
        parts = deepcopy((blank.chain, blank.emissions))
        model = (Field if together else Learner)(*parts, blank.backend)
        if together:
            model.emissions.take(torch.arange(blank.n_states, device=blank.device).repeat(count))
            replace_tensors(model.chain, lambda t: t.expand(count, *t.shape).clone())
        _set_transitions(model.chain, moves[chosen], data.n_steps / len(data))
        _set_emissions(model.emissions, rows, rows.per_row(shares[:, chosen].flatten(1)), random)
        loosen(model)
        field.append(model)
    copies = count if together else 1
    batches = Batches(replace(data, step_bytes=data.step_bytes * copies), blank.device)
    with ExitStack() as stack:
        for model in field:
            stack.enter_context(model.with_priors(priors, data))
        finalists = min(count, 2 if together else 1)
        winner = race(
            field,
            batches,
            settings,
            first_round=FIRST,
            survival=SURV,
            finalists=finalists,
            solver=MomentumEM,
        )
    if together:
        replace_tensors(winner.chain, lambda tensor: tensor[0].clone())
    alone = Learner(winner.chain, winner.emissions, blank.backend)
    alone.report = winner.report
    return alone


def _set_transitions(chain: Chain, moves: Tensor, mean_length: float) -> None:
    moves = moves * chain.raw_transitions.allowed[..., : chain.n_states]
    if chain.has_end:
        moves = torch.cat([moves, moves.sum(-1, keepdim=True) / mean_length], -1)
    chain.raw_transitions.assign(moves)


def _set_emissions(
    emissions: Emissions, rows: Rows, weights: Tensor, random: np.random.Generator
) -> None:
    emissions.initialise(rows, weights, random)
    ascend(
        emissions.without_closed_form(), lambda: weighted_sum(emissions.forward(rows), weights), 30
    )
