"""Checks of the Triton kernels that need no GPU, each in a process of its own."""

import itertools
import sys

import torch
import triton
from triton.runtime.jit import JITFunction

from tests.torch_hmm.ops.ahead_of_time import SHARED_BYTES, AbsentGpu
from tests.translation.align.cases import (
    MODES,
    PRIORS,
    RAGGED,
    all_counts,
    assert_same,
    random_scores,
    random_table,
)
from translation.ops import dispatch
from translation.ops.tensor.jumps import Chain


def interpret():
    """Run under TRITON_INTERPRET=1."""
    for prior, (directions, columns) in itertools.product(PRIORS, MODES):
        dtype = torch.float32 if directions == (1,) else torch.float64
        shapes = RAGGED if prior != "jumps" else [(1, 1), (0, 4), (17, 2), (3, 5), (5, 3)]
        if prior == "diagonal":
            shapes = [*shapes, (70, 65)]  # too large for a tile
        layout, scores = random_scores(shapes, prior, directions, dtype)
        assert_same(*(all_counts(layout, scores, columns, name) for name in ("triton", "torch")))
    for columns in (1, 2):
        assert_same(*map(random_table(columns), ("triton", "torch")))
    print("equal")


def compile_ahead():
    """Compile what real launches ask for, in place of running it."""
    compiled, run, infer = set(), JITFunction.run, Chain.infer

    def compile_only(kernel, *arguments, warmup, **options):
        for chip, shared_bytes in SHARED_BYTES.items():
            triton.runtime.driver.set_active(AbsentGpu(chip))
            binary = run(kernel, *arguments, warmup=True, **options)
            assert binary.asm["cubin"] and binary.metadata.shared <= shared_bytes
            compiled.add(binary.name)

    Chain.infer = lambda chain, emissions, backend: infer(chain, emissions.zero_(), "torch")
    JITFunction.run = compile_only
    dispatch.resolve_backend = lambda backend, device: backend
    for prior, shape, dtype, (directions, columns) in [
        ("grid", (64, 32), torch.float64, MODES[2]),
        ("diagonal", (128, 64), torch.float32, MODES[3]),
        ("jumps", (9, 20), torch.float32, MODES[3]),
        ("jumps", (33, 5), torch.float64, MODES[1]),
    ]:
        all_counts(*random_scores([shape], prior, directions, dtype), columns, "triton")
    random_table(1, torch.float32)("triton")
    random_table(2, torch.float64)("triton")
    print(*sorted(compiled))


if __name__ == "__main__":
    {"interpret": interpret, "compile": compile_ahead}[sys.argv[1]]()
