"""What surrounds a fit and is no part of its result: the device, the monitor, global seeds."""

import random
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from importlib.machinery import ModuleSpec, PathFinder
from typing import Any

import numpy as np

from bnnbench.core.arrays import Arrays


class Monitor:
    """Watches a long fit, and may keep checkpoints. This one does nothing."""

    def resume(self) -> Arrays | None:
        """Return the last snapshot that was kept."""
        return None

    def report(
        self, done: int, total: int, loss: float, snapshot: Callable[[], Arrays] | None = None
    ) -> None:
        """Show progress. With `snapshot`, the fit could continue exactly from what it returns."""


@dataclass(frozen=True)
class Context:
    """The device, threads and monitor of a fit. None of them is part of a run's identity."""

    device: str = "cpu"
    threads: int = 1
    monitor: Monitor = field(default_factory=Monitor)


@dataclass(frozen=True)
class _OnImportOfTorch:
    """PyTorch takes seconds to import, so it is set up when, and if, a method imports it."""

    set_up: Callable[[Any], object]

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        found: Any = PathFinder.find_spec(name, path) if name == "torch" else None
        if found:
            execute = found.loader.exec_module
            found.loader.exec_module = lambda torch: (execute(torch), self.set_up(torch))
        return found


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the global generators of Python, NumPy and PyTorch, and put them back afterwards.

    PyTorch's threads and its rounding of tiny numbers, which methods change, are put back too.
    """

    def set_up(torch: Any) -> None:
        undo.callback(torch.set_rng_state, torch.get_rng_state())
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        undo.callback(torch.set_flush_denormal, sys.float_info.min / 2 == 0)
        torch.manual_seed(seed)

    with ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            set_up(torch)
        else:
            sys.meta_path.insert(0, hook := _OnImportOfTorch(set_up))
            undo.callback(sys.meta_path.remove, hook)
        yield
