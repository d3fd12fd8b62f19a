"""Using a trained classifier from Python."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from bnnbench.core.errors import UserError
from bnnbench.datasets.labelled.encoding import network_inputs, to_tokens
from bnnbench.methods.interface import Context
from bnnbench.methods.registry import METHODS
from bnnbench.metrics.classification import Beliefs
from bnnbench.models.networks import input_shape
from bnnbench.store.runs import Run


class TrainedClassifier:
    """One run's members, with the classes and the vocabulary that they were trained on."""

    def __init__(self, run: Run) -> None:
        encoding = cast(dict[str, Any], run.encoding)
        self.settings, self.classes = run.spec, encoding["classes"]
        self._vocabulary, self._shape = encoding.get("vocabulary"), input_shape(run.spec)
        method = METHODS[run.spec.method].load_classifier()
        self._classifier = method.restore_classifier(run.posterior, run.spec, Context())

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

    def predict(self, x: ArrayLike | Sequence[str]) -> xr.Dataset:
        """Classify texts, or uint8 images with their channels first, last or left out.

        The result has `probability` by `row` and `class`, and `label`, `confidence`, `entropy` and
        `mutual_information` by `row`.
        """
        inputs = self._tokens(x, self._vocabulary) if self._vocabulary else self._pixels(x)
        beliefs = Beliefs.of(self._classifier.log_probabilities(inputs))
        by_row = {
            "label": np.array(self.classes)[beliefs.log_probabilities.argmax(axis=1)],
            "confidence": beliefs.confidence,
            "entropy": beliefs.entropy,
            "mutual_information": beliefs.mutual_information,
        }
        result = xr.Dataset(
            {name: ("row", values) for name, values in by_row.items()},
            {"row": np.arange(len(inputs)), "class": self.classes},
        )
        return result.assign(probability=(("row", "class"), np.exp(beliefs.log_probabilities)))
