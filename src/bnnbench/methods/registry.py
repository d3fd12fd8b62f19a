"""The methods, and what planning must know about each without importing it."""

import importlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from bnnbench.methods.interface import MethodModule


@dataclass(frozen=True)
class Method:
    module: str
    settings: tuple[str, ...]  # the optional settings that it reads; the others are ignored
    uses_gpu: bool = True

    def load(self) -> "MethodModule":
        return cast("MethodModule", importlib.import_module(self.module))


METHODS = {
    "mfvi": Method("bnnbench.methods.mfvi.method", ("protocol", "training")),
}
