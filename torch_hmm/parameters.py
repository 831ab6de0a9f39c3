"""Constrained quantities, each held as an unconstrained parameter.

`assign` is the closed-form M-step's way to set one. It leaves alone a frozen parameter, and the
states that `where` excludes.
"""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from latentfit.errors import InputError, check_limit
from torch_hmm import kernels
from torch_hmm.kernels import Fusable, can_fuse
from torch_hmm.limits import MAX_PARAMETERS
from torch_hmm.lookup import registered

UNVISITED = 1e-12
"""A state whose expected count is below this keeps its parameters."""

_SUM_TOLERANCE = 2e-3
_LOOSE_FLOOR = -12.0
_MOST_FUSED_VALUES = 1 << 17


def as_floats(value: Any, name: str) -> Tensor:
    """A finite copy of an array, tensor or list. Lists and integers become float64."""
    if isinstance(value, Tensor):
        tensor = value.detach().clone(memory_format=torch.contiguous_format)
    else:
        try:
            single = getattr(value, "dtype", None) == np.float32
            tensor = torch.from_numpy(
                np.array(value, np.float32 if single else np.float64, order="C")
            )
        except (ValueError, TypeError, RuntimeError):
            raise InputError(f"{name} must be a rectangular array of numbers") from None
    if tensor.dtype != torch.float32:
        tensor = tensor.float() if tensor.dtype in (torch.half, torch.bfloat16) else tensor.double()
    if not tensor.numel():
        raise InputError(f"{name} is empty")
    if not tensor.isfinite().all():
        raise InputError(f"{name} holds NaN or an infinity")
    return tensor


def per_column(value: Any, name: str, like: Tensor | None = None) -> Tensor:
    """[K] or [K, D] as [K, D]. With `like`, in its shape and on its device; a number will do."""
    tensor = as_floats(value, name)
    if tensor.ndim > 2 or (like is None and tensor.ndim == 0):
        raise InputError(f"{name} must be [K] or [K, D], not {list(tensor.shape)}")
    columns = tensor[:, None] if tensor.ndim == 1 else tensor
    if like is None:
        return columns
    if tensor.ndim and columns.shape not in (like.shape, (len(like), 1)):
        raise InputError(
            f"{name} must be [{len(like)}] or {list(like.shape)}, not {list(tensor.shape)}"
        )
    columns = columns.to(like.device, like.dtype if tensor.ndim == 0 else None)
    return columns.expand(like.shape).contiguous()


def ones(*shape: int) -> Tensor:
    """The float64 ones from which blank parameters are made."""
    check_limit("parameters", math.prod(shape), MAX_PARAMETERS)
    return torch.ones(shape, dtype=torch.float64, device="cpu")


def constants(values: Sequence[float], like: Tensor) -> Tensor:
    """A vector in the dtype and on the device of `like`, made without waiting for that device."""
    return torch.tensor(values, dtype=like.dtype, device="cpu").to(like.device, non_blocking=True)


def require(holds: Tensor, values: Tensor, name: str, what: str) -> None:
    """Raise for the first of `values` of which `holds` is false."""
    if not holds.all():
        place = (~holds).nonzero()[0].tolist()
        raise InputError(f"{name}{place} is {values[tuple(place)].item():g}, but must be {what}")


def unify(module: nn.Module) -> None:
    """Bring parameters that were given apart to the widest dtype and to the GPU, if any is."""
    floats = [parameter for parameter in module.parameters() if parameter.is_floating_point()]
    device = max((parameter.device for parameter in floats), key=lambda d: d.type != "cpu")
    module.to(device, reduce(torch.promote_types, (parameter.dtype for parameter in floats)))


def assign(parameter: Tensor, value: Tensor, where: Tensor) -> None:
    if parameter.requires_grad:
        parameter.copy_(torch.where(where, value, parameter))


