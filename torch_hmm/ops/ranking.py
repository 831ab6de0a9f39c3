"""The n best paths, in O(n N K) time after one Viterbi sweep.

Read from its end, any path follows a better one, leaves it at one step (its detour), and takes the
best way back from there. So the next best path is always a detour from one already found, at a
step before that one's own detour.
"""

import math
from typing import Unpack

import torch
from torch import Tensor

from latentfit.errors import InputError
from torch_hmm.ops import library
from torch_hmm.ops.paths import score_states
from torch_hmm.ops.problem import Options, Problem, pose
from torch_hmm.ops.results import Paths


@torch.no_grad()
def n_best(
    start: Tensor,
    transitions: Tensor,
    emissions: Tensor,
    offsets: Tensor | None = None,
    *,
    n: int,
    **options: Unpack[Options],
) -> Paths:
    """Each sequence's `n` most probable paths [n, N] and their scores [n, B], best first.

    Where a sequence has fewer possible paths, the remaining scores are -inf.
    """
    if n < 1:
        raise InputError(f"n must be at least 1, not {n}")
    ranking = _Ranking(pose(start, transitions, emissions, offsets, **options), n)
    for rank in range(1, n):
        ranking.extend(rank)
    return Paths(ranking.states, ranking.scores.to(ranking.messages.dtype))


class _Ranking:
    """The paths found so far. A detour is the number step · K + state."""

    def __init__(self, problem: Problem, n: int) -> None:
        self.problem = problem
        self.messages, _ = library.sweep(problem, "filtered", False, True)
        self.owners, self.lasts = problem.owners(), problem.bounds()[1:] - 1
        self.steps = torch.arange(problem.n_steps, device=self.owners.device)
        self.sequences = torch.arange(problem.n_sequences, device=self.owners.device)
        self.matrix_after = problem.matrix_index().roll(-1)

        self.states = self._backtrack(self.messages).repeat(n, 1)
        self.scores = score_states(problem, self.states[0]).double().repeat(n, 1)
        # How each path arose; the best counts as a detour past the end from no parent.
        self.parents = torch.full_like(self.scores, -1, dtype=torch.int64)
        self.detours = torch.full_like(self.parents, self.messages.numel())
        # Each path's best detour not yet taken, and the score that it would give.
        self.offers = torch.zeros_like(self.parents)
        self.offered_scores = torch.full_like(self.scores, -math.inf)
        self._make_offer(torch.zeros_like(self.sequences))

    def extend(self, rank: int) -> None:
        """Take each sequence's best offer as its path of this rank."""
        self.scores[rank], parents = self.offered_scores.max(0)
        detours = self.offers[parents, self.sequences]
        self.parents[rank], self.detours[rank] = parents, detours

        states = self.problem.n_states
        forced = self.states[parents[self.owners], self.steps]
        forced[detours // states] = detours % states
        only_forced = torch.full_like(self.messages, -math.inf).scatter_(1, forced[:, None], 0)
        free = self.steps < (detours // states)[self.owners]
        self.states[rank] = self._backtrack(torch.where(free[:, None], self.messages, only_forced))
        self._make_offer(parents)
        self._make_offer(torch.full_like(parents, rank))

    def _backtrack(self, messages: Tensor) -> Tensor:
        problem = self.problem._replace(emissions=messages, emission_index=None)
        return library.backtrack(problem, False)

    def _make_offer(self, ranks: Tensor) -> None:
        """Find the best open detour from one path [B] of each sequence."""
        chosen, states = (ranks, self.sequences), self.problem.n_states
        step_gains, step_states = self._gains(ranks).max(1)
        gains = step_gains.new_full(ranks.shape, -math.inf)
        gains.scatter_reduce_(0, self.owners, step_gains, "amax")
        best_steps = torch.where(step_gains == gains[self.owners], self.steps, self.steps[-1])
        steps = self.lasts.scatter_reduce(0, self.owners, best_steps, "amin")
        self.offers[chosen] = steps * states + step_states[steps]
        self.offered_scores[chosen] = self.scores[chosen] + gains

    def _gains(self, ranks: Tensor) -> Tensor:
        """The change in score [N, K] by each detour from those paths; -inf if it is not open."""
        problem, states = self.problem, self.problem.n_states
        path = self.states[ranks[self.owners], self.steps]
        onward = problem.matrices()[self.matrix_after, :, path.roll(-1)]
        onward[self.lasts] = 0 if problem.end is None else problem.end
        through = self.messages + onward
        gains = (through - through.gather(1, path[:, None])).nan_to_num(-math.inf, 0, -math.inf)
        gains.scatter_(1, path[:, None], -math.inf)
        own_steps = self.detours[ranks, self.sequences] // states
        gains.masked_fill_((self.steps >= own_steps[self.owners])[:, None], -math.inf)
        # Other paths' detours are pointed at a step of the path itself, which is closed anyway.
        taken = torch.where(self.parents == ranks, self.detours, path[0])
        return gains.view(-1).index_fill_(0, taken.flatten(), -math.inf).view_as(gains)
