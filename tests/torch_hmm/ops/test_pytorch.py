"""The ops among the rest of PyTorch: compiled, under autocast, in workers, on the right device."""

import sys
from dataclasses import replace

import pytest
import torch
from torch.utils.data import DataLoader

from tests.torch_hmm.ops.cases import LAYOUTS, assert_close, random_case
from torch_hmm import ops


def loss(start, transitions, emissions, offsets, **options):
    arguments = (start, transitions, emissions, offsets)
    return (
        ops.log_likelihood(*arguments, **options).sum()
        + ops.posteriors(*arguments, **options).probs.square().sum()
        + ops.forward_message(*arguments, **options).log_probs[:, 0].sum()
        + ops.viterbi(*arguments, **options).scores.sum()
        + (ops.expected_counts(*arguments, **options).transitions * transitions).sum()
    )


@pytest.mark.parametrize("layout", ["plain", "indexed"])
def test_compiled_without_a_graph_break(device, layout):
    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager", dynamic=True)
    for lengths in ([4, 1, 3], [2, 6, 3, 3]):
        case = random_case(lengths, 3, **LAYOUTS[layout])
        scores = [values.requires_grad_() for values in case.scores().values()]
        expected, actual = case.run(loss, device), case.run(compiled, device)
        assert_close(actual, expected)
        assert_close(torch.autograd.grad(actual, scores), torch.autograd.grad(expected, scores))


def test_autocast_does_not_lower_the_precision(device, backend):
    case = random_case([30, 5], 4).to(torch.float32)
    rounded = case.emissions.bfloat16().requires_grad_()
    with torch.autocast(device.type, torch.bfloat16):
        total = replace(case, emissions=rounded).run(ops.log_likelihood, device, backend)
        (gradient,) = torch.autograd.grad(total.sum(), rounded)
    expected = replace(case, emissions=rounded.float()).run(ops.expected_counts, device, backend)
    assert total.dtype == torch.float32
    assert_close(total, expected.log_likelihood, 1e-6)
    assert torch.equal(gradient, expected.emissions.bfloat16())


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_forked_workers_after_threads_have_run():
    case = random_case([100_000], 3)

    def score(_):
        torch.set_num_threads(2)
        return case.run(ops.log_likelihood)

    threads = torch.get_num_threads()
    expected = score(None)
    torch.set_num_threads(threads)
    options = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 120}
    assert list(DataLoader(range(2), collate_fn=score, **options)) == [expected] * 2


@pytest.mark.parametrize("layout", ["table", "per step"])
def test_no_tensor_is_made_on_the_default_device(device, backend, layout):
    case = random_case([70, 2], 2, **LAYOUTS[layout])
    scores = [values.requires_grad_() for values in case.scores().values()]

    def everything():
        total = case.run(loss, device, backend)
        case.run(ops.sample_paths, device, backend, n=2)
        others = (ops.log_alpha, ops.log_beta, ops.pair_posteriors)
        return (
            total,
            *torch.autograd.grad(total, scores),
            *case.run(ops.n_best, device, backend, n=2),
            *(case.run(op, device, backend) for op in others),
        )

    with torch.device("meta"):
        poisoned = everything()
    assert_close(poisoned, everything())


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("lengths", [[3, 2], [300]])
def test_the_tensor_ops_never_read_a_value_on_the_host(layout, lengths):
    """Meta tensors hold no values, so whatever would make the host wait for a GPU fails."""
    given = random_case(lengths, 3, **layout).on("meta")
    assert ops.expected_counts(**given, backend="torch").transitions.is_meta
    assert ops.viterbi(**given, backend="torch").states.is_meta


def test_results_repeat_exactly_in_deterministic_mode(device, backend):
    case = random_case([9, 3, 70] * 3, 5, **LAYOUTS["indexed"]).to(torch.float32)
    torch.use_deterministic_algorithms(True)
    try:
        first, second = (case.run(ops.expected_counts, device, backend) for _ in range(2))
    finally:
        torch.use_deterministic_algorithms(False)
    assert_close(first, second, 0)
    assert_close(first, case.run(ops.expected_counts, device, backend), 1e-5)
