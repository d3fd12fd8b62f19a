"""The config of a comparison: its tables, and the models that suit them and the effort."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bnnbench.config.dataset_schema import TableSettings
from bnnbench.config.load import load_settings
from bnnbench.core import usercode
from bnnbench.core.errors import ConfigError, UserError
from bnnbench.core.holdouts import Ties
from bnnbench.core.specs import Size, TableDataset
from bnnbench.core.usercode import load
from bnnbench.datasets.inputs.encoding import inputs_of
from bnnbench.datasets.tables.loading import load_table
from bnnbench.datasets.tables.notes import Notes
from bnnbench.methods.auto import RECIPES
from bnnbench.methods.registry import METHODS, built_in
from bnnbench.methods.runner import Runner
from bnnbench.planning import defaults
from bnnbench.planning.entries import require_known
from bnnbench.targets import Target

_COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")


@dataclass(frozen=True)
class TargetColumn:
    """One column to predict, as a dataset."""

    dataset: str
    column: str
    entry: dict[str, Any]  # under `datasets`
    notes: Notes
    size: Size
    kind: Target
    spec: TableDataset
    origins: int  # of a split by time, or else 0


def _as_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", text).strip("-")[:40]


def read_targets(path: Path, columns: Sequence[str], keys: dict[str, Any]) -> list[TargetColumn]:
    """Read the table once for each target, with a dataset's `keys`. No target is a feature."""
    stem, columns, found = _as_name(path.stem) or "data", list(dict.fromkeys(columns)), []
    for number, column in enumerate(columns or [""], 1):
        name, entry = stem, {"path": str(path), "one_hot_up_to": defaults.ONE_HOT_UP_TO} | keys
        entry |= {"target": column} if column else {}
        if path.suffix.lower() in _COMPRESSED:  # its name would be shown as data-csv
            entry.setdefault("label", Path(path.stem).stem)
        if others := [other for other in columns if other != column]:
            drop: Any = entry.get("drop", [])
            entry |= {
                "drop": [*([drop] if isinstance(drop, str) else drop), *others],
                "label": column,
            }
            name = f"{stem}-{number}-{_as_name(column)}".rstrip("-")
        settings = load_settings({"datasets": {name: entry}}).datasets[name][0].value
        assert isinstance(settings, TableSettings)
        spec = settings.resolve(name)
        table = load_table(spec)
        entry["task"] = table.unscaled_target.task  # so no plan reads it again
        rows = len(table.y)
        size = Size(round(rows * (1 - spec.test_fraction)), rows, inputs_of(table, spec))
        by_time = Ties((), table.y, times=table.times)
        origins = 0 if table.times is None else by_time.turns(spec.test_fraction)
        kind = table.unscaled_target
        found.append(
            TargetColumn(name, table.target, entry, table.notes, size, kind, spec, origins)
        )
    return found


class Field:
    """The methods of a comparison: built-in names, references to the user's, or the effort's."""

    def __init__(self, methods: Sequence[str], effort: str) -> None:
        require_known("effort", [effort], defaults.EFFORTS)
        self._effort, self._is_chosen = effort, bool(methods)
        self.names: list[str] = []
        self.own: dict[str, str] = {}  # references, by their names in the config
        built_ins = [*RECIPES, *METHODS, *defaults.GRIDS]
        for method in dict.fromkeys(methods or defaults.EFFORTS[effort]["field"]):
            if not isinstance(method, str):
                raise UserError(
                    f"methods has {method!r}. Each run is a process of its own, so save your "
                    "method in a file, and name it as in 'mine.py:Ridge'."
                )
            if not re.search(r"[.:]", method):
                require_known("methods", [method], built_ins)
                self.names.append(method)
                continue
            source, member = usercode.parse(method)
            name = _as_name(member or Path(source).stem) or "mine"
            name += f"-{len(self.names) + 1}" * (name in (*built_ins, *self.own))
            self.names.append(name)
            self.own[name] = method

    def _by_rows(self, key: str, rows: int) -> Any:
        by_most_rows = defaults.EFFORTS[self._effort][key]
        return next(value for most, value in by_most_rows.items() if rows <= most)

    def _grid(self, name: str, target: TargetColumn) -> dict[str, Any] | None:
        grid = {"datasets": target.dataset} | defaults.grid_for(name)
        if name in RECIPES:
            return grid | {"effort": self._by_rows(name, target.size.rows)}
        reference = self.own.get(name, "")
        runner = Runner(load(reference) if reference else built_in(grid["methods"]), {}, reference)
        if target.kind.task in runner.tasks:
            return defaults.completed(grid, runner, target.kind)
        if self._is_chosen:
            raise ConfigError(
                f"{name} cannot predict {target.kind.noun}, as {target.column!r} has. Leave it out."
            )
        return None

    def config(
        self, study: str, targets: Sequence[TargetColumn], splits: int | None
    ) -> dict[str, Any]:
        """Return the comparison's config, in which each grid is one model."""
        rows = max(target.size.rows for target in targets)
        seeds, origins = self._by_rows("splits", rows), targets[0].origins
        seeds -= seeds % origins if 0 < origins < seeds else 0  # each origin counts equally
        seeds = 1 if targets[0].spec.test_path and self._effort == "low" else seeds
        seeds = seeds if splits is None else splits
        grids = (self._grid(name, target) for target in targets for name in self.names)
        return {
            "run": [study],
            "datasets": {target.dataset: target.entry for target in targets},
            "methods": {name: {"use": reference} for name, reference in self.own.items()},
            "studies": {study: [grid for grid in grids if grid]},
            "budget": {"seeds": seeds} | defaults.budget_for(rows, self._effort),
        }
