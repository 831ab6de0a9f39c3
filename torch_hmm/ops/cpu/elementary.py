"""exp and log of a SIMD register, to within two units in the last place."""

import math
from typing import Any

import numpy as np
from llvmlite import ir

from torch_hmm.ops.cpu.simd import emit_multiply_add, lanewise

# ln 2 in two parts. The first is short enough for its product with an exponent to be exact.
_LN2_HIGH = 0.693359375
_LN2_LOW = -2.1219444005469057e-4


class _Format:
    """The floating-point format of a register."""

    def __init__(self, register: Any) -> None:
        self.double = isinstance(register.type.element, ir.DoubleType)
        self.info = np.finfo(np.float64 if self.double else np.float32)
        self.floats = register.type
        self.integers = ir.VectorType(ir.IntType(self.info.bits), register.type.count)

    def real(self, value: float) -> Any:
        return self.floats([float(value)] * self.floats.count)

    def integer(self, value: int) -> Any:
        return self.integers([int(value)] * self.floats.count)

    def polynomial(self, builder: Any, x: Any, coefficients: list[float]) -> Any:
        """By Estrin's scheme, whose chain of dependent operations is short."""
        terms = [self.real(coefficient) for coefficient in coefficients]
        while len(terms) > 1:
            pairs = zip(terms[0::2], terms[1::2], strict=False)
            odd_one = terms[len(terms) // 2 * 2 :]
            terms = [emit_multiply_add(builder, high, x, low) for low, high in pairs] + odd_one
            x = builder.fmul(x, x)
        return terms[0]


@lanewise
def exp(builder: Any, x: Any) -> Any:
    """For x up to the largest finite result. Results too small to be normal become 0."""
    form = _Format(x)
    # Adding this rounds to an integer n, and leaves the biased exponent of 2ⁿ in the last bits.
    rounder = form.real(1.5 * 2**form.info.nmant + form.info.maxexp - 1)
    rounded = emit_multiply_add(builder, x, form.real(1 / math.log(2)), rounder)
    power = builder.shl(builder.bitcast(rounded, form.integers), form.integer(form.info.nmant))
    n = builder.fsub(rounded, rounder)
    rest = emit_multiply_add(builder, n, form.real(-_LN2_HIGH), x)
    rest = emit_multiply_add(builder, n, form.real(-_LN2_LOW), rest)
    series = [1 / math.factorial(k) for k in range(1, 14 if form.double else 8)]
    near_one = emit_multiply_add(
        builder, form.polynomial(builder, rest, series), rest, form.real(1)
    )
    value = builder.fmul(near_one, builder.bitcast(power, form.floats))
    too_small = builder.fcmp_ordered("<", x, form.real(math.log(form.info.tiny) + 0.5))
    return builder.select(too_small, form.real(0), value)


@lanewise
def log(builder: Any, x: Any) -> Any:
    """For x that is 0, NaN, or positive, finite and normal."""
    form = _Format(x)
    bits, mantissa = builder.bitcast(x, form.integers), form.integer(form.info.nmant)
    root_half = builder.bitcast(form.real(math.sqrt(0.5)), form.integers)
    n = builder.ashr(builder.sub(bits, root_half), mantissa)
    near_one = builder.bitcast(builder.sub(bits, builder.shl(n, mantissa)), form.floats)
    n = builder.sitofp(builder.trunc(n, ir.VectorType(ir.IntType(16), x.type.count)), form.floats)
    ratio = builder.fdiv(builder.fsub(near_one, form.real(1)), builder.fadd(near_one, form.real(1)))
    series = [2 / (2 * k + 1) for k in range(11 if form.double else 5)]
    value = builder.fmul(ratio, form.polynomial(builder, builder.fmul(ratio, ratio), series))
    value = emit_multiply_add(builder, n, form.real(math.log(2)), value)
    special = builder.select(builder.fcmp_ordered("==", x, form.real(0)), form.real(-math.inf), x)
    return builder.select(builder.fcmp_ordered(">", x, form.real(0)), value, special)
