"""The columns that a dataset's settings name, as the file spells them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from bnnbench.core.specs import TableDataset
from bnnbench.datasets.tables.names import find
from bnnbench.datasets.tables.sheet import Sheet
from bnnbench.datasets.tables.table import TableError

_CONFLICTS = (
    ("target", ("features", "drop", "categorical", "group", "gap")),
    ("drop", ("features", "categorical", "gap")),
    ("gap", ("categorical",)),
)


@dataclass(frozen=True)
class Roles:
    target: str
    group: str | None
    gap: str | None
    candidates: tuple[str, ...]  # the possible features, in order
    wanted: frozenset[str]  # features whatever they look like
    categorical: frozenset[str]
    left_out: dict[str, str]  # with the reason

    @classmethod
    def resolve(cls, spec: TableDataset, sheet: Sheet) -> Self:
        def columns(key: str, names: Iterable[str | None]) -> list[str]:
            source = f"{sheet.source}, `{key}`"
            found = (find(name, sheet.names, source) for name in names if name is not None)
            return list(dict.fromkeys(found))

        named = {
            "target": columns("target", [spec.target]) or sheet.names[-1:],
            "features": columns("features", spec.features or ()),
            "drop": columns("drop", spec.drop),
            "categorical": columns("categorical", spec.categorical),
            "group": columns("group", [spec.group]),
            "gap": columns("gap", [spec.gap]),
        }
        _refuse_conflicts(sheet, named)
        if spec.features is None:
            reserved = named["target"] + named["drop"] + named["group"]
            candidates = [name for name in sheet.names if name not in reserved]
        else:
            candidates = named["features"]
        group, gap = (next(iter(named[key]), None) for key in ("group", "gap"))
        if gap is not None and gap not in candidates:
            raise TableError(f"{sheet.source}, `gap`: add the column {gap!r} to `features`.")
        left_out = {
            name: "listed under `drop`" if name in named["drop"] else "not listed under `features`"
            for name in sheet.names
            if name not in candidates
        }
        return cls(
            target=named["target"][0],
            group=group,
            gap=gap,
            candidates=tuple(candidates),
            wanted=frozenset(named["features"] + named["gap"]),
            categorical=frozenset(named["categorical"]),
            left_out=left_out,
        )


def _refuse_conflicts(sheet: Sheet, named: dict[str, list[str]]) -> None:
    for key, others in _CONFLICTS:
        for other in others:
            if both := [name for name in named[key] if name in named[other]]:
                raise TableError(
                    f"{sheet.source}, column {both[0]!r}: it cannot be both `{key}` and `{other}`. "
                    "Change one of them."
                )
