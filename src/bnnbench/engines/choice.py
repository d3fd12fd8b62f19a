"""Which engine runs a spec on a device. Each engine says what it supports, and that decides."""

import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from bnnbench.core.errors import ConfigError
from bnnbench.core.specs import RunSpec
from bnnbench.models.likelihoods import DEFAULT_LIKELIHOOD, LIKELIHOODS, Likelihood
from bnnbench.targets import target_of


@dataclass(frozen=True)
class Engine:
    """One way to compute a method. `auto` takes the first that supports the run on its device."""

    name: str
    # Its classes by role, as module:Name. They are named and not imported, since they are slow to
    # load, and so that one engine's code is no part of the digest of another's runs.
    parts: dict[str, str]
    supports: Callable[[RunSpec], bool] = lambda spec: True
    limits: str = ""  # the same, in words
    is_compiled: bool = False  # then it runs on the CPU alone
    needs_gpu: bool = False
    package: str | None = None  # an optional one, which the extra of the engine's name installs

    def require_package(self) -> None:
        if self.package and not find_spec(self.package):
            raise ConfigError(
                f"training.engine = {self.name!r} needs {self.package}, which is not installed. "
                f"Run `pip install '.[{self.name}]'` in a clone of bnnbench, or set "
                "training.engine to auto."
            )

    def load(self, role: str) -> Any:
        """Import a part of the engine. A part that needs no optional package loads without it."""
        try:
            return pkgutil.resolve_name(self.parts[role])
        except ModuleNotFoundError:
            self.require_package()
            raise


def likelihood_of(spec: RunSpec, name: str | None = None) -> Likelihood:
    """Return a run's likelihood with its σ: the one that is named, here or in its params."""
    chosen: Any = name or spec.params.get("likelihood", DEFAULT_LIKELIHOOD)
    if chosen == DEFAULT_LIKELIHOOD:
        return target_of(spec.dataset).default_likelihood(spec.sigma.value)
    return LIKELIHOODS[chosen]().given(sigma=spec.sigma.value)


def choose(engines: Sequence[Engine], spec: RunSpec, device: str) -> Engine:
    """Return the engine that a spec names, or else the first that can run it on the device."""
    named = [engine for engine in engines if engine.name == spec.training.engine]
    able = (e for e in engines if e.supports(spec) and (device == "cpu" or not e.is_compiled))
    return named[0] if named else next(able)


def possible(engines: Sequence[Engine], spec: RunSpec) -> list[Engine]:
    """Return the engine that a run would use on the CPU, and the one for a GPU."""
    return [choose(engines, spec, device) for device in ("cpu", "cuda")] if engines else []


def objection(engines: Sequence[Engine], spec: RunSpec) -> str | None:
    """Say why the engine that a spec names cannot run it, if it cannot."""
    name, allowed = spec.training.engine, ["auto", *(e.name for e in engines if e.supports(spec))]
    if not engines or name in allowed:
        return None
    limits = next((e.limits for e in engines if e.name == name), "is not one of this method's")
    return f"training.engine = {name!r} {limits}. Allowed: {', '.join(allowed)}."
