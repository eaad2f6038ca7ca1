"""How every loop is compiled."""

import hashlib
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock

from monai_ext.kernels._support.code_cache import CodeCache

# Casts inside compiled code. An unsigned index spares the test for a negative one, which would stop vectorising.
uint64: Any = numba.uint64
uint32: Any = numba.uint32
float32: Any = numba.float32
float64: Any = numba.float64
# Cast a constant argument with these, or Numba compiles the callee once more for that literal.
int64: Any = numba.int64
boolean: Any = numba.boolean

# Only "contract" of the fast-math flags: the others assume away NaN, and the clamps that keep reads in bounds need it.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}, "no_cfunc_wrapper": True}

_SOURCES = sorted(Path(__file__).parents[1].rglob("*.py"))
_REVISION = hashlib.sha256(b"".join(map(Path.read_bytes, _SOURCES))).hexdigest()[:12]

# A child that is forked while another thread compiles would deadlock, so a fork takes the compiler's lock first.
if hasattr(os, "register_at_fork"):
    _release = global_compiler_lock.release
    os.register_at_fork(before=global_compiler_lock.acquire, after_in_parent=_release, after_in_child=_release)


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile on first use and keep the result on disk, or in memory where Numba finds no folder it may write.

    Pass buffers into a loop: each kind of allocation adds about a tenth of a second to compiling.
    """
    # Numba watches only the loop's own file, so after an update of another it would run stale code and give wrong
    # voxels. It names the cache's files after this attribute.
    function.__qualname__ += f"_{_REVISION}"
    loop = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):
        loop._cache = CodeCache(function)
    return loop


def inner(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile a function that only compiled code calls. It is cached with its caller, and cannot allocate."""
    lean: dict[str, Any] = {"no_cpython_wrapper": True, "_nrt": False}
    return numba.njit(**lean, **_OPTIONS | options)(function)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """An `inner` function that becomes part of its caller. A call would pass its arrays and vectors through memory."""
    return inner(function, forceinline=True)


def strict_inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Both `strict` and `inlined`."""
    return inner(function, fastmath=False, forceinline=True)


def strict(function: Callable[..., Any]) -> Callable[..., Any]:
    """An `inner` function in which every operation rounds, for results that must equal torch's bit for bit."""
    return inner(function, fastmath=False)


def summing(function: Callable[..., Any]) -> Callable[..., Any]:
    """An `inner` function that may add in any order, without which a sum does not vectorise."""
    return inner(function, fastmath={"contract", "reassoc"})
