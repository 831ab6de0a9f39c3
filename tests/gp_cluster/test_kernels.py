import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.gaussian_process import kernels as peer

from gp_cluster import Matern, Noise, Periodic, Polynomial, SquaredExponential
from latentfit import InputError

TIMES = np.array([-2.0, -0.5, 0.0, 0.0, 1.3, 4.0])
PAIRS = {
    "squared exponential": (SquaredExponential(3, 2.1), 3 * peer.RBF(2.1)),
    **{f"Matérn {n}": (Matern(2, 1.5, n), 2 * peer.Matern(1.5, nu=n)) for n in (0.5, 1.5, 2.5)},
    "periodic": (Periodic(2, 0.3, 4), 2 * peer.ExpSineSquared(0.6, 4)),
    "polynomial": (Polynomial(0.1, 3, 4), 0.1 * peer.DotProduct(2) ** 3),
    "noise": (Noise(0.3), peer.WhiteKernel(0.3)),
    "sum": (Matern() + Noise(2), peer.Matern() + peer.WhiteKernel(2)),
    "product": (SquaredExponential() * Periodic(), peer.RBF() * peer.ExpSineSquared(2, 1)),
}
every_kernel = pytest.mark.parametrize(("kernel", "theirs"), PAIRS.values(), ids=PAIRS)


@every_kernel
def test_equals_scikit_learn(kernel, theirs, device):
    kernel, others = kernel.to(device), np.array([0.0, 2.5])
    np.testing.assert_allclose(kernel(TIMES).numpy(force=True), theirs(TIMES[:, None]), atol=1e-14)
    between = kernel(TIMES, others).numpy(force=True)
    np.testing.assert_allclose(between, theirs(TIMES[:, None], others[:, None]), atol=1e-14)


@every_kernel
def test_gradients_are_finite_at_repeated_times(kernel, theirs, device):
    slopes = torch.autograd.grad(kernel.to(device)(TIMES).sum(), list(kernel.parameters()))
    assert all(slope.isfinite().all() for slope in slopes)


@given(st.sampled_from(list(PAIRS)), st.lists(st.floats(-5, 5), min_size=1, max_size=20))
def test_positive_semi_definite(name, times):
    variances = np.linalg.eigvalsh(PAIRS[name][0](times).numpy(force=True))
    assert variances.min() >= -1e-12 * variances.max()


def test_a_batch_is_its_kernels(device):
    batch = (SquaredExponential([1, 2], [[3], [4]]) + Noise(0.5)).to(device)(TIMES)
    single = (SquaredExponential(2, 3) + Noise(0.5)).to(device)(TIMES)
    assert batch.shape == (2, 2, 6, 6)
    torch.testing.assert_close(batch[0, 1], single)


def test_draws_have_the_covariance_of_a_singular_kernel(device):
    kernel, times = SquaredExponential(2, 2.1).to(device), np.linspace(-5, 5, 60)
    draws = kernel.sample(times, 20_000, seed=1)
    assert torch.equal(draws, kernel.sample(times, 20_000, seed=1))
    torch.testing.assert_close(draws.mT @ draws / len(draws), kernel(times), atol=0.08, rtol=0)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Noise(0),
        lambda: SquaredExponential(1, [1, -1]),
        lambda: Periodic(period=float("nan")),
        lambda: Matern(order=2),
        lambda: Polynomial(degree=1.5),
    ],
)
def test_bad_parameters(make):
    with pytest.raises(InputError, match="kernel"):
        make()
