import numpy as np
import pytest
import torch

from gp_cluster.ops.gridded import GriddedGenes
from gp_cluster.ops.linalg import invert
from gp_cluster.ops.scattered import ScatteredGenes
from latentfit.devices import resolve_backend
from tests.gp_cluster.cases import dense, with_gaps


def classes(count, means, points, device):
    random = np.random.default_rng(1)
    roots = random.normal(size=(count, points, 2 * points))
    arrays = random.normal(size=(count, means, points)), roots @ roots.mT / points
    return [torch.tensor(array, device=device, requires_grad=True) for array in arrays]


def gridded(values, backend, device):
    tensor = torch.tensor(values, device=device)
    return GriddedGenes(tensor, np.isnan(values), resolve_backend(backend, device))


def log_densities(genes, means, covariances, noise=None):
    precisions, log_dets = invert((covariances + covariances.mT) / 2)
    own, cross, centre, log_det = genes.products(means, precisions, noise)
    constant = own + log_det + log_dets[:, None] + np.log(2 * np.pi) * genes.observed
    if noise is not None:
        constant = constant - noise.log()[:, None] * genes.observed
    return cross - (constant[:, None] + centre) / 2


@pytest.mark.parametrize("backend", ["auto", "torch"])
@pytest.mark.parametrize("missing", [0, 0.4])
def test_gridded_genes_equal_dense_gaussians(backend, missing, device):
    values, (means, covariances) = with_gaps(9, 5, missing), classes(2, 3, 5, device)
    genes = gridded(values, backend, device)
    expected = [
        [[dense(row, covariance, mean) for row in values] for mean in own]
        for own, covariance in zip(means.tolist(), covariances.numpy(force=True), strict=True)
    ]
    found = log_densities(genes, means, covariances)
    np.testing.assert_allclose(found.numpy(force=True), expected, rtol=1e-10, atol=1e-12)
    assert torch.autograd.gradcheck(
        lambda *given: log_densities(genes, *given),
        (means, covariances),
        fast_mode=True,
        nondet_tol=1e-12,
    )


@pytest.mark.parametrize(("genes", "points"), [(1, 1), (257, 4), (9000, 20)])
def test_threaded_kernels_equal_the_tensor_ops(genes, points, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    cpu = torch.device("cpu")
    values, parameters = with_gaps(genes, points, 0.05), classes(9, 2, points, cpu)
    outcomes = []
    for backend in ("numba", "torch"):
        found = log_densities(gridded(values, backend, cpu), *parameters)
        outcomes.append([found, *torch.autograd.grad(found.sin().sum(), parameters)])
    torch.testing.assert_close(*outcomes, rtol=1e-8, atol=1e-8)


@pytest.mark.parametrize("by_pattern", [False, True])
def test_scattered_genes_equal_dense_gaussians(by_pattern, device):
    values, (means, covariances) = with_gaps(6, 7), classes(1, 1, 4, device)
    designs = np.random.default_rng(2).normal(size=(6, 7, 4)) * ~np.isnan(values)[..., None]
    tensors = [torch.tensor(array, device=device) for array in (np.nan_to_num(values), designs)]
    genes = ScatteredGenes(*tensors, torch.arange(6, device=device) if by_pattern else None)
    noise = means.new_full([1], 4.0, requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda *given: log_densities(genes, *given), (means, covariances, noise), nondet_tol=1e-12
    )
    mean, covariance = means[0, 0].numpy(force=True), covariances[0].numpy(force=True)
    found = log_densities(genes, means, covariances, noise)[0, 0].tolist()
    unit = torch.eye(4, dtype=torch.float64, device=device)[None]
    with torch.no_grad():
        shifts, variances = genes.project(means[0], invert(covariances)[0], noise, unit)
    for gene, (row, design) in enumerate(zip(values, designs, strict=True)):
        joint = design @ covariance @ design.T + np.eye(7) / 4
        gain = covariance @ design.T @ np.linalg.inv(joint)
        left = np.diag(covariance - gain @ design @ covariance)
        assert found[gene] == pytest.approx(dense(row, joint, design @ mean), rel=1e-10)
        assert shifts[0, gene].tolist() == pytest.approx(gain @ np.nan_to_num(row - design @ mean))
        assert variances[0, gene].tolist() == pytest.approx(left)
