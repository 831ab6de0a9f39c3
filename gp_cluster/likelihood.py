"""Exact Gaussian-process likelihoods and posteriors for given kernels. NaN is a missing value."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gp_cluster.bands import Band
from gp_cluster.kernels import Kernel, Numbers
from gp_cluster.ops.gridded import GriddedGenes
from gp_cluster.ops.linalg import LOG_2PI, diagonal, identity, invert
from gp_cluster.ops.scattered import ScatteredGenes
from latentfit.devices import resolve_backend
from latentfit.errors import InputError
from latentfit.settings import Backend


class _Problem(NamedTuple):
    genes: GriddedGenes
    precisions: Tensor  # [G, T, T]
    log_dets: Tensor  # [G]
    shape: torch.Size  # the kernel's batch shape, with G elements


def _prepare(kernel: Kernel, times: Numbers, values: Numbers, backend: Backend) -> _Problem:
    table, times = kernel.as_tensor(values), kernel.as_tensor(times)
    if times.ndim != 1 or table.ndim != 2 or table.shape[1] != len(times) or not table.numel():
        raise InputError(
            f"values must be [genes, times] and times [times], not {list(table.shape)} "
            f"and {list(times.shape)}"
        )
    missing = None
    if not math.isfinite(table.detach().sum()):
        if table.isinf().any():
            raise InputError("values must be finite, or NaN where they are missing")
        missing = table.isnan().numpy(force=True)
    covariances = kernel(times)
    matrices = covariances.reshape(-1, len(times), len(times))
    precisions, log_dets = invert(matrices)
    if not float((matrices.detach() * precisions.detach()).max()) < 1e13:
        raise InputError("the kernel is singular or not finite at these times; add Noise to it")
    genes = GriddedGenes(table, missing, resolve_backend(backend, table.device))
    return _Problem(genes, precisions, log_dets, covariances.shape[:-2])


def _log_densities(genes: GriddedGenes, precisions: Tensor, log_dets: Tensor) -> Tensor:
    constants = torch.add(-0.5 * LOG_2PI * genes.observed, log_dets[:, None], alpha=-0.5)
    return torch.add(constants, genes.distances(precisions), alpha=-0.5)


def log_likelihood(
    kernel: Kernel, times: Numbers, values: Numbers, *, backend: Backend = "auto"
) -> Tensor:
    """log N(y | 0, K) of each row y of values [N, T], shaped [..., N]; differentiable."""
    genes, precisions, log_dets, shape = _prepare(kernel, times, values, backend)
    return _log_densities(genes, precisions, log_dets).reshape(*shape, -1)


@torch.no_grad()
def posterior(
    kernel: Kernel, times: Numbers, values: Numbers, at: Numbers, *, noise: bool = False
) -> Band:
    """Each row's curve at the times `at`, shaped [..., N, len(at)].

    With `noise` the band is for a new measurement.
    """
    genes, precisions, _, shape = _prepare(kernel, times, values, "torch")
    between = kernel(at, times).reshape(len(precisions), -1, precisions.shape[-1])
    rows = between @ precisions
    prior = diagonal(kernel(at) if noise else kernel(at, at)).reshape(len(precisions), -1)
    means, variances = genes.project(torch.zeros_like(precisions[:, 0]), precisions, None, rows)
    variances = variances + (prior - (rows * between).sum(-1))[:, None]
    return Band.around(means, variances).map(lambda part: part.reshape(*shape, *part.shape[1:]))


def marginal_likelihood(
    curve: Kernel,
    deviation: Kernel,
    times: Numbers,
    values: Numbers,
    labels: Numbers,
    *,
    backend: Backend = "auto",
) -> Tensor:
    """log P(values | labels), with each cluster's curve integrated out.

    A cluster's curve is drawn from `curve`, and each of its genes adds a draw from `deviation`,
    which may be noise alone. The cost is linear in the genes.
    """
    genes, precisions, log_dets, shape = _prepare(deviation, times, values, backend)
    prior, labels = curve(times), np.asarray(labels.cpu() if isinstance(labels, Tensor) else labels)
    if shape or prior.ndim != 2 or labels.shape != (len(genes.values),):
        raise InputError("the marginal likelihood takes two single kernels and a label a gene")
    members = torch.as_tensor(np.unique(labels)[:, None] == labels, device=prior.device).double()
    with torch.no_grad():
        apart = _log_densities(genes, precisions, log_dets).sum()
        information, pulls = cluster_information(genes, precisions[0], None, members)
        # The prior may be singular, so it is never inverted.
        system = identity(len(prior), prior) + information @ prior
        explained = (pulls @ prior * torch.linalg.solve(system, pulls)).sum()
        return apart + (explained - torch.logdet(system).sum()) / 2


@torch.enable_grad()
def cluster_information(
    genes: GriddedGenes | ScatteredGenes, precision: Tensor, noise: Tensor | None, members: Tensor
) -> tuple[Tensor, Tensor]:
    """What the genes say of each cluster's curve: Σ Qᵢ as [K, P, P] and Σ Qᵢ yᵢ as [K, P].

    Qᵢ is the precision of gene i's observed values; members [K, N] weighs the sums.
    """
    precision = precision.detach()
    copies = precision.repeat(len(members), 1, 1).requires_grad_()
    means = torch.zeros_like(copies[:, :1]).requires_grad_()
    noises = precision.new_ones(1) if noise is None else noise.detach()
    found = genes.products(means, copies, noises.expand(len(members)))
    total = (members * (found.cross[:, 0] + found.log_det)).sum()
    pulls, uncertainty = torch.autograd.grad(total, [means, copies], materialize_grads=True)
    complete = members.sum(1)[:, None, None] * precision
    return complete - precision @ uncertainty @ precision, pulls[:, 0]
