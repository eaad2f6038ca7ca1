"""How every loop is compiled, and the two instructions that Numba has no word for."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, overload

# Only "contract" of the fast-math flags: the others assume away NaN, and the clamps that keep reads in bounds need it.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use and keep the result on disk, or in memory where Numba finds no folder it may write."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:
        return numba.njit(**_OPTIONS)(function)


def inner(function: Callable[..., Any]) -> Callable[..., Any]:
    """For what only compiled code calls: it is cached with its caller, and skipping the wrappers halves compiling."""
    return numba.njit(no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(function)


def copy_pair(target: np.ndarray, at: Any, source: np.ndarray, start: Any) -> None:
    """Copy two neighbouring elements. Compiled, it is one load and one store."""
    target[at] = source[start]
    target[at + np.uint64(1)] = source[start + np.uint64(1)]


def prefetch(array: np.ndarray, index: Any) -> None:
    """Ask for an element's cache line. Compiled, it is a hint that reads nothing and so allows any index."""


@overload(copy_pair)
def _compile_copy_pair(target: Any, at: Any, source: Any, start: Any) -> Any:
    def one_move(target: Any, at: Any, source: Any, start: Any) -> Any:
        return _move_pair(target, at, source, start)

    return one_move


@overload(prefetch)
def _compile_prefetch(array: Any, index: Any) -> Any:
    def hint(array: Any, index: Any) -> Any:
        return _prefetch(array, index)

    return hint


@intrinsic
def _move_pair(typing_context: Any, target: Any, at: Any, source: Any, start: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if context.enable_boundscheck:
            for kind, array, first in ((target, *values[:2]), (source, *values[2:])):
                length = context.make_array(kind)(context, builder, array).nitems
                for index in (first, builder.add(first, first.type(1))):
                    cgutils.do_boundscheck(context, builder, index, length)
        pair = ir.IntType(2 * source.dtype.bitwidth).as_pointer()
        to = builder.bitcast(_address(context, builder, target, *values[:2]), pair)
        origin = builder.bitcast(_address(context, builder, source, *values[2:]), pair)
        builder.store(builder.load(origin, align=1), to, align=1)
        return context.get_dummy_value()

    return numba.none(target, at, source, start), generate


@intrinsic
def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = builder.bitcast(_address(context, builder, array, *values), cgutils.voidptr_t)
        number = ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, number, number, number])
        for_reading, into_l2, as_data = number(0), number(2), number(1)
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, for_reading, into_l2, as_data])
        return context.get_dummy_value()

    return numba.none(array, index), generate


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [index])
