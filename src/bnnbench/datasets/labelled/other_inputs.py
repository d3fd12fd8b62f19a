"""Making the out-of-distribution inputs. Images are (rows, channels, height, width) in [0, 1]."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from bnnbench.core.benchmarks import BENCHMARKS
from bnnbench.datasets.labelled.catalogue import OTHER_INPUTS, OTHER_TEXT
from bnnbench.datasets.labelled.encoding import PADDING, UNKNOWN, network_inputs, to_tokens
from bnnbench.datasets.labelled.readers import read_part, read_text_csv

NOISE_VALUE, NOISE_SHARE = 50, 0.005
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601

Random = np.random.Generator


def fit_to(images: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Change images to another shape: colour to cropped grey, or grey to padded colour."""
    channels, size, _ = shape
    margin = abs(images.shape[-1] - size) // 2
    if channels == 1 < images.shape[1]:
        grey = np.einsum("nchw,c->nhw", images, _LUMA)
        return grey[:, None, margin : margin + size, margin : margin + size]
    padded = np.pad(images, [(0, 0), (0, 0), (margin, margin), (margin, margin)])
    return padded.repeat(channels, axis=1)


def distort(images: np.ndarray, random: Random) -> np.ndarray:
    """Turn each image a quarter either way, or flip it upside down, or invert it."""
    changed = [np.rot90(images, turns, (2, 3)) for turns in (1, -1)]
    changed += [images[:, :, ::-1], 1 - images]
    return np.choose(random.integers(len(changed), size=(len(images), 1, 1, 1)), changed)


def scramble(images: np.ndarray, random: Random) -> np.ndarray:
    """Permute the pixels within each row. They keep their colours."""
    rows, _, height, width = images.shape
    return np.take_along_axis(images, random.random((rows, 1, height, width)).argsort(), axis=3)


def noise(images: np.ndarray, random: Random) -> np.ndarray:
    """Return black images with a few pixels that are far above white."""
    return (random.random(images.shape, np.float32) < NOISE_SHARE) * np.float32(NOISE_VALUE)


def random_tokens(tokens: np.ndarray, words: int, random: Random) -> np.ndarray:
    """Return texts as long as the given ones, of words drawn uniformly from the vocabulary."""
    drawn = random.integers(UNKNOWN + 1, max(words, UNKNOWN + 2), tokens.shape, np.int32)
    return np.where(tokens == PADDING, tokens, drawn)


_CHANGES = {
    "distort": distort,
    "scramble": scramble,
    "invert": lambda images, random: 1 - images,
    "noise": noise,
}


def other_inputs(
    benchmark: str,
    test: np.ndarray,
    vocabulary: list[str],
    supplied: Mapping[str, str | None],
    data_dir: Path,
) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each set that is made from the `test` inputs or is `supplied`, as network inputs.

    `supplied` gives the path of a user's own copy, or None for the maker's in `data_dir`.
    """
    shape = BENCHMARKS[benchmark].shape
    for name in OTHER_INPUTS[benchmark]:
        random = np.random.default_rng(list(name.encode()))
        if name in _CHANGES:
            yield name, _CHANGES[name](test.reshape(-1, *shape), random).reshape(test.shape)
        elif name == "random-tokens":
            yield name, random_tokens(test, len(vocabulary), random)
        elif name == OTHER_TEXT and name in supplied:
            texts = read_text_csv(Path(str(supplied[name])), labelled=False).inputs
            yield name, to_tokens(texts, vocabulary, test.shape[1])
        elif name in supplied:
            images = read_part(name, "test", supplied[name], data_dir).inputs
            scaled = network_inputs(images).reshape(images.shape)
            yield name, fit_to(scaled, shape).reshape(len(images), -1)
