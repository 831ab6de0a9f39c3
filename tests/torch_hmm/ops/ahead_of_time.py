"""Compile the Triton kernels with no GPU: a stand-in driver makes a launch only compile."""

import sys

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction

from tests.torch_hmm.ops.cases import random_case
from torch_hmm.ops.cuda.solver import TritonSolver
from torch_hmm.ops.cuda.tiles import MANY_RUNS, MOST_STATES
from torch_hmm.ops.problem import pose
from torch_hmm.ops.trellis import unroll

SHARED_BYTES = {80: 163 * 1024, 90: 227 * 1024}


class AbsentGpu:
    def __init__(self, chip):
        self.get_current_target = lambda: GPUTarget("cuda", chip, 32)
        self.get_current_device = lambda: chip
        self.get_current_stream = lambda device: 0


def compile_launches(chip, states, runs, dtype, matrices):
    """The binaries of all that the passes launch on one problem."""
    binaries, run = [], JITFunction.run

    def compile_only(kernel, *arguments, warmup, **options):
        binaries.append(run(kernel, *arguments, warmup=True, **options))

    triton.runtime.driver.set_active(AbsentGpu(chip))
    JITFunction.run = compile_only
    try:
        case = random_case([2] * runs, states, matrices=matrices).to(dtype)
        solver = TritonSolver(unroll(pose(**vars(case))))
        solver.counts(None)
        solver.viterbi()
    finally:
        JITFunction.run = run
    return binaries


PROBLEMS = [
    (3, 1, torch.float32, None),
    (45, 1, torch.float64, 2),
    (45, MANY_RUNS, torch.float32, None),
    (MOST_STATES, MANY_RUNS, torch.float64, None),
]

if __name__ == "__main__":
    chip, names = int(sys.argv[1]), set()
    for problem in PROBLEMS:
        for binary in compile_launches(chip, *problem):
            assert binary.asm["cubin"] and binary.metadata.shared <= SHARED_BYTES[chip], problem
            assert "tf32" not in binary.asm["ptx"], problem
            names.add(binary.name)
    print(*sorted(names))
