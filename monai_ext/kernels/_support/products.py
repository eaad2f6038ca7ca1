"""The innermost step of a matrix product, whose sums fill the CPU's vector registers."""

from typing import Any

import numpy as np
from numba.core import cgutils, types

from monai_ext.kernels._support.vector_code import LANES, Call, Vector, emits

COLUMNS = 2 * LANES
ROWS = 12 if LANES == 16 else 6  # 24 of AVX-512's 32 registers, or 12 of AVX2's 16.


def multiply_blocks(
    left: np.ndarray,
    start: Any,
    offsets: np.ndarray,
    right: np.ndarray,
    first: Any,
    out: np.ndarray,
    to: Any,
    step: Any,
) -> None:
    """Add up the products of float32 blocks, in flat arrays, and write the sum's rows ``step`` apart from ``to`` on.

    The left ones are `ROWS` by `LANES`, at ``start`` plus each offset. The right ones are `LANES` by `COLUMNS`, and
    follow one another from ``first`` on.
    """
    lefts = np.hstack([left[start + offset :][: ROWS * LANES].reshape(ROWS, LANES) for offset in offsets])
    places = to + step * np.arange(ROWS)[:, None] + np.arange(COLUMNS)
    out[places] = lefts @ right[first:][: lefts.shape[1] * COLUMNS].reshape(-1, COLUMNS)


@emits(multiply_blocks, lambda left, start, offsets, right, first, out, to, step: types.none)
def _multiply_blocks(call: Call) -> Any:
    builder, whole = call.builder, cgutils.intp_t
    vector = call.context.get_value_type(Vector(types.float32))
    sums = [[cgutils.alloca_once_value(builder, vector(None)) for _ in range(2)] for _ in range(ROWS)]
    count = call.context.make_array(call.types[2])(call.context, builder, call.values[2]).nitems
    with cgutils.for_range(builder, count) as block:
        start = builder.add(call.integer(1), call.read(2, block.index, 1, whole))
        first = builder.add(call.integer(4), builder.mul(block.index, whole(LANES * COLUMNS)))
        left = call.address(0, start, whole(ROWS * LANES), vector.element)
        right = call.address(3, first, whole(LANES * COLUMNS), vector)
        with cgutils.for_range(builder, whole(LANES)) as inner:  # Written out, LLVM would reorder it and spill.
            column, line = builder.gep(left, [inner.index]), builder.gep(right, [builder.mul(inner.index, whole(2))])
            weights = [builder.load(builder.gep(line, [whole(half)]), align=1) for half in range(2)]
            for row, pair in enumerate(sums):
                value = call.repeated(builder.load(builder.gep(column, [whole(row * LANES)])))
                for total, weight in zip(pair, weights, strict=True):
                    builder.store(call.intrinsic("llvm.fmuladd.{}", vector, value, weight, builder.load(total)), total)
    for row, pair in enumerate(sums):
        to = builder.add(call.integer(6), builder.mul(call.integer(7), whole(row)))
        target = call.address(5, to, whole(COLUMNS), vector)
        for half, total in enumerate(pair):
            builder.store(builder.load(total), builder.gep(target, [whole(half)]), align=1)
    return call.context.get_dummy_value()
