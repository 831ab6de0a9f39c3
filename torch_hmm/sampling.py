"""Drawing states and observations from a model."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from latentfit.errors import check_limit
from torch_hmm import ops
from torch_hmm.inputs import Layout, Lengths, Observations, PerStep, offsets_of
from torch_hmm.learning import Learner
from torch_hmm.limits import MAX_DRAWN_VALUES


@contextmanager
def seeded(seed: int | None, device: torch.device) -> Iterator[None]:
    """Draw from this seed and leave PyTorch's random state as it was; with None, draw from that."""
    gpus = [device.index] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus, enabled=seed is not None):
        if seed is not None:
            source = torch.cuda.default_generators[gpus[0]] if gpus else torch.default_generator
            source.manual_seed(seed)
        yield


def check_size(n_steps: int, width: int) -> None:
    """Refuse to make too many steps that take `width` values each."""
    check_limit("steps to make", n_steps, MAX_DRAWN_VALUES // width)


@torch.no_grad()
def sample(
    model: Learner, steps: int | Lengths, covariates: Observations, seed: int | None
) -> tuple[PerStep, PerStep]:
    """Observations and states for one length, or for each of a list of lengths."""
    alone = not hasattr(steps, "__len__")
    lengths: Any = [steps] if alone else steps
    check_size(sum(map(int, lengths)), model.n_states + model.emissions.n_columns)
    offsets = offsets_of(lengths)
    layout = Layout("one" if alone else "list", int(offsets[-1]), offsets)
    inputs = None if covariates is None else layout.pack(covariates, "covariates")
    start, transitions, _ = model.chain.scores_at(inputs, offsets)
    with seeded(seed, model.device):
        states = draw_states(model, start, transitions, offsets)
        if model.chain.has_end:
            running = states < model.n_states
            states, offsets = states[running], pad(running.cumsum(0), (1, 0)).cpu()[offsets]
        drawn = model.emissions.decode(draw_observations(model, states, offsets, None))
    spans = [slice(*pair) for pair in pairwise(offsets.tolist())]
    values: Any = drawn if drawn.shape[1] > 1 else drawn[:, 0]
    if drawn.shape[1] == 1 and not isinstance(values, Tensor):
        values = values.tolist()
    return (values, states) if alone else ([values[s] for s in spans], [states[s] for s in spans])


def draw_states(
    model: Learner, start: Tensor, transitions: Tensor, offsets: Tensor, index: Tensor | None = None
) -> Tensor:
    """States [N] from log scores, as for `ops.sample_chain`; K at the steps after the end."""
    if model.chain.has_end:
        start, transitions = (
            _with_remainder(start),
            _with_remainder(pad(transitions, (0, 0, 0, 1), value=-torch.inf)),
        )
    return ops.sample_chain(
        start, transitions, offsets, transition_index=index, backend=model.backend
    )


def _with_remainder(log_probs: Tensor) -> Tensor:
    remainder = (1 - log_probs.exp().sum(-1, keepdim=True)).clamp_min(0)
    return torch.cat([log_probs, remainder.log()], -1)


def draw_observations(
    model: Learner, states: Tensor, offsets: Tensor, past: Tensor | None
) -> Tensor:
    """Observations [N, D] for `states` [N], in sequences that follow `past` [B, memory, D]."""
    emissions, device = model.emissions, states.device
    if past is None:
        shape = (len(offsets) - 1, emissions.memory, emissions.n_columns)
        past = torch.full(shape, torch.nan, dtype=model.dtype, device=device)
    return emissions.draw_after(states, offsets, past)
