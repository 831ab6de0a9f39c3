"""Memory for the kernels: large arrays, aligned work matrices, and fetching ahead."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray
from torch import Tensor

from torch_hmm.ops.cpu.simd import REGISTER_BYTES


def as_array(tensor: Tensor) -> NDArray:
    return np.ascontiguousarray(tensor.detach().numpy())


def work_matrices(count: int, size: int, dtype: DTypeLike) -> tuple[NDArray, ...]:
    """Matrices of zeros, at least [size, size], whose rows are whole and aligned registers."""
    # With an odd number of registers in a row, a column does not crowd into a few cache sets.
    row_bytes = (size * np.dtype(dtype).itemsize // REGISTER_BYTES + 1 | 1) * REGISTER_BYTES
    memory = np.zeros(count * size * row_bytes + REGISTER_BYTES, np.uint8)
    aligned = memory[-memory.ctypes.data % REGISTER_BYTES :][: count * size * row_bytes]
    return tuple(aligned.view(dtype).reshape(count, size, -1))


@intrinsic
def prefetch(typing: Any, array: Any, row: Any) -> Any:
    """Start loading a row of an array into the cache. The row need not exist."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        memory, word = context.make_array(array)(context, builder, arguments[0]), ir.IntType(32)
        offset = builder.mul(arguments[1], builder.extract_value(memory.strides, 0))
        address = builder.gep(builder.bitcast(memory.data, cgutils.voidptr_t), [offset])
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, word(0), word(3), word(1)])
        return context.get_dummy_value()

    return types.none(array, types.intp), emit
