"""Finding the best optimum: varied starts, raced on as much of the data as is worth it."""

from contextlib import ExitStack
from copy import deepcopy
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from latentfit.ascent import ascend
from latentfit.batches import Batches
from latentfit.restarts import race
from latentfit.settings import Settings
from torch_hmm.chain import Chain
from torch_hmm.emissions.base import Emissions
from torch_hmm.emissions.rows import Rows
from torch_hmm.field import Field
from torch_hmm.guesses import guess
from torch_hmm.learning import Learner, weighted_sum
from torch_hmm.parameters import count_free, loosen, replace_tensors
from torch_hmm.priors import Priors
from torch_hmm.sequences import Sequences

_MOST_STARTS, _FEWEST_STARTS = 64, 6
_MOST_STARTS_ONE_BY_ONE = 8
# The steps × states, over all starts, that one iteration of the race should cover.
_WORK = 1_500_000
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
    starts: int | None,
    random: np.random.Generator,
) -> Learner:
    """A copy of `blank`, roughly fitted by EM from the best of many starts."""
    emissions, n_states = blank.emissions, blank.n_states
    together = emissions.separable and n_states > 1 and not list(emissions.without_closed_form())
    if starts is None:
        affordable = int(np.clip(_WORK // (data.n_steps * n_states), _FEWEST_STARTS, _MOST_STARTS))
        starts = affordable if together else min(affordable, _MOST_STARTS_ONE_BY_ONE)
    in_order = not blank.chain.raw_transitions.allowed.tril(-1).any()
    steps, weights, transitions = guess(emissions, data, starts, in_order, random)
    rows = data.rows.take(torch.from_numpy(steps)).to(blank.device)
    shares, moves = (
        torch.from_numpy(a).to(blank.device, blank.dtype) for a in (weights, transitions)
    )
    field: list[Learner] = []
    for chosen in [slice(None)] if together else range(starts):
        model = (Field if together else Learner)(*deepcopy((blank.chain, emissions)), blank.backend)
        if together:
            model.emissions.take(torch.arange(n_states, device=blank.device).repeat(starts))
            replace_tensors(model.chain, lambda t: t.expand(starts, *t.shape).clone())
        _set_transitions(model.chain, moves[chosen], data.n_steps / len(data))
        _set_emissions(model.emissions, rows, rows.per_row(shares[:, chosen].flatten(1)), random)
        loosen(model)
        field.append(model)
    copies = starts if together else 1
    batches = Batches(replace(data, step_bytes=data.step_bytes * copies), blank.device)
    tol, budget = max(settings.tol, _ROUGH_TOL), min(settings.max_iter, _ROUGH_ITERATIONS)
    rough = replace(settings, method="em", batch_size=None, tol=tol, max_iter=budget)
    with ExitStack() as stack:
        for model in field:
            stack.enter_context(model.with_priors(priors, data))
        winner = race(field, batches, rough, finalists=min(starts, 3 if together else 1))
    if together:
        replace_tensors(winner.chain, lambda tensor: tensor[0].clone())
    return winner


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
