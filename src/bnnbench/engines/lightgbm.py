"""Loading LightGBM without its adapters, whose imports take longer than most fits."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from bnnbench.core.errors import UserError

_ADAPTED = ("sklearn", "pandas")  # LightGBM imports these wherever they are installed
_bare_modules: dict[str, Any] = {}


def _import() -> Any:
    try:
        return importlib.import_module("lightgbm")
    except (ImportError, OSError) as error:
        raise UserError(
            f"LightGBM cannot be loaded ({error}). It needs `pip install lightgbm`, and OpenMP: "
            "`apt install libgomp1` on Debian, or `brew install libomp` on macOS."
        ) from None


@contextmanager
def loaded_lightgbm() -> Iterator[Any]:
    """Yield LightGBM. A bare copy lasts only for the block, so a user's import gets all of it."""
    if sys.modules.keys() & {"lightgbm", *_ADAPTED}:
        yield _import()
        return
    hidden: dict[str, Any] = dict.fromkeys(_ADAPTED)
    sys.modules.update(_bare_modules | hidden)
    try:
        yield _import()
    finally:
        for name in hidden:
            del sys.modules[name]
        for name in [name for name in sys.modules if name.partition(".")[0] == "lightgbm"]:
            _bare_modules[name] = sys.modules.pop(name)
