"""Finding the best optimum: varied starts, raced on as much of the data as is worth it."""

from contextlib import ExitStack
from copy import deepcopy
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from latentfit.ascent import ascend
from latentfit.batches import Batches
from latentfit.errors import FitError
from latentfit.interruption import interruption
from latentfit.restarts import race
from latentfit.settings import Settings
from latentfit.splitting import split_evenly
from torch_hmm.chain import Chain
from torch_hmm.emissions.base import Emissions
from torch_hmm.emissions.rows import Rows
from torch_hmm.field import Field
from torch_hmm.guesses import Guesses, Survey, guess
from torch_hmm.learning import Learner, weighted_sum
from torch_hmm.momentum import MomentumEM
from torch_hmm.parameters import count_free, loosen
from torch_hmm.priors import Priors
from torch_hmm.rearranging import Rearranger
from torch_hmm.sequences import Sequences

_MOST_STARTS, _FEWEST_STARTS, _STARTS_FOR_A_STATE = 64, 6, 16
_MOST_STARTS_ONE_BY_ONE = 8
# The steps × states, over all starts, that one iteration of the race should cover.
_WORK = 600_000
# The steps × states of the starts that share one call of an op.
_MOST_TOGETHER = 1 << 22
# The multiplications in one iteration of every rearrangement, summed: what they may cost in all.
_REARRANGING_WORK, _FEWEST_REARRANGEMENTS = 4e8, 12
_CLEAR_GAIN = 0.1
# The race only picks the start, which is then fitted to the end.
_ROUGH_TOL, _ROUGH_ITERATIONS = 1e-2, 100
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
    most = min(_STARTS_FOR_A_STATE * n_states, _MOST_STARTS)
    affordable = int(np.clip(_WORK // (data.n_steps * n_states), _FEWEST_STARTS, most))
    count = restarts or (
        affordable if _separable(blank) else min(affordable, _MOST_STARTS_ONE_BY_ONE)
    )
    tol, budget = max(settings.tol, _ROUGH_TOL), min(settings.max_iter, _ROUGH_ITERATIONS)
    rough = replace(settings, method="em", batch_size=None, tol=tol, max_iter=budget)
    contest = partial(_race, blank, data, rough, priors, random)
    survey = Survey.of(blank.emissions, data, random)
    best = contest(guess(survey, data, count, n_states, in_order=not allowed.tril(-1).any()))
    interchangeable = data.labels is None and bool(allowed.all())
    if count == 1 or n_states < 3 or not interchangeable or _has_gradient_step(blank):
        return best
    tries = _REARRANGING_WORK / (data.n_steps * n_states * (n_states + 16))
    tries = max(min(tries, 4 * n_states**2), _FEWEST_REARRANGEMENTS) * max(count / affordable, 1)
    rearranger = Rearranger(best, survey, data)
    while tries > 0 and not rearranger.exhausted and not interruption.pending:
        guesses = rearranger.guess(count)
        tries -= len(guesses.transitions)
        try:
            rival = contest(guesses)
        except FitError:
            break
        if _rank(rival) > _rank(best, _CLEAR_GAIN):
            rearranger = Rearranger(rival, survey, data)
        best = max(best, rival, key=_rank)
    return best


def _rank(model: Learner, bonus: float = 0.0) -> tuple[bool, float]:
    assert model.report is not None
    return not any(model.degenerate()), model.report.objectives[0] + bonus


def _has_gradient_step(model: Learner) -> bool:
    return bool(list(model.emissions.without_closed_form()))


def _separable(model: Learner) -> bool:
    return model.emissions.separable and model.n_states > 1 and not _has_gradient_step(model)


def _race(
    blank: Learner,
    data: Sequences,
    settings: Settings,
    priors: Priors | None,
    random: np.random.Generator,
    guesses: Guesses,
) -> Learner:
    count = len(guesses.transitions)
    room = (
        _MOST_TOGETHER
        * (1 if blank.device.type == "cpu" else 16)
        // (data.n_steps * blank.n_states)
    )
    together = min(room, count) if _separable(blank) else 0
    rows = data.rows.take(torch.from_numpy(guesses.steps)).to(blank.device)
    shares, moves = (torch.from_numpy(a).to(blank.device, blank.dtype) for a in guesses[1:])
    field: list[Learner] = []
    for chosen in split_evenly(np.ones(count), -(-count // together)) if together else range(count):
        model = Learner(*deepcopy((blank.chain, blank.emissions)), blank.backend)
        if together:
            model = Field.of(model, len(moves[chosen]))
        _set_transitions(model.chain, moves[chosen], data.n_steps / len(data))
        _set_emissions(model.emissions, rows, rows.per_row(shares[:, chosen].flatten(1)), random)
        loosen(model)
        field.append(model)
    batches = Batches(replace(data, step_bytes=data.step_bytes * max(together, 1)), blank.device)
    with ExitStack() as stack:
        for model in field:
            stack.enter_context(model.with_priors(priors, data))
        finalists = min(count, 2 if together > 1 else 1)
        winner = race(
            field,
            batches,
            settings,
            first_round=8,
            survival=0.4,
            finalists=finalists,
            solver=MomentumEM,
        )
    return winner.only_start() if isinstance(winner, Field) else winner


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
