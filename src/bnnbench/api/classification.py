"""A trained classifier, for new rows, images or texts."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from bnnbench.api.served import ServedModel, as_numbers, percent, row_labels
from bnnbench.core.arrays import Arrays
from bnnbench.core.errors import UserError
from bnnbench.core.wording import choices


class TrainedClassifier(ServedModel):
    """A model of class labels."""

    kinds_of_interval = ("full", "conformal", "per_class")
    options = ("levels", "intervals", "threshold", "costs")

    @property
    def classes(self) -> list[str]:
        """The labels, in the order of the probabilities."""
        return list(self.run.target.classes)

    def _labels(self) -> np.ndarray:
        """Return the classes as the type that the training table stored them in."""
        labels, kind = np.array(self.classes), (self.run.notes or {}).get("label_type")
        return labels == "true" if kind == "bool" else labels.astype(kind or str)

    def _by_position(self, name: str, given: Any, most: float) -> dict[int, float]:
        """Check an argument that has a number for some classes, and key it by their positions."""
        if not isinstance(given, Mapping) or not given:
            raise UserError(
                f"{name} = {given!r}: Name the class that each number is for, as in "
                f"{name}={{CLASS: NUMBER}} or --{name} CLASS=NUMBER. {choices('', self.classes)}"
            )
        found, known = {}, self.classes
        for label, value in given.items():
            spelt = [each for each in known if each.lower() == str(label).lower()]  # True is "true"
            if not spelt:
                raise UserError(f"{name} names the class {label!r}. {choices(label, known)}")
            if len(numbers := as_numbers(name, value)) != 1 or not 0 < numbers[0] < most:
                wanted = "between 0 and 1, such as 0.2" if most == 1 else "above 0, such as 10"
                raise UserError(f"{name} has {value} for {label!r}. Give a number {wanted}.")
            found[known.index(str(label) if str(label) in known else spelt[0])] = numbers[0]
        return found

    def _rule(self, threshold: Any, costs: Any) -> Callable[[np.ndarray], np.ndarray]:
        """Return the function that chooses each row's class from its probabilities."""
        if threshold is None:
            stated = {} if costs is None else self._by_position("costs", costs, np.inf)
            weights = np.array([stated.get(index, 1.0) for index in range(len(self.classes))])
            return lambda p: (p * weights).argmax(axis=1)
        if costs is not None:
            raise UserError("A threshold and costs both decide the label. Give only one of them.")
        # A bare number is for the second of two classes by one habit, and the rarer by another.
        y = self.run.predictions.get("train", {}).get("y", ())
        if not isinstance(threshold, Mapping) and len(self.classes) == 2 and 2 * sum(y) < len(y):
            threshold = {self.classes[1]: threshold}
        (index, least), *more = self._by_position("threshold", threshold, 1).items()
        if more:
            raise UserError("threshold names several classes. Name one, or give costs instead.")
        is_other = np.arange(len(self.classes)) != index
        return lambda p: np.where(p[:, index] >= least, index, (p * is_other).argmax(axis=1))

    def predict(
        self,
        x: Any,
        levels: Sequence[float] | float = (0.9,),
        intervals: str | None = None,
        threshold: Mapping[Any, float] | float | None = None,
        costs: Mapping[Any, float] | None = None,
    ) -> xr.Dataset:
        """Classify a table's rows, texts, or uint8 images with their channels first, last or none.

        The result has `probability` by `row` and `class`, and `label`, `confidence`, `entropy` and
        `mutual_information` by `row`. `in_set` marks each `level`'s prediction set, which is from
        the "full" probabilities, is "conformal", or is conformal within each class ("per_class"),
        as `intervals` says.

        The label is the likeliest class, unless one of these is given. `threshold={"sick": 0.2}`
        answers "sick" from that probability up, and otherwise the likeliest of the rest. A bare
        number will do for the second of two classes, if that is also the rarer. `costs={"sick": 9}`
        says what it costs to miss a row of each class, by default 1, and answers at the least
        expected cost. Neither changes the probabilities, the `confidence` or the sets.
        """
        choose = self._rule(threshold, costs)
        intervals, levels = intervals or self.intervals, as_numbers("levels", levels)
        conformal = self._conformal_kind(intervals, levels=levels)
        inputs, notices = self._noticed(x)
        chunks = [_summary(beliefs, levels) for beliefs in self.chunks(inputs, conformal)]
        found = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
        found = {"label": self._labels()[choose(found["probability"])]} | found
        axes = {"row": row_labels(x, len(inputs)), "class": self.classes, "level": list(levels)}
        return xr.Dataset(
            {name: (tuple(axes)[: values.ndim], values) for name, values in found.items()},
            axes | {"notice": ("row", notices)},
            {"target": self.target, "intervals": intervals},
        )

    def as_columns(self, result: xr.Dataset) -> Arrays:
        classes = result["class"].values
        is_chosen = result["label"].values[:, None] == self._labels()
        columns = {"prediction": classes[is_chosen.argmax(axis=1)]}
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
