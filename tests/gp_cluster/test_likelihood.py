import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as peer

from gp_cluster import (
    Matern,
    Noise,
    SquaredExponential,
    log_likelihood,
    marginal_likelihood,
    posterior,
)
from latentfit import InputError
from tests.gp_cluster.cases import dense, with_gaps

TIMES = np.array([0.0, 1, 1, 2.5, 4, 7, 8])
every_backend = pytest.mark.parametrize("backend", ["auto", "torch"])


def two_kernels(device):
    return (SquaredExponential([1, 3], [0.8, 4]) + Noise([0.2, 0.01])).to(device)


@every_backend
@settings(max_examples=20)
@given(st.integers(1, 40), st.integers(1, 11), st.sampled_from([0, 0.2, 0.8]), st.integers(0, 99))
def test_equals_a_dense_gaussian(backend, device, genes, count, missing, seed):
    kernel, times = two_kernels(device), np.random.default_rng(seed).integers(0, 9, count)
    values = with_gaps(genes, count, missing, seed)
    expected = [
        [dense(row, matrix) for row in values] for matrix in kernel(times).numpy(force=True)
    ]
    found = log_likelihood(kernel, times, values, backend=backend).numpy(force=True)
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


@every_backend
@pytest.mark.parametrize("missing", [0, 0.3])
def test_gradient_equals_finite_differences(backend, missing, device):
    kernel, values = two_kernels(device), with_gaps(6, missing=missing)
    assert torch.autograd.gradcheck(
        lambda *_: log_likelihood(kernel, TIMES, values, backend=backend),
        tuple(kernel.parameters()),
        nondet_tol=1e-12,
    )


def test_gradient_by_the_values(device):
    values = torch.tensor(with_gaps(3, missing=0), device=device, requires_grad=True)
    kernel = two_kernels(device)
    assert torch.autograd.gradcheck(lambda y: log_likelihood(kernel, TIMES, y), values)


@pytest.mark.parametrize("noise", [False, True])
def test_posterior_equals_scikit_learn(noise, device):
    values, at = with_gaps(5), np.array([-1.0, 1.0, 3.3])
    band = posterior((Matern(2, 3) + Noise(0.1)).to(device), TIMES, values, at, noise=noise)
    for row, mean, upper in zip(values, band.mean, band.upper, strict=True):
        seen = ~np.isnan(row)
        process = GaussianProcessRegressor(2 * peer.Matern(3), alpha=0.1, optimizer=None)
        centre, spread = process.fit(TIMES[seen, None], row[seen]).predict(at[:, None], True)
        np.testing.assert_allclose(mean, centre, atol=1e-10)
        np.testing.assert_allclose(upper - mean, 1.959964 * np.sqrt(spread**2 + 0.1 * noise))


@every_backend
@pytest.mark.parametrize("missing", [0, 0.25])
@pytest.mark.parametrize("deviation", [Noise(0.4), Matern(0.5, 2) + Noise(0.4)])
def test_marginal_likelihood_equals_one_gaussian_over_all_genes(
    backend, missing, deviation, device
):
    curve, deviation = SquaredExponential(2, 3).to(device), deviation.to(device)
    values, labels = with_gaps(12, missing=missing), np.array([7, 2, 2, 5] * 3)
    covariance = np.kron(labels[:, None] == labels, curve(TIMES).numpy(force=True))
    covariance += np.kron(np.eye(12), deviation(TIMES).numpy(force=True))
    found = marginal_likelihood(curve, deviation, TIMES, values, labels, backend=backend)
    assert float(found) == pytest.approx(dense(values.ravel(), covariance), rel=1e-9)


@pytest.mark.parametrize(
    ("kernel", "values", "message"),
    [
        (SquaredExponential(), np.ones((2, 7)), "singular.*add Noise"),
        (Noise(), np.ones((2, 6)), r"\[2, 6\] and \[7\]"),
        (Noise(), np.full((2, 7), np.inf), "finite"),
    ],
)
def test_bad_input(kernel, values, message):
    with pytest.raises(InputError, match=message):
        log_likelihood(kernel, TIMES, values)
