"""Compiled kernels on disk, so that a machine compiles each version of them once.

Numba's own cache watches only the file that defines a function, so it would keep stale machine
code after an edit to anything that the function calls.
"""

import hashlib
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Self

import numba
from llvmlite import binding

from bnnbench.core.files import locked

CPU_FEATURES = numba.config.CPU_FEATURES
if CPU_FEATURES is None:
    CPU_FEATURES = binding.get_host_cpu_features().flatten()

# The kernels, and the modules whose constants are compiled into them.
_SOURCES = ("compiled/**/*.py", "*/problem.py", "schedule.py")


def _folder() -> Path:
    engines = Path(__file__).parents[1]
    sources = (path.read_bytes() for pattern in _SOURCES for path in sorted(engines.glob(pattern)))
    platform = f"{CPU_FEATURES} {numba.__version__} {sys.implementation.cache_tag}"
    version = hashlib.sha256(b"".join(sources) + platform.encode()).hexdigest()[:16]
    user_cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    folder = Path(numba.config.CACHE_DIR or user_cache) / "bnnbench" / version
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError:  # compute nodes may mount the home folder read-only
        return Path(tempfile.mkdtemp(prefix="bnnbench-"))
    return folder


_FOLDER = _folder()


class Locator:
    """Tells Numba where a function's code is kept, wherever this copy of the sources lies."""

    def __init__(self, module: str) -> None:
        self._module = module

    @classmethod
    def from_function(cls, function: Callable[..., Any], file: str) -> Self:
        return cls(function.__module__)

    def get_cache_path(self) -> str:
        return str(_FOLDER)

    def ensure_cache_path(self) -> None:
        _FOLDER.mkdir(parents=True, exist_ok=True)

    def get_source_stamp(self) -> str:
        return _FOLDER.name

    def get_disambiguator(self) -> str:
        return self._module


def cached(dispatcher: Any) -> Any:
    """Of many jobs that start together, one compiles and the rest wait and load its code."""
    default = numba.config.CACHE_LOCATOR_CLASSES
    numba.config.CACHE_LOCATOR_CLASSES = f"{__name__}.{Locator.__name__}"
    try:
        dispatcher.enable_caching()
    finally:
        numba.config.CACHE_LOCATOR_CLASSES = default
    compile_or_load = dispatcher.compile
    lock = _FOLDER / f"{dispatcher.__module__}.{dispatcher.__name__}.lock"

    def in_turn(signature: Any) -> Any:
        with nullcontext() if dispatcher.is_compiling else locked(lock):  # it may call itself
            return compile_or_load(signature)

    dispatcher.compile = in_turn
    return dispatcher
