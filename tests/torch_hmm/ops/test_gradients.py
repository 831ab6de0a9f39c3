"""Derivatives against finite differences."""

from dataclasses import replace

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

from tests.torch_hmm.ops.cases import LAYOUTS, assert_close, random_case
from torch_hmm import ops

SMOOTH = {name: layout for name, layout in LAYOUTS.items() if name != "zeros"}
MESSAGES = [ops.forward, ops.backward, ops.forward_message, ops.backward_message]


def as_function(case, op, device, backend):
    """The op as a function of the case's scores, and those scores."""
    scores = case.scores()

    def function(*values):
        return replace(case, **dict(zip(scores, values, strict=True))).run(op, device, backend)

    return function, [value.clone().requires_grad_() for value in scores.values()]


def check(checker, case, op, device, backend):
    torch.manual_seed(0)
    function, scores = as_function(case, op, device, backend)
    assert checker(function, scores, fast_mode=True, check_undefined_grad=False, nondet_tol=1e-12)


@pytest.mark.parametrize("layout", SMOOTH.values(), ids=SMOOTH)
@pytest.mark.parametrize("checker", [gradcheck, gradgradcheck])
def test_the_log_likelihood(device, backend, layout, checker):
    check(checker, random_case([3, 1, 2], 2, **layout), ops.log_likelihood, device, backend)


@pytest.mark.parametrize("layout", ["plain", "indexed"])
@pytest.mark.parametrize("op", [*MESSAGES, ops.log_alpha, ops.log_beta, ops.pair_posteriors])
def test_messages(device, backend, op, layout):
    check(gradcheck, random_case([3, 1, 2], 3, **LAYOUTS[layout]), op, device, backend)


@pytest.mark.parametrize("layout", ["table", "per step"])
def test_posteriors_of_a_long_sequence(device, backend, layout):
    check(gradcheck, random_case([70, 2], 2, **LAYOUTS[layout]), ops.posteriors, device, backend)


def test_the_best_paths_score(device, backend):
    def score(**arguments):
        return ops.viterbi(**arguments).scores

    check(gradcheck, random_case([3, 1, 2], 3, **LAYOUTS["indexed"]), score, device, backend)


def test_the_gradient_flows_across_blocks_of_time(device, backend):
    scores = [s.to(device).requires_grad_() for s in random_case([8], 3).scores().values()]
    start, transitions, emissions = scores
    first = ops.forward_message(start, transitions, emissions[:5], backend=backend)
    carried = ops.advance(first.log_probs, transitions)
    rest = ops.log_likelihood(carried, transitions, emissions[5:], backend=backend)
    whole = ops.log_likelihood(*scores, backend=backend)
    assert_close(first.log_scales + rest, whole)
    assert_close(
        torch.autograd.grad(first.log_scales + rest, scores), torch.autograd.grad(whole, scores)
    )


def test_zero_weights_get_zero_gradients_of_both_orders(device, backend):
    case = random_case([5, 2], 4, zeros=0.4, boundaries=True)
    function, scores = as_function(case, ops.log_likelihood, device, backend)
    first = torch.autograd.grad(function(*scores).sum(), scores, create_graph=True)
    assert_close(first, torch.autograd.grad(function(*scores).sum(), scores))
    second = torch.autograd.grad(sum(g.square().sum() for g in first), scores)
    for score, gradient, curvature in zip(scores, first, second, strict=True):
        assert curvature.isfinite().all()
        assert not gradient[score.isneginf()].any()
        assert not curvature[score.isneginf()].any()
