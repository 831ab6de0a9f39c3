"""A SIMD register as a Numba type, with its arithmetic and memory access.

The recursions' inner loops are a few to a few hundred elements long, which is too short for the
compiler's own vectorising to pay. Rows are read a register at a time from C-contiguous matrices:
`load` and `store` need rows that are `padded`; `read`, `write` and `add_to` stop at the row's end,
and convert between the precisions of register and matrix. Nothing here checks an index.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import llvmlite.binding
import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    register_jitable,
    register_model,
    type_callable,
)

REGISTER_BYTES = 64 if llvmlite.binding.get_host_cpu_features().get("avx512f") else 32

# Decorators for functions that only kernels may call. Those that neither allocate nor return an
# array are spared reference counting, whose atomic operations cost more than a recursion's step.
allocating: Any = partial(
    numba.njit, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True
)
helper: Any = partial(allocating, _nrt=False)
inlined: Any = partial(helper, forceinline=True)

_INT32 = ir.IntType(32)
_FLOATS = {32: ir.FloatType(), 64: ir.DoubleType()}


class Vector(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype, self.lanes = dtype, 8 * REGISTER_BYTES // dtype.bitwidth
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(
            manager, vector, ir.VectorType(_FLOATS[vector.dtype.bitwidth], vector.lanes)
        )


def call_llvm(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call an LLVM intrinsic; `{}` in its name stands for the type of its first vector."""
    kind = next(t for t in (result, *(a.type for a in arguments)) if isinstance(t, ir.VectorType))
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    name = name.format(f"v{kind.count}{kind.element.intrinsic_name}")
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _repeat(builder: Any, scalar: Any, lanes: int) -> Any:
    empty = ir.VectorType(scalar.type, lanes)(ir.Undefined)
    first = builder.insert_element(empty, scalar, _INT32(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(_INT32, lanes)(None))


def _as_vector(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    return _repeat(builder, context.cast(builder, value, given, vector.dtype), vector.lanes)


def lanewise(function: Callable[..., Any]) -> Callable[..., Any]:
    """Give kernels `function(builder, *registers)`. Scalar arguments fill a register."""
    arity = function.__code__.co_argcount - 1

    def stub(*arguments: Any) -> Any:
        raise TypeError(f"{function.__name__} exists only in compiled code")

    _define(stub, arity, function)
    return stub


def _define(name: Callable[..., Any], arity: int, emit: Callable[..., Any]) -> None:
    @type_callable(name)
    def infer(context: Any) -> Callable[..., Any]:
        def typer(a: Any, b: Any = None, c: Any = None, d: Any = None) -> Any:
            return next((kind for kind in (a, b, c, d) if isinstance(kind, Vector)), None)

        return typer

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        given = zip(arguments, signature.args, strict=True)
        return emit(
            builder, *(_as_vector(context, builder, *g, signature.return_type) for g in given)
        )

    lower_builtin(name, Vector, *[types.Any] * (arity - 1))(lower)


for _operator, _instruction in [
    (operator.add, ir.IRBuilder.fadd),
    (operator.sub, ir.IRBuilder.fsub),
    (operator.mul, ir.IRBuilder.fmul),
    (operator.truediv, ir.IRBuilder.fdiv),
]:
    _define(_operator, 2, _instruction)


def emit_multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return call_llvm(builder, "llvm.fmuladd.{}", a.type, a, b, c)


def _emit_maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _emit_minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


multiply_add = lanewise(emit_multiply_add)
maximum = lanewise(_emit_maximum)
minimum = lanewise(_emit_minimum)


@lanewise
def if_below(builder: Any, value: Any, limit: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", value, limit), then, otherwise)


@lanewise
def first_lanes(builder: Any, value: Any, count: Any, rest: Any) -> Any:
    """`value` in the first `count` lanes, and `rest` in the others."""
    numbers = value.type([float(lane) for lane in range(value.type.count)])
    return builder.select(builder.fcmp_ordered("<", numbers, count), value, rest)


def _reduction(combine: Callable[..., Any]) -> Any:
    def reduce(typing: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            (value,) = arguments
            while (half := value.type.count // 2) >= 1:
                picks = (list(range(at, at + half)) for at in (0, half))
                masks = (ir.VectorType(_INT32, half)(pick) for pick in picks)
                value = combine(builder, *(builder.shuffle_vector(value, value, m) for m in masks))
            return builder.extract_element(value, _INT32(0))

        return vector.dtype(vector), emit

    return intrinsic(reduce)


total = _reduction(ir.IRBuilder.fadd)
largest = _reduction(_emit_maximum)
smallest = _reduction(_emit_minimum)


@intrinsic
def element(typing: Any, vector: Any, lane: Any) -> Any:
    return vector.dtype(vector, lane), lambda _, builder, __, given: builder.extract_element(*given)


@intrinsic
def any_below(typing: Any, values: Any, limits: Any) -> Any:
    """Whether one register is below another in any lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = builder.bitcast(builder.fcmp_ordered("<", *arguments), ir.IntType(values.lanes))
        return builder.icmp_unsigned("!=", flags, flags.type(0))

    return types.boolean(values, limits), emit


@intrinsic
def lanes(typing: Any, array: Any) -> Any:
    """How many of an array's elements fill a register."""
    count = Vector(array.dtype).lanes
    return types.intp(array), lambda context, *_: context.get_constant(types.intp, count)


@intrinsic
def filled(typing: Any, like: Any, value: Any) -> Any:
    """A register of an array's dtype, with one value in every lane."""
    vector = Vector(like.dtype)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _as_vector(context, builder, arguments[1], signature.args[1], vector)

    return vector(like, value), emit


def _resize(builder: Any, value: Any, kind: Any) -> Any:
    """A register of floats in another precision."""
    if value.type == kind:
        return value
    return (builder.fpext if kind.element == _FLOATS[64] else builder.fptrunc)(value, kind)


class _Place:
    """The memory that an intrinsic's first arguments (matrix, row, column) name."""

    def __init__(self, context: Any, builder: Any, matrix: Any, arguments: Any, lanes: int) -> None:
        array = context.make_array(matrix)(context, builder, arguments[0])
        row, column, width = arguments[1], arguments[2], builder.extract_value(array.shape, 1)
        self.builder, self.lanes, self.left = builder, lanes, builder.sub(width, column)
        self.type = ir.VectorType(context.get_data_type(matrix.dtype), lanes)
        self.element = builder.gep(array.data, [builder.add(builder.mul(row, width), column)])
        self.pointer = builder.bitcast(self.element, self.type.as_pointer())
        self.alignment = matrix.dtype.bitwidth // 8

    def convert(self, value: Any) -> Any:
        if isinstance(self.type.element, ir.IntType):
            value = self.builder.fptosi(value, ir.VectorType(_INT32, self.lanes))
            return value if value.type == self.type else self.builder.trunc(value, self.type)
        return _resize(self.builder, value, self.type)

    def read(self, fill: Any) -> Any:
        arguments = (self.pointer, _INT32(self.alignment), self._inside(), self.convert(fill))
        value = call_llvm(self.builder, "llvm.masked.load.{}.p0", self.type, *arguments)
        return _resize(self.builder, value, fill.type)

    def write(self, value: Any) -> None:
        arguments = (self.convert(value), self.pointer, _INT32(self.alignment), self._inside())
        call_llvm(self.builder, "llvm.masked.store.{}.p0", ir.VoidType(), *arguments)

    def _inside(self) -> Any:
        left = _repeat(self.builder, self.builder.trunc(self.left, _INT32), self.lanes)
        return self.builder.icmp_signed("<", left.type(list(range(self.lanes))), left)


def _access(result: Any, matrix: Any, vector: Vector, operands: int, emit: Any) -> Any:
    """The signature and code of `emit(place, *registers)`, for (matrix, row, column, *operands)."""
    if matrix.ndim != 2 or matrix.layout != "C":
        return None

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = emit(_Place(context, builder, matrix, arguments, vector.lanes), *arguments[3:])
        return context.get_dummy_value() if result == types.none else value

    return result(matrix, types.intp, types.intp, *[vector] * operands), lower


@intrinsic
def load(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    vector = Vector(matrix.dtype)
    return _access(
        vector, matrix, vector, 0, lambda at: at.builder.load(at.pointer, align=at.alignment)
    )


@intrinsic
def spread(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """One element in every lane. The column may run on into later rows."""

    def emit(at: _Place) -> Any:
        return _repeat(at.builder, at.builder.load(at.element), at.lanes)

    vector = Vector(matrix.dtype)
    return _access(vector, matrix, vector, 0, emit)


@intrinsic
def store(typing: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    """The matrix may hold integers."""

    def emit(at: _Place, value: Any) -> None:
        at.builder.store(at.convert(value), at.pointer, align=at.alignment)

    return _access(types.none, matrix, vector, 1, emit)


@intrinsic
def read(typing: Any, matrix: Any, row: Any, column: Any, fill: Any) -> Any:
    """Lanes past the row's end come from the register `fill`, whose dtype the result has."""
    return _access(fill, matrix, fill, 1, _Place.read)


@intrinsic
def write(typing: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    return _access(types.none, matrix, vector, 1, _Place.write)


@intrinsic
def add_to(typing: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    def emit(at: _Place, value: Any) -> None:
        at.write(at.builder.fadd(at.read(at.type(None)), at.convert(value)))

    return _access(types.none, matrix, vector, 1, emit)


@inlined
def padded(width: int, like: np.ndarray) -> int:
    """`width` in whole registers of an array's dtype."""
    return (width + lanes(like) - 1) // lanes(like) * lanes(like)


@register_jitable
def row_width(width: int, itemsize: int) -> int:
    """The elements in a row of a work matrix."""
    registers = -(-width * itemsize // REGISTER_BYTES)
    if registers * REGISTER_BYTES % 512 == 0:
        registers += 1  # Or the rows of a column would compete for a few cache sets.
    return registers * REGISTER_BYTES // itemsize


@allocating
def work_matrix(rows: int, width: int, like: np.ndarray) -> np.ndarray:
    """An uninitialised matrix of an array's dtype, with padded and aligned rows."""
    width = row_width(width, like.itemsize)
    memory = np.empty(rows * width + lanes(like), like.dtype)
    skip = -np.intp(memory.ctypes.data) % REGISTER_BYTES // like.itemsize
    return memory[skip : skip + rows * width].reshape(rows, width)
