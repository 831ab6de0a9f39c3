"""Checks of the Triton kernels that need no GPU, each in a process of its own."""

import itertools
import sys

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource
from triton.runtime.jit import JITFunction, mangle_type

from tests.translation.align.cases import (
    MODES,
    PRIORS,
    RAGGED,
    all_counts,
    assert_same,
    random_scores,
)
from translation.ops.cuda import estep
from translation.ops.tensor.jumps import Chain

SHARED_BYTES = {80: 163 * 1024, 90: 227 * 1024}


def interpret():
    """Run under TRITON_INTERPRET=1."""
    for prior, (directions, columns) in itertools.product(PRIORS, MODES):
        dtype = torch.float32 if directions == (1,) else torch.float64
        shapes = RAGGED if prior != "jumps" else [(1, 1), (0, 4), (17, 2), (3, 5), (5, 3)]
        if prior == "diagonal":
            shapes = [*shapes, (70, 65)]  # too large for a tile
        layout, scores = random_scores(shapes, prior, directions, dtype)
        assert_same(*(all_counts(layout, scores, columns, name) for name in ("triton", "torch")))
    print("equal")


def compile_ahead():
    """Compile what real launches ask for, in place of running it."""
    compiled = set()

    def compile_instead(kernel, *, grid, warmup, num_warps, **arguments):
        fixed = {k: v for k, v in arguments.items() if k.isupper() or v is None}
        signature = {
            name: "constexpr" if name in fixed else mangle_type(arguments[name])
            for name in kernel.arg_names
        }
        for chip, shared_bytes in SHARED_BYTES.items():
            source, target = ASTSource(kernel, signature, fixed), GPUTarget("cuda", chip, 32)
            binary = triton.compile(source, target, {"num_warps": num_warps})
            assert binary.asm["cubin"] and binary.metadata.shared <= shared_bytes
        compiled.add(kernel.__name__)

    infer = Chain.infer
    Chain.infer = lambda chain, emissions, backend: infer(chain, emissions.zero_(), "torch")
    JITFunction.run = compile_instead
    for prior, shape, dtype, (directions, columns) in [
        ("grid", (128, 64), torch.float64, MODES[2]),
        ("diagonal", (20, 9), torch.float32, MODES[3]),
        ("jumps", (9, 20), torch.float32, MODES[3]),
        ("jumps", (64, 128), torch.float64, MODES[1]),
    ]:
        layout, scores = random_scores([shape], prior, directions, dtype)
        table = scores.table.new_zeros((len(scores.table), columns))
        estep.expected_counts(layout, scores, table, scores.table.new_ones((1, 2)))
    print(*sorted(compiled))


if __name__ == "__main__":
    {"interpret": interpret, "compile": compile_ahead}[sys.argv[1]]()
