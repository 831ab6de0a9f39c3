"""The routes that the Numba back end takes on large inputs, forced on small ones."""

import math
from dataclasses import replace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.torch_hmm.ops.cases import (
    LAYOUTS,
    Case,
    Textbook,
    assert_close,
    check_against_textbook,
    random_case,
)
from torch_hmm import ops
from torch_hmm.ops.cpu import logspace, passes, solver

layouts = pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)


@pytest.fixture
def threaded(monkeypatch):
    for module in (passes, solver):
        monkeypatch.setattr(module, "thread_count", lambda: 3)
        monkeypatch.setattr(module, "CYCLES_WORTH_A_THREAD", 1)
    monkeypatch.setattr(solver, "_CHUNK_STEPS", 8)


@layouts
@pytest.mark.parametrize("spread", [1, 300])
@pytest.mark.parametrize(("length", "states"), [(2, 3), (9, 3), (16, 11), (101, 3), (101, 11)])
@pytest.mark.parametrize("cut", [False, True])
def test_one_sequence_shared_among_threads(
    threaded, monkeypatch, layout, spread, length, states, cut
):
    if cut:
        monkeypatch.setattr(solver, "_MOST_HISTORY_BYTES", 0)
    check_against_textbook(random_case([length], states, spread=spread, **layout), "cpu", "numba")


@layouts
@pytest.mark.parametrize("cut", [False, True])
def test_a_batch_shared_among_threads(threaded, monkeypatch, layout, cut):
    if cut:
        monkeypatch.setattr(solver, "_MOST_HISTORY_BYTES", 0)
    case = random_case([8, 1, 7, 9, 1, 70, 1, 33, *range(1, 30)], 5, **layout)
    check_against_textbook(case, "cpu", "numba")


def test_an_impossible_sequence_shared_among_threads(threaded):
    case = random_case([40], 3)
    case.emissions[25] = -math.inf
    check_against_textbook(case, "cpu", "numba")


@pytest.mark.parametrize("matrices", [None, "steps", 3])
@pytest.mark.parametrize("spread", [1, 100])
def test_many_states_in_lockstep(threaded, matrices, spread):
    lengths = [70, 1, 9, 150, *range(2, 30)]
    case = random_case(lengths, 19, matrices=matrices, boundaries=True, spread=spread)
    if matrices == 3:  # A matrix for each sequence.
        case.transition_index = (torch.arange(len(lengths)) % 3).repeat_interleave(
            case.offsets.diff()
        )
    check_against_textbook(case, "cpu", "numba", 1e-8)


def test_more_matrices_than_the_cache_holds():
    check_against_textbook(random_case([40] * 9, 3, matrices=150), "cpu", "numba")


def test_more_states_than_a_byte_counts():
    check_against_textbook(random_case([4, 3, 4], 260), "cpu", "numba")


def test_a_sparse_chain_that_fits_stays_out_of_log_space(monkeypatch):
    monkeypatch.delattr(logspace, "sweep")
    monkeypatch.delattr(logspace, "count")
    chain = (0.9 * torch.eye(20) + 0.1 * torch.eye(20).roll(1, 1).triu()).double().log()
    states = torch.arange(20.0, dtype=torch.float64)
    emissions = -10 * (states.repeat_interleave(30)[:, None] - states).square()
    case = Case(torch.eye(20)[0].double().log(), chain, emissions)
    assert_close(case.run(ops.expected_counts), Textbook(case).counts())


@given(
    lengths=st.lists(st.integers(1, 40), min_size=1, max_size=12),
    states=st.integers(1, 20),
    layout=st.sampled_from(list(LAYOUTS.values())),
    zeros=st.sampled_from([0, 0.5, 0.9]),
    spread=st.sampled_from([1, 20, 100, 400]),
    seed=st.integers(0, 1000),
)
def test_any_problem_is_exact(lengths, states, layout, zeros, spread, seed):
    case = random_case(lengths, states, **layout | {"zeros": zeros}, spread=spread, seed=seed)
    check_against_textbook(case, "cpu", "numba", 1e-8)
    # Scores that are not contiguous in memory.
    check_against_textbook(replace(case, transitions=case.transitions.mT), "cpu", "numba", 1e-8)
