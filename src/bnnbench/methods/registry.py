"""The methods, and what planning must know about each without importing it."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

from bnnbench.config.specs import RunSpec

if TYPE_CHECKING:
    from bnnbench.methods.interface import MethodModule

# Settings that only some methods read.
OPTIONAL_SETTINGS = (
    *("training", "particles", "estimator", "protocol", "prior", "members"),
    *("anchoring", "dropout_rate", "max_rows", "sampling"),
)


@dataclass(frozen=True)
class Method:
    module: str
    settings: tuple[str, ...] = ()  # those of OPTIONAL_SETTINGS that it reads
    uses_gpu: bool = False
    objection: Callable[[RunSpec], str | None] = lambda spec: None  # why it cannot run a spec

    def load(self) -> "MethodModule":
        return cast("MethodModule", importlib.import_module(self.module))


def _mfvi_objection(spec: RunSpec) -> str | None:
    training = spec.training
    if training.engine == "native" and (spec.activation, training.estimator) != ("relu", "lrt"):
        return (
            "training.engine = 'native' runs only ReLU networks with estimator 'lrt', not "
            f"{spec.activation} with {training.estimator!r}. Allowed: auto, torch, pyro."
        )
    return None


METHODS = {
    "mfvi": Method(
        "bnnbench.methods.mfvi.method",
        ("training", "particles", "estimator", "protocol", "prior"),
        uses_gpu=True,
        objection=_mfvi_objection,
    ),
}
