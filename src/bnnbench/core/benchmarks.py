"""The shapes and classes of the image and text benchmarks of Pearce et al. (2020)."""

import math
from dataclasses import dataclass

VALIDATION_SHARE = 0.1  # of the training part
VOCABULARY_SIZE = 5000  # padding and the unknown word included


@dataclass(frozen=True)
class Benchmark:
    shape: tuple[int, ...]  # of one input: (channels, height, width), or (tokens,)
    labels: tuple[str, ...]  # in the maker's order
    held_out: tuple[str, ...] = ()  # never trained on; their test rows are the `edge` inputs

    @property
    def classes(self) -> list[str]:
        return [label for label in self.labels if label not in self.held_out]

    @property
    def inputs(self) -> int:
        return math.prod(self.shape)

    @property
    def is_text(self) -> bool:
        return len(self.shape) == 1


BENCHMARKS = {
    "fashion": Benchmark(
        (1, 28, 28),
        (
            *("top", "trouser", "pullover", "dress", "coat"),
            *("sandal", "shirt", "sneaker", "bag", "ankle boot"),
        ),
        held_out=("trouser", "sneaker"),
    ),
    "cifar10": Benchmark(
        (3, 32, 32),
        ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"),
        held_out=("ship", "dog"),
    ),
    "imdb": Benchmark((256,), ("negative", "positive")),
}
