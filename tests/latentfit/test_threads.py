import multiprocessing
import threading

import pytest
import torch

from latentfit.threads import run_threads


@pytest.fixture(autouse=True)
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def meet():
    """Two pieces that can only finish if they run at once."""
    barrier = threading.Barrier(2, timeout=30)
    return sorted(run_threads(lambda _: barrier.wait(), [0, 1]))


def test_results_keep_their_order_when_calls_nest():
    found = run_threads(lambda n: run_threads(lambda m: (n, m), range(n)), range(7))
    assert found == [[(n, m) for m in range(n)] for n in range(7)]


def test_pieces_run_at_once_also_after_a_fork():
    assert meet() == [0, 1]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(meet).get(timeout=60) == [0, 1]
    assert torch.get_num_threads() == 2


@pytest.mark.parametrize("kind", [ValueError, KeyboardInterrupt])
def test_a_failure_reaches_the_caller(kind):
    def fail(piece):
        if piece == 3:
            raise kind

    with pytest.raises(kind):
        run_threads(fail, range(6))
