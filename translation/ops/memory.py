"""Allocating large tensors, and working through them in parts."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor


def large_zeros(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    """On the CPU the memory is NumPy's, which asks for huge pages and is zeroed on first use."""
    if device.type != "cpu":
        return torch.zeros(shape, dtype=dtype, device=device)
    return torch.from_numpy(np.zeros(shape, str(dtype).removeprefix("torch.")))


def blocks(size: int, device: torch.device) -> Iterator[slice]:
    """Parts of a table whose temporaries stay in the CPU's cache, or are small beside a GPU."""
    step = 1 << 17 if device.type == "cpu" else 1 << 26
    return (slice(first, min(first + step, size)) for first in range(0, size, step))
