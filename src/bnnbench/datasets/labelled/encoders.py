"""New images or texts, as the inputs that a classifier was trained on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bnnbench.core.benchmarks import BENCHMARKS, Benchmark
from bnnbench.core.errors import UserError
from bnnbench.core.specs import LabelledDataset
from bnnbench.core.splits import Column
from bnnbench.datasets.labelled.encoding import network_inputs, to_tokens


@dataclass(frozen=True)
class BenchmarkEncoder:
    benchmark: Benchmark
    vocabulary: list[str]
    columns: Sequence[Column] = ()

    @classmethod
    def restored(cls, dataset: LabelledDataset, stored: Any) -> "BenchmarkEncoder":
        return cls(BENCHMARKS[dataset.benchmark], (stored or {}).get("vocabulary", []))

    @property
    def width(self) -> int:
        return self.benchmark.inputs

    def transform(self, rows: Any) -> np.ndarray:
        """Encode texts, or uint8 images with their channels first, last or left out."""
        return self._tokens(rows) if self.benchmark.is_text else self._pixels(rows)

    def _tokens(self, texts: Any) -> np.ndarray:
        rows = np.asarray(texts, dtype=object)
        if rows.ndim != 1 or not len(rows) or not all(isinstance(text, str) for text in rows):
            raise UserError("This model needs a list of texts.")
        return to_tokens(rows, self.vocabulary, self.width)

    def _pixels(self, images: Any) -> np.ndarray:
        pixels, shape = np.asarray(images), self.benchmark.shape
        if pixels.shape[1:] == (*shape[1:], shape[0]):
            pixels = pixels.transpose(0, 3, 1, 2)
        elif pixels.shape[1:] == shape[1:]:
            pixels = pixels[:, None]
        # Floats are refused, since pixels in [0, 1] would pass for a black image.
        if pixels.shape[1:] != shape or pixels.dtype != np.uint8 or not len(pixels):
            raise UserError(
                f"This model needs uint8 images of the shape {shape} in each row, "
                f"and the input is {pixels.dtype} of the shape {np.shape(images)}."
            )
        return network_inputs(pixels)
