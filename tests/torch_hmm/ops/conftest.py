import pytest

from tests.torch_hmm.ops.cases import INTERPRETING


@pytest.fixture(params=["triton"] if INTERPRETING else ["torch", "auto"])
def backend(request, device):
    """The tensor ops, and the device's kernels: Numba on the CPU and Triton on CUDA."""
    return request.param


@pytest.fixture
def compiled_backend(backend):
    """For inputs too large for Triton's interpreter."""
    if INTERPRETING:
        pytest.skip("too large for the interpreter")
    return backend
