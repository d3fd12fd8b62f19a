"""How kernels are compiled, and what they need to know about the processor and its memory."""

import math
import platform
from collections import Counter
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from bnnbench.compiling.cache import CPU_FEATURES, cached
from bnnbench.compiling.simd import call_llvm, primitive

HAS_AVX512 = "+avx512f" in CPU_FEATURES

# Without Numba's runtime a kernel cannot allocate, and array views cost no reference counts.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_namesakes: Counter[tuple[str, str]] = Counter()


def _named_apart(function: Callable[..., Any]) -> Callable[..., Any]:
    """Number the closures that one definition makes.

    Numba tells their symbols apart only by a counter that depends on the order of compiling. Entry
    points that two processes had cached could then be linked to each other's variants.
    """
    name = (function.__module__, function.__qualname__)
    _namesakes[name] += 1
    if function.__closure__:
        function.__qualname__ += f"_{_namesakes[name]}"
    return function


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that only other kernels call."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(_named_apart(function))


def inline(function: Callable[..., Any]) -> Any:
    """Compile a kernel that is merged into its callers, so that its vectors stay in registers."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(_named_apart(function))


def view(function: Callable[..., Any]) -> Any:
    """Compile a kernel that returns part of an array. Without the runtime, it must be inlined."""
    return numba.njit(inline="always")(function)


def entry_point(function: Callable[..., Any]) -> Any:
    """Compile a kernel that Python calls: cached on disk, and free of the interpreter lock."""
    return cached(numba.njit(nogil=True, **_OPTIONS)(_named_apart(function)))


@primitive(lambda mask: types.int64)
def lowest_bit(context: Any, builder: Any, signature: Any, mask: Any) -> Any:
    """Return the position of the lowest set bit of a mask that is not zero."""
    return call_llvm(builder, "cttz.i64", mask.type, mask, cgutils.true_bit)


FLUSH_DENORMALS = 0x8040  # x86's flush-to-zero and denormals-are-zero bits


@primitive(lambda mode: types.int64)
def swap_denormal_mode(context: Any, builder: Any, signature: Any, mode: Any) -> Any:
    """Set this thread's denormal bits and return the old ones.

    Adam's moments of a pruned weight decay through the denormals, which x86 handles about a
    hundred times slower than other numbers. Other processors have no such cost.
    """
    if platform.machine().lower() not in ("x86_64", "amd64"):
        return mode
    word = ir.IntType(32)
    slot = cgutils.alloca_once(builder, word)
    address = builder.bitcast(slot, cgutils.voidptr_t)
    call_llvm(builder, "x86.sse.stmxcsr", ir.VoidType(), address)
    old = builder.load(slot)
    kept = builder.and_(old, word(~FLUSH_DENORMALS))
    builder.store(builder.or_(kept, builder.trunc(mode, word)), slot)
    call_llvm(builder, "x86.sse.ldmxcsr", ir.VoidType(), address)
    return builder.zext(builder.and_(old, word(FLUSH_DENORMALS)), mode.type)


_CACHE_LINE = 64


def aligned(*shape: int) -> np.ndarray:
    """Return float32 zeros that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    memory = np.zeros(size + _CACHE_LINE, np.float32)
    start = -memory.ctypes.data % _CACHE_LINE // memory.itemsize
    return memory[start : start + size].reshape(shape)
