"""The routes that the Triton back end takes on large inputs, forced on small ones.

With no GPU they run in Triton's interpreter, which needs a process of its own. To put any other
test of the ops through it, run `TRITON_INTERPRET=1 pytest tests/torch_hmm/ops -k triton`.
"""

import math
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from tests.torch_hmm.ops.cases import (
    INTERPRETING,
    LAYOUTS,
    Textbook,
    assert_close,
    check_against_textbook,
    random_case,
)
from torch_hmm import ops

pytest.importorskip("triton")

from torch_hmm.ops.cuda import solver, tiles

HERE = Path(__file__).parent


def run_python(*arguments, interpret):
    done = subprocess.run(
        [sys.executable, "-m", *map(str, arguments)],
        cwd=HERE.parents[2],
        env=os.environ | {"TRITON_INTERPRET": str(int(interpret)), "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.skipif(INTERPRETING, reason="this is the interpreter")
def test_in_the_interpreter():
    chosen = "ragged_batches or outlier or nan_score or unreachable or far_points or an_impossible"
    chosen, of_models = f"TestRoutes or triton and ({chosen})", HERE.parent / "test_hard_cases.py"
    output = run_python(
        "pytest", HERE, of_models, "-q", "-m", "not cuda", "-k", chosen, interpret=True
    )
    assert "skipped" not in output


@pytest.mark.skipif(INTERPRETING, reason="the interpreter compiles nothing")
@pytest.mark.parametrize("chip", [80, 90])
def test_the_kernels_compile(chip):
    output = run_python("tests.torch_hmm.ops.ahead_of_time", chip, interpret=False)
    assert output.split() == ["add_products", "pull_back", "sweep", "trace"]


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("lengths", [[3, 2], [3000]])
def test_a_launch_reads_no_value_on_the_host_and_keeps_to_the_device(monkeypatch, layout, lengths):
    """Meta tensors hold no values, so whatever would make the host wait for a GPU fails."""
    devices = set()

    def run(kernel, grid, like, **arguments):
        devices.update(value.device.type for value in arguments.values() if torch.is_tensor(value))

    monkeypatch.setattr(solver, "_run", run)
    given = random_case(lengths, 3, **layout).on("meta")
    ops.expected_counts(**given, backend="triton"), ops.viterbi(**given, backend="triton")
    assert devices == {"meta"}


class TestRoutes:
    @pytest.fixture(autouse=True)
    def poisoned(self, device, monkeypatch):
        """Fill new tensors, so that whatever a kernel leaves unwritten shows."""
        if device.type == "cpu" and not INTERPRETING:
            pytest.skip("test_in_the_interpreter runs this")

        def poison(make):
            def made(*arguments, **options):
                tensor = make(*arguments, **options)
                return tensor.fill_(math.nan if tensor.is_floating_point() else -(2**40))

            return made

        monkeypatch.setattr(torch, "empty_like", poison(torch.empty_like))
        monkeypatch.setattr(torch.Tensor, "new_empty", poison(torch.Tensor.new_empty))

    @pytest.mark.parametrize(("layout", "spread"), [("table", 1), ("indexed", 1), ("zeros", 300)])
    def test_long_runs_in_chunks(self, device, monkeypatch, layout, spread):
        monkeypatch.setattr(solver, "_LONGEST_UNCUT", 16)
        case = random_case([19, 2], 2, spread=spread, **LAYOUTS[layout])
        check_against_textbook(case, device, "triton")

    @pytest.mark.parametrize(
        ("layout", "spread", "dtype", "tolerance"),
        [
            ("plain", 1, torch.float32, 2e-5),
            ("zeros", 400, torch.float64, 1e-8),
            ("indexed", 1, torch.float64, 1e-9),
        ],
    )
    @pytest.mark.parametrize("many", [False, True], ids=["few", "many"])
    def test_more_states(self, device, monkeypatch, many, layout, spread, dtype, tolerance):
        if many:
            monkeypatch.setattr(solver, "MANY_RUNS", 1)
            monkeypatch.setattr(solver, "_RUNS_WORTH_SORTING", 1)
        lengths = [2, 1, 3, 2, 1] * (4 if layout == "plain" else 1) if many else [3, 1]
        case = random_case(lengths, 17, spread=spread, **LAYOUTS[layout]).to(dtype)
        check_against_textbook(case, device, "triton", tolerance)

    @pytest.mark.parametrize("spread", [1, 400])
    def test_a_matrix_in_blocks(self, device, spread):
        case = random_case([3], 131, spread=spread, zeros=0.5)
        check_against_textbook(case, device, "triton", 1e-8)

    def test_too_many_states_for_the_kernels(self, device, monkeypatch):
        monkeypatch.setattr(solver, "MOST_STATES", 2)
        monkeypatch.delattr(solver, "_launch")
        check_against_textbook(random_case([3, 2], 3), device, "triton")

    def test_a_state_that_underflows_and_then_wins(self, device):
        case = random_case([66], 2).to(torch.float32)
        case.start[1] = case.transitions[1, 0] = -math.inf
        case.emissions[:12, 0] -= 12
        case.emissions[12:, 1] -= 12
        expected = Textbook(case)
        assert expected.posteriors[10, 0] > 0.99
        assert_close(case.run(ops.expected_counts, device, "triton"), expected.counts(), 1e-4)

    @pytest.mark.parametrize("layout", ["plain", "per step"])
    def test_gradients_through_chunks_in_deterministic_mode(self, device, monkeypatch, layout):
        monkeypatch.setattr(solver, "_LONGEST_UNCUT", 16)
        case = random_case([18, 1], 2, **LAYOUTS[layout])
        scores = [values.requires_grad_() for values in case.scores().values()]

        def gradients(backend):
            total = case.run(ops.log_beta, device, backend).square().sum()
            return torch.autograd.grad(total, scores[1:])

        expected = gradients("torch")
        torch.use_deterministic_algorithms(True)
        try:
            assert_close(gradients("triton"), expected)
        finally:
            torch.use_deterministic_algorithms(False)


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")
@pytest.mark.parametrize("states", [4, 16, 45, 256])
@pytest.mark.parametrize("runs", [3, tiles.MANY_RUNS + 5])
def test_a_full_gpu_equals_the_cpu_and_never_waits(runs, states):
    """Large enough for a race between warps or programs to show."""
    lengths = [1 + (7 * run) % 20 for run in range(runs)] if runs > 3 else [3000, 1, 200]
    case = random_case(lengths, states, symbols=50).to(torch.float32)
    given = case.on("cuda")
    ops.expected_counts(**given), ops.viterbi(**given)
    torch.cuda.set_sync_debug_mode("error")
    try:
        counts, paths = ops.expected_counts(**given), ops.viterbi(**given)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    exact = case.to(torch.float64)
    assert_close([part.cpu() for part in counts], list(exact.run(ops.expected_counts)), 1e-3)
    best = exact.run(ops.viterbi).scores
    assert_close(paths.scores.cpu(), best, 1e-4)
    assert_close(exact.run(ops.path_score, states=paths.states.cpu()), best, 1e-4)
