"""Random paths. With Gumbel noise on the messages, backtracking draws where it would maximise."""

from typing import Unpack

import torch
from torch import Tensor

from latentfit.errors import InputError
from latentfit.settings import Backend
from torch_hmm.ops import library
from torch_hmm.ops.problem import Options, Problem, pose

_NOISE_AT_ONCE = 2**22


@torch.no_grad()
def sample_paths(
    start: Tensor,
    transitions: Tensor,
    emissions: Tensor,
    offsets: Tensor | None = None,
    *,
    n: int = 1,
    generator: torch.Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """`n` independent draws of each sequence's states from their posterior, shaped [n, N]."""
    if n < 1:
        raise InputError(f"n must be at least 1, not {n}")
    problem = pose(start, transitions, emissions, offsets, **options)
    filtered, _ = library.sweep(problem, "filtered", False, False)
    together = max(1, _NOISE_AT_ONCE // filtered.numel())
    draws = []
    for done in range(0, n, together):
        messages = filtered.expand(min(together, n - done), -1, -1)
        noisy = _gumbel(messages.shape, filtered, generator).add_(messages)
        draws.append(library.backtrack(_side_by_side(problem, noisy), False))
    return torch.cat(draws).view(n, -1)


@torch.no_grad()
def sample_chain(
    start: Tensor,
    transitions: Tensor,
    offsets: Tensor,
    *,
    transition_index: Tensor | None = None,
    generator: torch.Generator | None = None,
    backend: Backend = "auto",
) -> Tensor:
    """States [N] drawn from the chain alone. Each row of the scores is normalised first."""
    like = start.to(torch.promote_types(start.dtype, torch.float32))
    noise = _gumbel((int(offsets[-1]), start.shape[-1]), like, generator)
    problem = pose(start, transitions, noise, offsets, None, None, transition_index, backend)
    return library.backtrack(problem, True)


def _gumbel(shape: tuple[int, ...], like: Tensor, generator: torch.Generator | None) -> Tensor:
    uniform = like.new_empty(shape).uniform_(generator=generator)
    return uniform.clamp_(min=torch.finfo(like.dtype).tiny).log_().neg_().log_().neg_()


def _side_by_side(problem: Problem, messages: Tensor) -> Problem:
    """The problem's sequences once for each set of messages [n, N, K], which replace emissions."""
    copies, steps, _ = messages.shape
    offsets = problem.offsets
    if offsets is None:
        offsets = torch.tensor([0, steps], device="cpu")
    ends = offsets[1:] + steps * torch.arange(copies, device=offsets.device)[:, None]
    end, varying = problem.end, problem.transitions.dim() == 3
    return problem._replace(
        emissions=messages.flatten(0, 1),
        end=None if end is None else end.expand(problem.n_sequences, -1).repeat(copies, 1),
        offsets=torch.cat([offsets[:1], ends.flatten()]),
        emission_index=None,
        transition_index=problem.matrix_index().repeat(copies) if varying else None,
    )
