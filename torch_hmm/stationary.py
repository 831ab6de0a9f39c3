"""The distribution that a chain settles into, and the M-step of a chain that starts in it."""

import torch
from torch import Tensor

from latentfit.errors import InputError
from torch_hmm.parameters import constants

_ROUNDS = 2
_STRIDES = (0.0, 1.0, 1 / 4, 1 / 32)


def _system(transitions: Tensor) -> Tensor:
    size = transitions.shape[-1]
    return torch.eye(size, dtype=transitions.dtype, device=transitions.device) - transitions + 1


def solve(transitions: Tensor) -> Tensor:
    """The δ [..., K] with δ = δ @ transitions, which must be unique; differentiable."""
    system = _system(transitions.double())
    found = torch.linalg.solve_ex(system.mT, torch.ones_like(system[..., :1]))[0][..., 0]
    return found.to(transitions.dtype).clamp_min(torch.finfo(transitions.dtype).tiny)


def require_unique(transitions: Tensor) -> None:
    """Refuse a chain [K, K] unless some state can be reached from all the others."""
    size = len(transitions)
    reach = (transitions > 0) | torch.eye(size, dtype=torch.bool, device=transitions.device)
    for _ in range(size.bit_length()):
        if reach.all(0).any():
            return
        reach = reach.float() @ reach.float() > 0
    if not reach.all(0).any():
        raise InputError(
            "the chain has no single stationary distribution: it has groups of states that "
            "never reach one another"
        )


def improve(transitions: Tensor, firsts: Tensor, moves: Tensor) -> Tensor:
    """Transitions [..., K, K] that raise Σ firsts · log δ + Σ moves · log transitions.

    Each round adds to the counts of moves the pull of the first states on each transition, and
    takes the best of a few strides towards the result, one of which stays put.
    """
    transitions, firsts, moves = transitions.double(), firsts.double(), moves.double()
    strides = constants(_STRIDES, transitions).view(-1, *[1] * transitions.ndim)
    for _ in range(_ROUNDS):
        shares = solve(transitions)
        values = torch.linalg.solve_ex(_system(transitions), (firsts / shares)[..., None])[0]
        pulls = shares[..., None] * (values - values.amin(-2, keepdim=True)).mT
        counts = moves + transitions * pulls
        totals = counts.sum(-1, keepdim=True)
        target = torch.where(totals > 0, counts / totals, transitions)
        candidates = torch.lerp(transitions, target.nan_to_num(0), strides)
        fits = torch.xlogy(moves, candidates).sum((-2, -1))
        fits = (fits + torch.xlogy(firsts, solve(candidates)).sum(-1)).nan_to_num(-torch.inf)
        transitions = candidates.take_along_dim(fits.argmax(0)[None, ..., None, None], 0)[0]
    return transitions
