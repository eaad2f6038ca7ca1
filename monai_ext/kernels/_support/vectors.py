"""Vectors of `LANES` numbers, for loops that LLVM vectorises badly or not at all: short rows, gathers and sums of taps.

In compiled code a vector lives in registers. It has ``+``, ``-``, ``*``, comparisons, ``abs`` and the
functions below, and a scalar beside it takes its dtype. Without the compiler it is a NumPy array. Arrays are
C-ordered and indexed as if flat.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from monai_ext.kernels._support.vector_code import LANES, Call, Vector, emits, vector_among


def load_vector(array: np.ndarray, start: Any, count: Any = LANES) -> Any:
    """Of a smaller ``count``, only so many are read, and the other lanes are 0."""
    return np.pad(part := array.reshape(-1)[start : start + min(count, LANES)], (0, LANES - len(part)))


def store(array: np.ndarray, start: Any, vector: Any, count: Any = LANES) -> None:
    """Write at most ``count`` lanes, cast to the array's dtype."""
    array.reshape(-1)[start : start + min(count, LANES)] = vector[:count]


def gather(array: np.ndarray, origin: Any, offsets: np.ndarray, start: Any) -> Any:
    """Scalar loads, since the gather instructions are slower than those on most CPUs."""
    return array.reshape(-1)[origin + load_vector(offsets, start)]


def gather_pairs(array: np.ndarray, origins: Any, offsets: np.ndarray, start: Any) -> Any:
    """For each origin in a tuple, a vector of the elements at the offsets and one of the next, loaded in pairs."""
    return tuple(
        (gather(array, origin, offsets, start), gather(array, origin + 1, offsets, start)) for origin in origins
    )


def cast(vector: Any, dtype: Any) -> Any:
    return vector.astype(dtype)


def rint(vector: Any) -> Any:
    return np.rint(vector)


def floor(vector: Any) -> Any:
    return np.floor(vector)


def every(condition: Any) -> bool:
    return bool(condition.all())


def select(condition: Any, chosen: Any, other: Any) -> Any:
    return np.where(condition, chosen, other)


def fused(a: Any, b: Any, c: Any) -> Any:
    """``a * b + c`` with one rounding, of scalars or vectors."""
    return (np.longdouble(a) * b + c).astype(np.result_type(a, b, c))


@emits(load_vector, lambda array, start, count=None: Vector(array.dtype))
def _load(call: Call) -> Any:
    builder, kind = call.builder, call.context.get_value_type(call.result)
    result = cgutils.alloca_once(builder, kind)

    def masked(address: Any, mask: Any) -> None:
        arguments = (address, cgutils.int32_t(1), mask, kind(None))
        builder.store(call.intrinsic("llvm.masked.load.{}.p0", kind, *arguments), result)

    call.in_part(2, kind, lambda address: builder.store(builder.load(address, align=1), result), masked)
    return builder.load(result)


@emits(store, lambda array, start, vector, count=None: types.none)
def _store(call: Call) -> Any:
    vector = call.converted(call.values[2], call.types[2].dtype, call.types[0].dtype)

    def masked(address: Any, mask: Any) -> None:
        arguments = (vector, address, cgutils.int32_t(1), mask)
        call.intrinsic("llvm.masked.store.{}.p0", vector.type, *arguments, result=ir.VoidType())

    call.in_part(3, vector.type, lambda address: call.builder.store(vector, address, align=1), masked)
    return call.context.get_dummy_value()


@emits(gather, lambda array, origin, offsets, start: Vector(array.dtype))
def _gather(call: Call) -> Any:
    return call.gathered([call.integer(1)], 1, call.context.get_data_type(call.result.dtype))[0]


@emits(
    gather_pairs,
    lambda array, origins, offsets, start: types.UniTuple(types.UniTuple(Vector(array.dtype), 2), len(origins)),
)
def _gather_pairs(call: Call) -> Any:
    dtype, origins, results = call.types[0].dtype, cgutils.unpack_tuple(call.builder, call.values[1]), []
    for pairs in call.gathered(origins, 2, ir.DoubleType() if dtype.bitwidth == 32 else ir.IntType(2 * dtype.bitwidth)):
        both = call.builder.bitcast(pairs, ir.VectorType(call.context.get_data_type(dtype), 2 * LANES))
        results.append(
            cgutils.pack_array(call.builder, [call.shuffled(both, range(side, 2 * LANES, 2)) for side in (0, 1)])
        )
    return cgutils.pack_array(call.builder, results)


@emits(cast, lambda vector, dtype: Vector(dtype.dtype))
def _cast(call: Call) -> Any:
    return call.converted(call.values[0], call.types[0].dtype, call.result.dtype)


@emits(every, lambda condition: types.boolean)
def _every(call: Call) -> Any:
    bits = call.builder.bitcast(call.values[0], ir.IntType(LANES))
    return call.builder.icmp_signed("==", bits, bits.type(-1))


@emits(select, lambda condition, chosen, other: vector_among(chosen, other))
def _where(call: Call) -> Any:
    return call.builder.select(call.values[0], *call.operands(1))


@emits(fused, lambda a, b, c: vector_among(a, b, c) or (a if a == b == c else None))
def _fused(call: Call) -> Any:
    operands = call.operands()
    return call.intrinsic("llvm.fma.{}", operands[0].type, *operands)


def _unary(function: Any, name: str) -> None:
    emits(function, lambda vector: vector_among(vector), (Vector,))(
        lambda call: call.intrinsic(name, call.values[0].type, *call.values)
    )


def _binary(function: Any, of_floats: str, of_integers: str, *symbol: str) -> None:
    def typer(left: Any, right: Any) -> Any:
        kind = vector_among(left, right)
        return Vector(types.boolean) if kind is not None and symbol else kind

    @emits(function, typer, (Vector, Vector), (Vector, types.Number), (types.Number, Vector))
    def emit(call: Call) -> Any:
        name = of_floats if vector_among(*call.types).dtype in types.real_domain else of_integers
        return getattr(call.builder, name)(*symbol, *call.operands())


_unary(abs, "llvm.fabs.{}")
_unary(floor, "llvm.floor.{}")
_unary(rint, "llvm.rint.{}")
_binary(operator.add, "fadd", "add")
_binary(operator.sub, "fsub", "sub")
_binary(operator.mul, "fmul", "mul")
_binary(operator.and_, "and_", "and_")
_binary(operator.ne, "fcmp_unordered", "icmp_signed", "!=")
_binary(operator.lt, "fcmp_ordered", "icmp_signed", "<")
_binary(operator.gt, "fcmp_ordered", "icmp_signed", ">")
_binary(operator.le, "fcmp_ordered", "icmp_signed", "<=")
_binary(operator.ge, "fcmp_ordered", "icmp_signed", ">=")
_binary(operator.eq, "fcmp_ordered", "icmp_signed", "==")
