"""Choosing a device, and the implementation of the ops that runs on it."""

import os
from functools import cache
from importlib.util import find_spec
from typing import get_args

import torch

from latentfit.errors import InputError, check_choice
from latentfit.settings import Backend

Device = torch.device | str

_BACKENDS = get_args(Backend)


def resolve_device(device: Device) -> torch.device:
    """A device that exists here. "auto" is this process's GPU where there is one, else the CPU."""
    if device == "auto":
        device = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(device)
    except RuntimeError:
        raise InputError(f"unknown device {device!r}; use cpu, cuda or cuda:N") from None
    if device.type == "cpu":
        return device
    if device.type != "cuda":
        raise InputError(f"device {device} is not supported; use cpu, cuda or cuda:N")
    count = torch.cuda.device_count()
    if (device.index or 0) >= count:
        raise InputError(f"there is no device {device}: PyTorch sees {count} GPUs here")
    return device if device.index is not None else torch.device("cuda", torch.cuda.current_device())


@cache
def _has_triton() -> bool:
    return find_spec("triton") is not None


def resolve_backend(backend: Backend, device: torch.device) -> Backend:
    """The back end to run on `device`; "auto" becomes the fastest one there."""
    on_cpu = device.type == "cpu"
    if backend == "auto":
        if on_cpu:
            return "numba"
        return "triton" if device.type == "cuda" and _has_triton() else "torch"
    check_choice("backend", backend, _BACKENDS)
    if backend == "numba" and not on_cpu:
        raise InputError(f"the numba back end runs on the CPU, and the data is on {device}")
    if backend == "triton":
        if not _has_triton():
            raise InputError("the triton back end needs the triton package")
        if on_cpu and os.environ.get("TRITON_INTERPRET") != "1":
            raise InputError("the triton back end runs on CUDA, and the data is on the CPU")
    return backend
