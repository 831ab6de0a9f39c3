import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("triton")


def check(name, interpret):
    done = subprocess.run(
        [sys.executable, "-m", "tests.translation.align.triton_checks", name],
        cwd=Path(__file__).parents[3],
        env=os.environ | {"TRITON_INTERPRET": interpret},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_the_kernels_equal_the_tensor_ops_in_the_interpreter():
    assert check("interpret", "1") == ["equal"]


def test_the_kernels_compile_for_a100_and_h100():
    kernels = ["count_chains", "count_model2", "gather_emissions", "smooth_pairs", "sum_pairs"]
    assert check("compile", "0") == kernels
