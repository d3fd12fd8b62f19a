"""A stored classifier, for new rows, images or texts."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from bnnbench.api.stored import conformal_scores, require_intervals, restored, row_labels
from bnnbench.core.arrays import Arrays
from bnnbench.core.benchmarks import BENCHMARKS
from bnnbench.core.errors import UserError
from bnnbench.core.specs import LabelledDataset
from bnnbench.datasets.labelled.encoding import network_inputs, to_tokens
from bnnbench.datasets.tables.encoding import Encoding
from bnnbench.distributions.probabilities import Probabilities
from bnnbench.store.runs import Run


class TrainedClassifier:
    """One run's members, with the classes and the encoding that they were trained on."""

    def __init__(self, run: Run, use: Any = None) -> None:
        stored, self._run = cast(dict[str, Any], run.encoding), run
        self.settings, self.classes = run.spec, stored["classes"]
        self.intervals = "conformal" if run.spec.conformal else "full"
        self.target, self.encoding = stored.get("target", "class"), None
        if isinstance(dataset := run.spec.dataset, LabelledDataset):
            benchmark = BENCHMARKS[dataset.benchmark]
            self._vocabulary, self._shape = stored.get("vocabulary"), benchmark.shape
            inputs = benchmark.inputs
        else:
            self.encoding = Encoding.from_dict(stored)
            inputs = self.encoding.width
        self._runner = restored(run, run.spec, inputs, use)

    def _tokens(self, texts: Any, vocabulary: list[str]) -> np.ndarray:
        rows = np.asarray(texts, dtype=object)
        if rows.ndim != 1 or not len(rows) or not all(isinstance(text, str) for text in rows):
            raise UserError("This model needs a list of texts.")
        return to_tokens(rows, vocabulary, self._shape[0])

    def _pixels(self, images: Any) -> np.ndarray:
        pixels, (channels, height, width) = np.asarray(images), self._shape
        if pixels.shape[1:] == (height, width, channels):
            pixels = pixels.transpose(0, 3, 1, 2)
        elif pixels.shape[1:] == (height, width):
            pixels = pixels[:, None]
        # Floats are refused, since pixels in [0, 1] would pass for a black image.
        if pixels.shape[1:] != self._shape or pixels.dtype != np.uint8 or not len(pixels):
            raise UserError(
                f"This model needs uint8 images of the shape {self._shape} in each row, "
                f"and the input is {pixels.dtype} of the shape {np.shape(images)}."
            )
        return network_inputs(pixels)

    def _inputs(self, x: Any) -> np.ndarray:
        if self.encoding:
            return self.encoding.transform(x)
        return self._tokens(x, self._vocabulary) if self._vocabulary else self._pixels(x)

    def predict(
        self,
        x: pd.DataFrame | ArrayLike | Sequence[str],
        levels: Sequence[float] = (0.9,),
        intervals: str | None = None,
    ) -> xr.Dataset:
        """Classify a table's rows, texts, or uint8 images with their channels first, last or none.

        The result has `probability` by `row` and `class`, and `label`, `confidence`, `entropy` and
        `mutual_information` by `row`. `in_set` marks each `level`'s prediction set, which is from
        the "full" probabilities or is "conformal", as `intervals` says.
        """
        intervals = intervals or self.intervals
        require_intervals(intervals, ("full", "conformal"), levels=levels)
        inputs, chunks = self._inputs(x), []
        coordinates = {
            "row": row_labels(x, len(inputs)),
            "class": self.classes,
            "level": list(levels),
        }
        scores = conformal_scores(self._run, "plain") if intervals == "conformal" else None
        for _, beliefs in self._runner.predict(inputs):
            assert isinstance(beliefs, Probabilities)
            beliefs.scores = scores
            chunks.append(_summary(beliefs, levels))
        found = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
        found = {"label": np.array(self.classes)[found["probability"].argmax(axis=1)]} | found
        return xr.Dataset(
            {name: (tuple(coordinates)[: values.ndim], values) for name, values in found.items()},
            coordinates,
            {"target": self.target, "intervals": intervals},
        )


def _summary(beliefs: Probabilities, levels: Sequence[float]) -> Arrays:
    sets = np.array([beliefs.sets(level) for level in levels], bool).reshape(
        -1, *beliefs.mean.shape
    )
    return {
        "confidence": beliefs.confidence,
        "entropy": beliefs.entropy,
        "mutual_information": beliefs.mutual_information,
        "probability": beliefs.mean,
        "in_set": sets.transpose(1, 2, 0),
    }
