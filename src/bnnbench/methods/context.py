"""What a method is given: its own params, and the grid's settings that it reads."""

import ast
import inspect
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from bnnbench.core.context import Context
from bnnbench.core.errors import UserCodeError
from bnnbench.core.holdouts import Parts, Ties
from bnnbench.core.specs import RunSpec, Training
from bnnbench.core.splits import Column, Split
from bnnbench.models.networks import Network
from bnnbench.targets import Target, target_of

if TYPE_CHECKING:
    import torch

# The settings of a grid that a method may read. `particles` and `estimator` are under `training`.
SHARED_SETTINGS = (
    *("architecture", "sigma", "prior", "training", "particles", "estimator"),
    *("evaluation", "sampling"),
)
_HOLD_OUT_STREAM = 4  # of the seed's random numbers
# How source code gets at them: by the end of an object's name, then by its attribute.
_READ_THROUGH = {
    "context": {"network": "architecture", "sigma": "sigma", "training": "training"},
    "spec": {"activation": "architecture"} | {name: name for name in SHARED_SETTINGS},
    "training": {"particles": "particles", "estimator": "estimator"},
}


def setting(default: Any, **limits: float) -> Any:
    """Return a dataclass field for a param that has limits: any of `gt`, `ge`, `lt` and `le`."""
    return field(default=default, metadata=limits)


@dataclass(frozen=True, kw_only=True)
class FitContext(Context):
    """What `fit` and `restore` get as `context`, beside `device`, `threads` and `monitor`."""

    spec: RunSpec  # with a fixed σ in the units of the targets that the method sees
    inputs: int
    validation: Split | None = None  # the dataset's own validation rows; never test rows
    columns: Sequence[Column] = ()  # what each of a table's columns became; empty without a table
    ties: Ties | None = None  # how the training rows depend on each other; only `fit` has them
    seen: Target | None = None  # the `target`, where the rows tell more of it than `spec` does
    # The settings that the method may look up. The others have defaults, not the grid's values.
    reads: Sequence[str] = SHARED_SETTINGS

    def _require(self, name: str) -> None:
        if name not in self.reads:
            raise UserCodeError(f"it uses the grid's {name}, so add {name!r} to its `reads`.")

    @property
    def seed(self) -> int:
        return self.spec.seed

    @property
    def target(self) -> Target:
        """The kind of target and its `support`, in the units that the method sees."""
        return self.seen or target_of(self.spec.dataset)

    def _ties(self) -> Ties:
        if self.ties is None:
            raise UserCodeError("only `fit` has training rows to hold out.")
        return self.ties

    def hold_out(self, share: float) -> Parts:
        """Return the numbers of the training rows to keep, and of about `share` to judge on.

        A group, or the copies of a row, stay on one side. With `time`, the latest rows are held
        out. Each class keeps its share.
        """
        return self._ties().hold_out(share, np.random.default_rng([self.seed, _HOLD_OUT_STREAM]))

    def folds(self, count: int) -> list[Parts]:
        """Return `count` pairs like those of `hold_out`, which hold out each row once."""
        return self._ties().folds(count, np.random.default_rng([self.seed, _HOLD_OUT_STREAM]))

    @property
    def sigma(self) -> float | None:
        """The grid's σ, or None if it is to be inferred."""
        self._require("sigma")
        return self.spec.sigma.value

    @property
    def training(self) -> Training:
        """The grid's `epochs`, `learning_rate`, `batch_size` and so on."""
        self._require("training")
        return self.spec.training

    def network(self, outputs: int = 1) -> "torch.nn.Module":
        """Return the grid's architecture, with new initial weights, on `device`."""
        from bnnbench.models.torch_networks import as_module

        self._require("architecture")
        return as_module(Network.of(self.spec, self.inputs, outputs)).to(self.device)

    def progress(self, done: int, total: int, loss: float = float("nan")) -> None:
        """Report progress, for the run's log and `bnnbench status`."""
        self.monitor.report(done, total, float(loss))


def settings_read_by(*definitions: Any) -> Iterator[str]:
    """Yield the shared settings that the source of these classes or modules looks up."""
    for definition in definitions:
        try:
            tree = ast.parse(textwrap.dedent(inspect.getsource(definition)))
        except (OSError, TypeError, SyntaxError):
            continue
        for node in (node for node in ast.walk(tree) if isinstance(node, ast.Attribute)):
            for ending, settings in _READ_THROUGH.items():
                if node.attr in settings and ast.unparse(node.value).endswith(ending):
                    yield settings[node.attr]
