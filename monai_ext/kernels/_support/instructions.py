"""Operations that Numba cannot express. Each is a plain function, and LLVM code that replaces it when compiled.

The vectors are LLVM's own, which it lowers to whatever the CPU has.
"""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, overload

LANES = 8  # Of a transposed block, on any CPU.

_emitter: Any = intrinsic  # Untyped, since compiled code calls an intrinsic without its first argument.


def prefetch(array: np.ndarray, index: Any, ahead: Any) -> None:
    """Ask for the cache line of ``array[index + ahead]``. It is a hint that reads nothing, and so allows any index."""


def transpose_block(source: Any, start: Any, step: Any, out: Any, to: Any, pitch: Any) -> None:
    """Transpose a square of `LANES` rows, which lie ``step`` apart in ``source`` and ``pitch`` apart in ``out``."""
    lanes = np.arange(LANES)
    out[to + pitch * lanes[:, None] + lanes] = source[start + step * lanes + lanes[:, None]]


@overload(transpose_block, strict=False)
def _compile_transpose_block(source: Any, start: Any, step: Any, out: Any, to: Any, pitch: Any) -> Any:
    return lambda source, start, step, out, to, pitch: _transpose_block(source, start, step, out, to, pitch)


@overload(prefetch, strict=False)
def _compile_prefetch(array: Any, index: Any, ahead: Any) -> Any:
    return lambda array, index, ahead: _prefetch(array, np.int64(index) + ahead)


@_emitter
def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        address, number = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        for_reading, into_l2, as_data = number(0), number(2), number(1)
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, for_reading, into_l2, as_data])
        return context.get_dummy_value()

    return numba.none(array, index), generate


@_emitter
def _transpose_block(context: Any, source: Any, start: Any, step: Any, out: Any, to: Any, pitch: Any) -> Any:
    """Interleaving row ``i`` with row ``i + 4``, three times over, transposes eight rows."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        code = _VectorCode(context, builder, signature.args, values)

        def row_start(first: Any, stride: Any, row: int) -> Any:
            return builder.add(first, builder.mul(stride, stride.type(row)))

        rows = [code.load(0, row_start(values[1], values[2], row), LANES) for row in range(LANES)]
        if source.dtype != out.dtype:
            rows = [code.as_floats(row, source.dtype, out.dtype) for row in rows]
        for _ in range(3):
            rows = [half for pair in zip(rows[:4], rows[4:], strict=True) for half in code.zipped(*pair)]
        for index, row in enumerate(rows):
            builder.store(row, code.address(3, row_start(values[4], values[5], index), LANES), align=1)
        return context.get_dummy_value()

    return numba.none(source, start, step, out, to, pitch), generate


class _VectorCode:
    """Emits vector operations on an intrinsic's C-ordered array arguments, which go by their position."""

    def __init__(self, context: Any, builder: Any, types: Any, values: Any) -> None:
        self.context, self.builder, self.types, self.values = context, builder, types, values

    def array(self, position: int) -> Any:
        return self.context.make_array(self.types[position])(self.context, self.builder, self.values[position])

    def address(self, position: int, start: Any, count: int) -> Any:
        array = self.array(position)
        if self.context.enable_boundscheck:
            for index in (start, self.builder.add(start, start.type(count - 1))):
                cgutils.do_boundscheck(self.context, self.builder, index, array.nitems)
        vector = ir.VectorType(self.context.get_data_type(self.types[position].dtype), count)
        return self.builder.bitcast(self.builder.gep(array.data, [start]), vector.as_pointer())

    def load(self, position: int, start: Any, count: int) -> Any:
        return self.builder.load(self.address(position, start, count), align=1)

    def zipped(self, left: Any, right: Any) -> list[Any]:
        lanes = [lane + side for lane in range(LANES) for side in (0, LANES)]
        return [self._shuffle(left, right, lanes[:LANES]), self._shuffle(left, right, lanes[LANES:])]

    def as_floats(self, vector: Any, dtype: Any, wanted: Any) -> Any:
        floats = ir.VectorType(self.context.get_data_type(wanted), LANES)
        if dtype in numba.types.integer_domain:
            return (self.builder.sitofp if dtype.signed else self.builder.uitofp)(vector, floats)
        return (self.builder.fpext if dtype.bitwidth < wanted.bitwidth else self.builder.fptrunc)(vector, floats)

    def _shuffle(self, left: Any, right: Any, lanes: Sequence[int]) -> Any:
        return self.builder.shuffle_vector(left, right, ir.VectorType(ir.IntType(32), len(lanes))(list(lanes)))
