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

LANES = 8

_emitter: Any = intrinsic  # Untyped, since compiled code calls an intrinsic without its first argument.


def prefetch(array: np.ndarray, index: Any, ahead: Any) -> None:
    """Ask for the cache line of ``array[index + ahead]``. It is a hint that reads nothing, and so allows any index."""


def fused(a: Any, b: Any, c: Any) -> Any:
    """``a * b + c`` with one rounding, in the type that the three share."""
    return type(c)(np.longdouble(a) * b + c)


def mix_cells(source: Any, offsets: Any, plane: Any, row: Any, fractions: Any, out: Any, start: Any) -> None:
    """Interpolate `LANES` points from ``start``, each in the 2×2×2 cell of ``source`` that begins at its offset.

    The form ``low + fraction * (high - low)`` returns a constant exactly: a mask's 1 does not become 0.99999994.
    At a fraction of 1 it would lose a small ``high``, which is then taken as it is. The arithmetic has the precision of
    ``fractions``.
    """
    lanes = slice(start, start + LANES)
    corners = np.array([[[0, 1], [row, row + 1]], [[plane, plane + 1], [plane + row, plane + row + 1]]], np.uint64)
    values = source[corners[..., None] + offsets[lanes]].astype(fractions.dtype)
    for fraction in fractions[::-1, lanes]:
        low, high = values[..., 0, :], values[..., 1, :]
        values = np.where(fraction == 1, high, low + fraction * (high - low))
    out[lanes] = values


def transpose_block(source: Any, start: Any, step: Any, out: Any, to: Any, pitch: Any) -> None:
    """Transpose a square of `LANES` rows, which lie ``step`` apart in ``source`` and ``pitch`` apart in ``out``."""
    lanes = np.arange(LANES)
    out[to + pitch * lanes[:, None] + lanes] = source[start + step * lanes + lanes[:, None]]


@overload(transpose_block, strict=False)
def _compile_transpose_block(source: Any, start: Any, step: Any, out: Any, to: Any, pitch: Any) -> Any:
    return lambda source, start, step, out, to, pitch: _transpose_block(source, start, step, out, to, pitch)


@overload(prefetch, strict=False)
def _compile_prefetch(array: Any, index: Any, ahead: Any) -> Any:
    return lambda array, index, ahead: _prefetch(array, index + np.uint64(ahead))


@overload(fused, strict=False)
def _compile_fused(a: Any, b: Any, c: Any) -> Any:
    return lambda a, b, c: _fused(a, b, c)


@overload(mix_cells, strict=False)
def _compile_mix_cells(source: Any, offsets: Any, plane: Any, row: Any, fractions: Any, out: Any, start: Any) -> Any:
    return lambda source, offsets, plane, row, fractions, out, start: _mix_cells(
        source, offsets, plane, row, fractions, out, start
    )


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
def _fused(typing_context: Any, a: Any, b: Any, c: Any) -> Any:
    return c(c, c, c), lambda context, builder, signature, values: builder.fma(*values)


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


@_emitter
def _mix_cells(
    context: Any, source: Any, offsets: Any, plane: Any, row: Any, fractions: Any, out: Any, start: Any
) -> Any:
    """Neighbours along the last axis load as one pair: half the loads of a gather, straight into vector registers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        code = _VectorCode(context, builder, signature.args, values)
        plane, row, start = values[2], values[3], values[6]
        firsts = [code.load(1, builder.add(start, start.type(lane)), 1) for lane in range(LANES)]
        firsts = [builder.extract_element(first, start.type(0)) for first in firsts]
        width = builder.extract_value(code.array(4).shape, 1)
        x, y, z = (code.load(4, builder.add(start, builder.mul(width, width.type(axis))), LANES) for axis in range(3))

        def along_last_axis(step: Any) -> Any:
            pairs = code.joined([code.load(0, builder.add(first, step), 2) for first in firsts])
            low, high = (code.as_floats(code.pick(pairs, side), source.dtype, fractions.dtype) for side in (0, 1))
            return code.between(low, high, z)

        near = code.between(along_last_axis(row.type(0)), along_last_axis(row), y)
        far = code.between(along_last_axis(plane), along_last_axis(builder.add(plane, row)), y)
        mixed = code.as_floats(code.between(near, far, x), fractions.dtype, out.dtype)
        builder.store(mixed, code.address(5, start, LANES), align=1)
        return context.get_dummy_value()

    return numba.none(source, offsets, plane, row, fractions, out, start), generate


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

    def joined(self, vectors: list[Any]) -> Any:
        if len(vectors) == 1:
            return vectors[0]
        left, right = self.joined(vectors[: len(vectors) // 2]), self.joined(vectors[len(vectors) // 2 :])
        return self._shuffle(left, right, range(2 * left.type.count))

    def zipped(self, left: Any, right: Any) -> list[Any]:
        lanes = [lane + side for lane in range(LANES) for side in (0, LANES)]
        return [self._shuffle(left, right, lanes[:LANES]), self._shuffle(left, right, lanes[LANES:])]

    def pick(self, pairs: Any, side: int) -> Any:
        return self._shuffle(pairs, pairs, range(side, pairs.type.count, 2))

    def as_floats(self, vector: Any, dtype: Any, wanted: Any) -> Any:
        floats = ir.VectorType(self.context.get_data_type(wanted), LANES)
        if dtype in numba.types.integer_domain:
            return (self.builder.sitofp if dtype.signed else self.builder.uitofp)(vector, floats)
        return (self.builder.fpext if dtype.bitwidth < wanted.bitwidth else self.builder.fptrunc)(vector, floats)

    def between(self, low: Any, high: Any, fraction: Any) -> Any:
        step = self.builder.fmul(fraction, self.builder.fsub(high, low), flags=["contract"])
        is_whole = self.builder.fcmp_ordered("==", fraction, ir.Constant(fraction.type, [1.0] * LANES))
        return self.builder.select(is_whole, high, self.builder.fadd(low, step, flags=["contract"]))

    def _shuffle(self, left: Any, right: Any, lanes: Sequence[int]) -> Any:
        return self.builder.shuffle_vector(left, right, ir.VectorType(ir.IntType(32), len(lanes))(list(lanes)))