class Simplex(Fusable):
    """Rows of probabilities. Those given as zero are forbidden: no fit makes them positive."""

    logits: nn.Parameter = registered("logits", "_parameters")
    allowed: Tensor

    def __init__(self, probs: Tensor, name: str) -> None:
        super().__init__()
        require(probs >= 0, probs, name, "0 or more")
        sums = probs.sum(-1).reshape(-1)
        if len(wrong := ((sums - 1).abs() > _SUM_TOLERANCE).nonzero()):
            row = int(wrong[0])
            subject = f"row {row} of {name}" if probs.ndim > 1 else name
            raise InputError(f"{subject} sums to {sums[row]:.6g}, not 1")
        self.logits = nn.Parameter(probs.log())
        self.register_buffer("allowed", probs > 0)

    def _fusable(self, logits: Tensor) -> bool:
        return self.fused and can_fuse(logits) and logits.numel() <= _MOST_FUSED_VALUES

    def log(self) -> Tensor:
        logits = self.logits
        if not self._fusable(logits):
            return logits.log_softmax(-1)
        values = logits.numpy()
        logs = np.empty(values.shape, values.dtype)
        kernels.simplex.log_softmax(values.ravel(), values.shape[-1], logs.ravel())
        return torch.from_numpy(logs)

    def probs(self) -> Tensor:
        return self.logits.softmax(-1)

    def n_free(self) -> int:
        return int((self.allowed.sum(-1) - 1).sum()) if self.logits.requires_grad else 0

    def assign(self, counts: Tensor) -> None:
        """Make each row proportional to its counts."""
        logits = self.logits
        if self._fusable(logits) and logits.requires_grad and logits.is_contiguous():
            logs = logits.numpy()
            given = counts.numpy().astype(logs.dtype, copy=False).reshape(logs.size)
            kernels.simplex.log_shares(given, logs.shape[-1], UNVISITED, logs.ravel())
            return
        totals = counts.sum(-1, keepdim=True)
        assign(logits, (counts / totals).log_(), totals > UNVISITED)

    def loosen(self) -> None:
        """Lift the allowed probabilities that a fit has brought to zero, so that they can grow."""
        vanished = self.allowed & (self.log() < math.log(torch.finfo(self.logits.dtype).tiny))
        floor = self.logits.logsumexp(-1, keepdim=True) + _LOOSE_FLOOR
        assign(self.logits, floor - math.log(self.logits.shape[-1]), vanished)


class Positive(nn.Module):
    """Values of 0 or more."""

    def __init__(self, values: Tensor) -> None:
        super().__init__()
        self.logs = nn.Parameter(values.log())

    def value(self) -> Tensor:
        return self.logs.exp()

    def assign(self, values: Tensor, where: Tensor) -> None:
        assign(self.logs, values.log().to(self.logs.dtype), where)

    def loosen(self) -> None:
        """Lift the values that a fit has brought to zero, so that they can grow."""
        assign(self.logs, torch.full_like(self.logs, _LOOSE_FLOOR), self.logs.isinf())


class Scaled(nn.Module):
    """Real values, as `anchor + unit × steps`, so that a gradient step suits any units of data."""

    anchor: Tensor
    unit: Tensor

    def __init__(self, values: Tensor) -> None:
        super().__init__()
        self.steps = nn.Parameter(torch.zeros_like(values))
        self.register_buffer("anchor", values.clone())
        self.register_buffer("unit", torch.ones_like(values))

    @property
    def frozen(self) -> bool:
        return not self.steps.requires_grad

    def value(self) -> Tensor:
        return torch.addcmul(self.anchor, self.unit, self.steps)

    @torch.no_grad()
    def rebase(self, values: Tensor, unit: Tensor | None = None) -> None:
        """Hold `values`, frozen or not, and from now on measure steps in `unit`."""
        self.anchor.copy_(values)
        self.steps.zero_()
        if unit is not None:
            self.unit.copy_(unit)

    def assign(self, values: Tensor, where: Tensor) -> None:
        if not self.frozen:
            self.rebase(torch.where(where, values, self.value()))


@torch.no_grad()
def loosen(model: nn.Module) -> None:
    """Make possible again whatever only the data of an earlier fit ruled out."""
    for module in model.modules():
        if isinstance(module, Simplex | Positive):
            module.loosen()


def count_free(module: nn.Module) -> int:
    """The number of free parameters. A module whose parameters are redundant has `n_free`."""
    if callable(n_free := getattr(module, "n_free", None)):
        return int(n_free())
    own = sum(p.numel() for p in module.parameters(recurse=False) if p.requires_grad)
    return own + sum(map(count_free, module.children()))


def replace_tensors(module: nn.Module, change: Callable[[Tensor], Tensor]) -> None:
    """Put `change(tensor)` in the place of every parameter and buffer, whatever its shape."""
    for part in module.modules():
        for name, parameter in list(part.named_parameters(recurse=False)):
            setattr(part, name, nn.Parameter(change(parameter.detach()), parameter.requires_grad))
        for name, buffer in list(part.named_buffers(recurse=False)):
            setattr(part, name, change(buffer))
