"""Processes that fit one model together, through `torch.distributed`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import nn

from latentfit.devices import Device, resolve_device
from latentfit.errors import InputError
from latentfit.model import Statistics

Value = TypeVar("Value")


@contextmanager
def launch(device: Device = "auto") -> Iterator[torch.device]:
    """Join the other ranks where torchrun started this process, and yield its device."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1 or dist.is_initialized():
        yield resolve_device(device)
        return
    on_gpu = resolve_device(device).type == "cuda"
    if on_gpu:
        device = resolve_device(f"cuda:{os.environ.get('LOCAL_RANK', '0')}")
        torch.cuda.set_device(device)
    dist.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo")
    try:
        yield resolve_device(device)
    finally:
        dist.destroy_process_group()


def world_size() -> int:
    return dist.get_world_size() if dist.is_available() and dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if world_size() > 1 else 0


def leads() -> bool:
    """Whether this is the process that should print and write: rank 0, or the only one."""
    return rank() == 0


def gather(value: Value) -> list[Value]:
    """Every rank's `value`, on every rank."""
    if world_size() == 1:
        return [value]
    values: list[Any] = [None] * world_size()
    dist.all_gather_object(values, value)
    return values


def on_any_rank(flag: bool) -> bool:
    """Whether any rank has set the flag. It travels by gloo, which leaves the GPU running."""
    if world_size() == 1:
        return flag
    count = torch.tensor(int(flag), device="cpu" if "gloo" in dist.get_backend() else "cuda")
    dist.all_reduce(count)
    return bool(count)


def require_agreement(agreed: bool) -> None:
    if not agreed:
        raise InputError(
            "the ranks hold different data or models: give every rank the whole data set and "
            "the same arguments, and each takes its own share"
        )


def share_parameters(model: nn.Module) -> None:
    """Give every rank the state of rank 0's model."""
    state = model.state_dict()
    layouts = gather([(name, tensor.shape, tensor.dtype) for name, tensor in state.items()])
    require_agreement(all(layout == layouts[0] for layout in layouts))
    state = {name: tensor.contiguous() for name, tensor in state.items()}
    for tensor in state.values():
        dist.broadcast(tensor, 0)
    model.load_state_dict(state)


class AllReduce:
    """Sums statistics over the ranks. A rank that lacks one, having no such data, adds zeros."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._alone = world_size() == 1
        self._layout: dict[str, tuple[torch.Size, torch.dtype]] = {}

    def __call__(self, totals: Statistics) -> None:
        if self._alone:
            return
        if not self._layout:
            for layout in gather({name: (t.shape, t.dtype) for name, t in totals.items()}):
                self._layout |= layout
        if unknown := totals.keys() - self._layout.keys():
            raise RuntimeError(f"statistics {sorted(unknown)} were not in the first iteration")
        for name, (shape, dtype) in self._layout.items():
            total = torch.zeros(shape, dtype=dtype, device=self._device)
            if name in totals:
                total.copy_(totals[name])
            dist.all_reduce(total)
            totals[name] = total
