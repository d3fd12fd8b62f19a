"""The config of a comparison: its tables, and the models that suit them and the effort."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from bnnbench.config.load import WORKFLOW_ROOT, load_settings
from bnnbench.core import usercode
from bnnbench.core.errors import ConfigError, UserError
from bnnbench.core.specs import Size, TableDataset
from bnnbench.core.usercode import load
from bnnbench.datasets.tables.loading import load_table
from bnnbench.datasets.tables.notes import Notes
from bnnbench.datasets.tables.splitting import inputs_of
from bnnbench.methods.auto import RECIPES
from bnnbench.methods.registry import METHODS, built_in
from bnnbench.methods.runner import Runner
from bnnbench.planning.entries import require_known

_MOST_EPOCHS = 3000
_BATCHES_AN_EPOCH = 16
_BATCH_SIZES = (32, 512)
_ONE_HOT_UP_TO = 50  # each further category would slow every network as much as a further column


@dataclass(frozen=True)
class Target:
    """One column to predict, as a dataset."""

    dataset: str
    column: str
    entry: dict[str, Any]  # under `datasets`
    notes: Notes
    size: Size
    classifies: bool


def _as_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", text).strip("-")[:40]


def read_targets(path: Path, columns: Sequence[str], keys: dict[str, Any]) -> list[Target]:
    """`keys` are those of a table. No target is a feature of another, since none is known."""
    stem, columns, found = _as_name(path.stem) or "data", list(dict.fromkeys(columns)), []
    for number, column in enumerate(columns or [""], 1):
        name, entry = stem, {"path": str(path), "one_hot_up_to": _ONE_HOT_UP_TO} | keys
        entry |= {"target": column} if column else {}
        if others := [other for other in columns if other != column]:
            drop: Any = entry.get("drop", [])
            entry |= {
                "drop": [*([drop] if isinstance(drop, str) else drop), *others],
                "label": column,
            }
            name = f"{stem}-{number}-{_as_name(column)}".rstrip("-")
        spec = load_settings({"datasets": {name: entry}}).datasets[name][0].value.resolve(name)
        assert isinstance(spec, TableDataset)
        table = load_table(spec)
        entry["task"] = "classes" if spec.classes else "regression"  # so no plan reads it again
        rows = len(table.y)
        size = Size(round(rows * (1 - spec.test_fraction)), rows, inputs_of(table, spec))
        found.append(Target(name, table.target, entry, table.notes, size, bool(spec.classes)))
    return found


def _training(rows: int, steps: int) -> dict[str, int]:
    """About so many steps, so that time hardly grows with the rows."""
    smallest, largest = _BATCH_SIZES
    batch_size = min(max(2 ** round(math.log2(rows / _BATCHES_AN_EPOCH)), smallest), largest)
    epochs = min(math.ceil(steps / math.ceil(rows / batch_size)), _MOST_EPOCHS)
    return {"epochs": epochs, "batch_size": batch_size}


class Field:
    """`methods` are built-in names, or references to the user's. By default, the effort's."""

    def __init__(self, methods: Sequence[str], effort: str) -> None:
        self._known = yaml.safe_load((WORKFLOW_ROOT / "workflow" / "compare.yaml").read_bytes())
        require_known("effort", [effort], self._known["efforts"])
        self._effort, self._is_chosen = self._known["efforts"][effort], bool(methods)
        self._names: list[str] = []
        self.own: dict[str, str] = {}  # references, by their names in the config
        built_ins = [*RECIPES, *METHODS, *self._known["grids"]]
        for method in dict.fromkeys(methods or self._effort["field"]):
            if not isinstance(method, str):
                raise UserError(
                    f"methods has {method!r}. Each run is a process of its own, so save your "
                    "method in a file, and name it as in 'mine.py:Ridge'."
                )
            if not re.search(r"[.:]", method):
                require_known("methods", [method], built_ins)
                self._names.append(method)
                continue
            source, member = usercode.parse(method)
            name = _as_name(member or Path(source).stem) or "mine"
            name += f"-{len(self._names) + 1}" * (name in (*built_ins, *self.own))
            self._names.append(name)
            self.own[name] = method

    def _by_rows(self, key: str, rows: int) -> Any:
        return next(value for most, value in self._effort[key].items() if rows <= most)

    def _grid(self, name: str, target: Target) -> dict[str, Any] | None:
        grid = {"datasets": target.dataset, "methods": name} | self._known["grids"].get(name, {})
        if name in RECIPES:
            return grid | {"effort": self._by_rows(name, target.size.rows)}
        reference = self.own.get(name, "")
        runner = Runner(load(reference) if reference else built_in(grid["methods"]), {}, reference)
        if ("classes" if target.classifies else "regression") not in runner.tasks:
            if self._is_chosen:
                kind = "classes" if target.classifies else "numbers"
                raise ConfigError(
                    f"{name} cannot predict {kind}, as {target.column!r} has. Leave it out."
                )
            return None
        if "architecture" in runner.reads:
            grid.setdefault("architectures", "1x50")
        if "sigma" in runner.reads and not target.classifies:
            grid["sigmas"] = "inferred"
        return grid

    def config(self, study: str, targets: Sequence[Target], splits: int | None) -> dict[str, Any]:
        """Each of its study's grids is one model."""
        rows = max(target.size.rows for target in targets)
        training = _training(rows, self._effort["steps"])
        grids = (self._grid(name, target) for target in targets for name in self._names)
        return {
            "run": [study],
            "datasets": {target.dataset: target.entry for target in targets},
            "methods": {name: {"use": reference} for name, reference in self.own.items()},
            "studies": {study: [grid for grid in grids if grid]},
            "budget": {
                "seeds": self._by_rows("splits", rows) if splits is None else splits,
                "training": training,
                "evaluation": {"curve_every": math.ceil(training["epochs"] / 20)},
            },
        }
