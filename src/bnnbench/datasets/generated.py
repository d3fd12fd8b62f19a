"""Datasets that a function of the user's returns for each seed. They are scaled like tables."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from bnnbench.core.arrays import as_array
from bnnbench.core.context import seeded
from bnnbench.core.errors import UserCodeError
from bnnbench.core.specs import GeneratedDataset, Size
from bnnbench.core.splits import ReadySplits, Split
from bnnbench.core.usercode import calling
from bnnbench.core.wording import choices
from bnnbench.datasets.inputs.splitting import standardised
from bnnbench.datasets.prepared import Prepared, Withheld
from bnnbench.datasets.tables.names import positional_name
from bnnbench.datasets.tables.table import Feature, Table

_SPLITS = ("train", "validation", "in_domain", "out_of_domain")
_REQUIRED = {"train", "in_domain"}


def size(spec: GeneratedDataset) -> Size:
    """Return a guess, since planning does not call the function."""
    return Size(20_000, 30_000, 20)


def _split(name: str, pair: Any) -> Split:
    if name not in _SPLITS:
        raise UserCodeError(f"there is no split {name!r}. {choices(name, _SPLITS)}")
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise UserCodeError(f"{name!r} must be a pair, (x, y).")
    x, y = (as_array(values).astype(float) for values in pair)
    x, y = x[:, None] if x.ndim == 1 else x, y[:, 0] if y.shape[1:] == (1,) else y
    if x.ndim != 2 or y.shape != x.shape[:1] or not x.size:
        raise UserCodeError(
            f"in {name!r}, x must be (rows, inputs) and y (rows,), not {x.shape} and {y.shape}."
        )
    if (is_bad := ~np.isfinite(x).all(axis=1) | ~np.isfinite(y)).any():
        raise UserCodeError(f"row {is_bad.argmax()} of {name!r} has a NaN or an infinite value.")
    return Split(x, y)


def build(spec: GeneratedDataset, data_dir: Path, seed: int) -> ReadySplits:
    """Call the function with the global generators seeded, and check what it returns."""
    with seeded(seed), calling(spec.use, seed=seed) as given:
        if not isinstance(given, Mapping) or not given.keys() >= _REQUIRED:
            raise UserCodeError('it must return {"train": (x, y), "in_domain": (x_test, y_test)}.')
        splits = {name: _split(name, pair) for name, pair in given.items()}
        if len({split.x.shape[1] for split in splits.values()}) > 1:
            shapes = {name: split.x.shape for name, split in splits.items()}
            raise UserCodeError(f"every split must have the same inputs, but x is {shapes}.")
        if not np.ptp(splits["train"].y):
            raise UserCodeError("y is the same in all training rows, so there is nothing to learn.")
    return ReadySplits({name: splits[name] for name in _SPLITS if name in splits})


def prepare(
    content: ReadySplits,
    spec: GeneratedDataset,
    seed: int,
    shares: Withheld = Withheld(),
) -> Prepared:
    """Standardise the splits, and number the rows within each."""
    splits = content.splits
    x, y = (np.concatenate(values) for values in zip(*splits.values(), strict=True))
    own = [np.arange(len(split.y)) for split in splits.values()]
    features = tuple(Feature(positional_name(i), "number", values) for i, values in enumerate(x.T))
    table = Table("y", y, features, {"files": [], "columns": []}, positions=np.concatenate(own))
    rows = np.split(np.arange(len(y)), np.cumsum([len(each) for each in own])[:-1])
    return standardised(table, dict(zip(splits, rows, strict=True)), seed, shares)
