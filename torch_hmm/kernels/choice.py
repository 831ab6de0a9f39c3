"""When a kernel may stand in for tensor operations."""

import torch
from torch import Tensor, nn


class Fusable(nn.Module):
    """A module with kernels. The "torch" back end turns `fused` off."""

    fused = True


def tracked(*tensors: Tensor) -> bool:
    """Whether autograd would record what is done with these."""
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)


def can_fuse(tensor: Tensor) -> bool:
    """Whether a tensor may be read as a NumPy array, behind PyTorch's back."""
    return (
        tensor.is_cpu
        and not (tensor.requires_grad and torch.is_grad_enabled())
        and not torch.compiler.is_compiling()
    )
