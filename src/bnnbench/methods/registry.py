"""The methods, and what planning must know about each without importing it."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from bnnbench.core.specs import RunSpec
from bnnbench.methods import objections

if TYPE_CHECKING:
    from bnnbench.methods.interface import ClassifierModule, MethodModule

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

    def load_classifier(self) -> "ClassifierModule":
        return cast("ClassifierModule", self.load())

    def load(self) -> "MethodModule":
        return cast("MethodModule", importlib.import_module(self.module))


def _method(name: str, *settings: str, **facts: Any) -> Method:
    return Method(f"bnnbench.methods.{name}.method", settings, **facts)


def _ensemble(*settings: str) -> Method:
    return _method("ensembles", "training", *settings, uses_gpu=True, objection=objections.ensemble)


_VARIATIONAL = ("training", "particles", "estimator", "protocol", "prior")

METHODS = {
    "mfvi": _method("mfvi", *_VARIATIONAL, uses_gpu=True, objection=objections.mean_field),
    "anchored": _ensemble("members", "anchoring", "prior"),
    "regularized": _ensemble("members", "anchoring", "prior"),
    "unconstrained": _ensemble("members", "prior"),
    "deep-ensemble": _ensemble("members"),
    "dropout": _ensemble("dropout_rate", "prior"),
    "gp": _method("gp", "max_rows", "prior", objection=objections.gaussian_process),
    "nuts": _method("mcmc", "sampling", "prior"),
    "metropolis": _method("mcmc", "sampling", "prior"),
}
