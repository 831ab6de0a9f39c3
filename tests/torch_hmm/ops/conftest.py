from importlib.util import find_spec

import pytest


@pytest.fixture(params=["torch", "numba"])
def backend(request, device):
    if request.param == "numba" and device.type != "cpu":
        pytest.skip("Numba runs on the CPU")
    if request.param == "triton" and find_spec("triton") is None:
        pytest.skip("Triton is not installed")
    return request.param


@pytest.fixture
def compiled_backend(backend, device):
    """For inputs too large for Triton's interpreter."""
    if backend == "triton" and device.type == "cpu":
        pytest.skip("too large for the interpreter")
    return backend
