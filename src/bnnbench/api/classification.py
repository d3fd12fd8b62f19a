"""A trained classifier, for new rows, images or texts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from bnnbench.api.served import ServedModel, as_numbers, percent, row_labels
from bnnbench.core.arrays import Arrays


class TrainedClassifier(ServedModel):
    """A model of class labels."""

    kinds_of_interval = ("full", "conformal")
    options = ("levels", "intervals")

    @property
    def classes(self) -> list[str]:
        """The labels, in the order of the probabilities."""
        return list(self.run.target.classes)

    def _labels(self) -> np.ndarray:
        """Return the classes as the type that the training table stored them in."""
        labels, kind = np.array(self.classes), (self.run.notes or {}).get("label_type")
        return labels == "true" if kind == "bool" else labels.astype(kind or str)

    def predict(
        self, x: Any, levels: Sequence[float] | float = (0.9,), intervals: str | None = None
    ) -> xr.Dataset:
        """Classify a table's rows, texts, or uint8 images with their channels first, last or none.

        The result has `probability` by `row` and `class`, and `label`, `confidence`, `entropy` and
        `mutual_information` by `row`. `in_set` marks each `level`'s prediction set, which is from
        the "full" probabilities or is "conformal", as `intervals` says.
        """
        intervals, levels = intervals or self.intervals, as_numbers("levels", levels)
        conformal = self._conformal_kind(intervals, levels=levels)
        inputs, notices = self._noticed(x)
        chunks = [_summary(beliefs, levels) for beliefs in self.chunks(inputs, conformal)]
        found = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
        found = {"label": self._labels()[found["probability"].argmax(axis=1)]} | found
        axes = {"row": row_labels(x, len(inputs)), "class": self.classes, "level": list(levels)}
        return xr.Dataset(
            {name: (tuple(axes)[: values.ndim], values) for name, values in found.items()},
            axes | {"notice": ("row", notices)},
            {"target": self.target, "intervals": intervals},
        )

    def as_columns(self, result: xr.Dataset) -> Arrays:
        classes = result["class"].values
        columns = {"prediction": classes[result["probability"].values.argmax(axis=1)]}
        for label, values in zip(classes, result["probability"].values.T, strict=True):
            columns[f"probability_{label}"] = values
        for index, level in enumerate(result["level"].values):
            sets = [" | ".join(classes[marks]) for marks in result["in_set"].values[..., index]]
            columns[f"set_{percent(level)}"] = np.array(sets, object)
        return columns

    def overflowed(self, result: xr.Dataset) -> np.ndarray:
        return np.isnan(result["confidence"].values)


def _summary(beliefs: Any, levels: Sequence[float]) -> Arrays:
    sets = np.array([beliefs.sets(level) for level in levels], bool)
    return {
        "confidence": beliefs.confidence,
        "entropy": beliefs.entropy,
        "mutual_information": beliefs.mutual_information,
        "probability": beliefs.mean,
        "in_set": sets.reshape(-1, *beliefs.mean.shape).transpose(1, 2, 0),
    }
