"""Compiled kernels on disk, so that a machine compiles each version of them once.

Numba's own cache watches only the file that defines a function, so it would keep stale machine
code after an edit to anything that the function calls, or to a constant from another module. Here
a kernel's folder is named by a digest of all the code that it can reach.
"""

import logging
import sys
import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Self

import numba
from llvmlite import binding

from bnnbench.core.digests import digest
from bnnbench.core.files import cache_folder, locked
from bnnbench.core.fingerprints import code_digest

logger = logging.getLogger(__name__)

CPU_FEATURES = numba.config.CPU_FEATURES
if CPU_FEATURES is None:
    CPU_FEATURES = binding.get_host_cpu_features().flatten()


def _root() -> Path | None:
    try:
        folder = cache_folder()
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as file:
            file.write(b"0")  # a full quota may still allow an empty file
    except (OSError, RuntimeError) as error:  # a compute node's home may be read-only, or unknown
        logger.warning(
            "Compiled kernels cannot be kept (%s), so each job compiles its own. Set "
            "XDG_CACHE_HOME to a folder that you can write to.",
            error,
        )
        return None
    return folder


_ROOT = _root()


def _folder(function: Callable[..., Any]) -> Path:
    """Return the folder for this version of a kernel, on this kind of processor."""
    assert _ROOT
    outermost = function.__qualname__.partition(".")[0]
    code = code_digest(f"{function.__module__}:{outermost}")
    return _ROOT / digest(code, CPU_FEATURES, numba.__version__, sys.implementation.cache_tag)


class Locator:
    """Tells Numba where a function's code is kept, wherever this copy of the sources lies."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._module, self._folder = function.__module__, _folder(function)

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> Self:
        return cls(function)

    def get_cache_path(self) -> str:
        return str(self._folder)

    def ensure_cache_path(self) -> None:
        self._folder.mkdir(parents=True, exist_ok=True)

    def get_source_stamp(self) -> str:
        return self._folder.name

    def get_disambiguator(self) -> str:
        return self._module


def cached(dispatcher: Any) -> Any:
    """Keep a kernel on disk. Of many jobs that start together, one compiles and the rest load."""
    if _ROOT is None:
        return dispatcher
    default = numba.config.CACHE_LOCATOR_CLASSES
    numba.config.CACHE_LOCATOR_CLASSES = f"{__name__}.{Locator.__name__}"
    try:
        dispatcher.enable_caching()
    finally:
        numba.config.CACHE_LOCATOR_CLASSES = default
    compile_or_load = dispatcher.compile
    lock = _folder(dispatcher.py_func) / f"{dispatcher.__module__}.{dispatcher.__name__}.lock"

    def in_turn(signature: Any) -> Any:
        with nullcontext() if dispatcher.is_compiling else locked(lock):  # it may call itself
            return compile_or_load(signature)

    dispatcher.compile = in_turn
    return dispatcher
