"""How kernels are compiled and cached, and what they need to know about the processor."""

import hashlib
import os
import platform
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from bnnbench.methods.mfvi.native.simd import call_llvm, primitive

_FEATURES = numba.config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
HAS_AVX512 = "+avx512f" in _FEATURES

# Without Numba's runtime a kernel cannot allocate, and array views cost no reference counts.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def _cache_folder() -> Path:
    """A folder for this version of the sources on this kind of processor.

    Numba watches only the file that defines a cached function, so it would keep stale machine
    code after an edit to anything that the function calls.
    """
    here = Path(__file__).parent
    sources = b"".join(
        path.read_bytes() for path in [*sorted(here.glob("*.py")), here.parent / "problem.py"]
    )
    version = hashlib.sha256(sources + (_FEATURES + numba.__version__).encode()).hexdigest()[:16]
    user_cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    folder = Path(numba.config.CACHE_DIR or user_cache) / "bnnbench" / version
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:  # compute nodes may mount the home folder read-only
        return Path(tempfile.mkdtemp(prefix="bnnbench-"))
    return folder


CACHE_FOLDER = _cache_folder()


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that only other kernels call."""
    return numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)


def inline(function: Callable[..., Any]) -> Any:
    """A kernel that is merged into its callers, so that its vectors stay in registers."""
    return numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function)


def view(function: Callable[..., Any]) -> Any:
    """A kernel that returns part of an array, which without the runtime it must do in place."""
    return numba.njit(inline="always")(function)


def entry_point(function: Callable[..., Any]) -> Any:
    """A kernel that Python calls: cached on disk, and free of the interpreter lock."""
    default, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(CACHE_FOLDER)
    try:
        return numba.njit(cache=True, nogil=True, **_OPTIONS)(function)
    finally:
        numba.config.CACHE_DIR = default


@primitive(lambda mask: types.int64)
def lowest_bit(context: Any, builder: Any, signature: Any, mask: Any) -> Any:
    """The position of the lowest set bit of a mask that is not zero."""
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
