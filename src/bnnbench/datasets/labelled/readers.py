"""The makers' file formats. Archives are read in memory, and nothing is extracted or unpickled."""

import csv
import gzip
import math
import re
import tarfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bnnbench.core.errors import UserError
from bnnbench.datasets.labelled.catalogue import MAKERS, makers_copy

_IMAGE_CLASSES = 10
_CIFAR_SHAPE = (3, 32, 32)
_SENTIMENTS = {"0": 0, "neg": 0, "negative": 0, "1": 1, "pos": 1, "positive": 1}
_CSV_TEST_SHARE = 0.2


class LabelledError(UserError):
    """A file of images or text cannot be used."""


class Labelled(NamedTuple):
    inputs: np.ndarray  # uint8 (rows, channels, height, width), or one string a row
    labels: np.ndarray


@contextmanager
def _reading(path: Path, form: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, ValueError, zlib.error, tarfile.TarError, csv.Error) as error:
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise LabelledError(
            f"{path} cannot be read as {form}: {cause}. Replace it with a whole file of that kind."
        ) from None


def _idx_array(folder: Path, name: str, item_shape: tuple[int, ...]) -> np.ndarray:
    path = folder / name if (folder / name).exists() else folder / f"{name}.gz"
    with _reading(path, "an IDX file"):
        content = path.read_bytes()
        content = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
        axes = 1 + len(item_shape)
        if content[:4] != bytes([0, 0, 8, axes]) or len(content) < 4 * (axes + 1):
            raise ValueError(f"it has no header for {'images' if item_shape else 'labels'}")
        shape = tuple(np.frombuffer(content, ">u4", axes, 4).tolist())
        values = np.frombuffer(content, np.uint8, offset=4 * (axes + 1))
        if shape[1:] != item_shape:
            raise ValueError(f"its images are {shape[1]} by {shape[2]}, not 28 by 28")
        if not 0 < len(values) == math.prod(shape):
            raise ValueError(f"it has {len(values):,} values, and announces {math.prod(shape):,}")
        if not item_shape and values.max() >= _IMAGE_CLASSES:
            raise ValueError(f"it has the label {values.max()}, and labels are 0 to 9")
    return values.reshape(shape)


def read_idx(folder: Path, part: str) -> Labelled:
    """Read IDX files that have MNIST's names, and may be gzipped."""
    prefix = "train" if part == "train" else "t10k"
    images = _idx_array(folder, f"{prefix}-images-idx3-ubyte", (28, 28))
    labels = _idx_array(folder, f"{prefix}-labels-idx1-ubyte", ())
    if len(images) != len(labels):
        raise LabelledError(
            f"{folder} has {len(images):,} {part} images but {len(labels):,} labels. Replace the "
            "two files with ones that belong together."
        )
    return Labelled(images[:, None], labels)


def _members(path: Path, pattern: str) -> dict[str, bytes]:
    """Read the regular files in a .tar.gz whose names end with the pattern, sorted by name."""
    found = {}
    with gzip.open(path) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            if member.isfile() and re.search(f"(^|/){pattern}$", member.name):
                found[member.name] = archive.extractfile(member).read()  # type: ignore[union-attr]
        while stream.read(2**20):  # the CRC is at the very end
            pass
    return dict(sorted(found.items()))


def read_cifar(path: Path, part: str) -> Labelled:
    """Read the `train` or `test` part of CIFAR-10's binary archive."""
    with _reading(path, "CIFAR-10's binary archive"):
        batches = _members(path, r"data_batch_\d\.bin" if part == "train" else r"test_batch\.bin")
        if not batches:
            raise ValueError(f"it has no .bin file of {part} images (the Python version has none)")
        record = 1 + math.prod(_CIFAR_SHAPE)
        for name, content in batches.items():
            if not content or len(content) % record or max(content[::record]) >= _IMAGE_CLASSES:
                raise ValueError(f"{name} is not a whole number of labelled images")
    records = np.frombuffer(b"".join(batches.values()), np.uint8).reshape(-1, record)
    return Labelled(records[:, 1:].reshape(-1, *_CIFAR_SHAPE), records[:, 0])


def read_imdb(path: Path, part: str) -> Labelled:
    """Read the rated reviews of the `train` or `test` part of IMDb's archive."""
    with _reading(path, "the IMDb archive"):
        reviews = _members(path, rf"{part}/(neg|pos)/\d+_\d+\.txt")
        if not reviews:
            raise ValueError(f"it has no reviews under {part}/pos or {part}/neg")
        texts = np.array([content.decode() for content in reviews.values()], dtype=object)
    return Labelled(texts, np.array([_SENTIMENTS[name.split("/")[-2]] for name in reviews]))


def read_text_csv(path: Path, labelled: bool = True) -> Labelled:
    """Read the columns `text` and `label`. Without `labelled`, every label is 0."""
    wanted = ["text", "label"] if labelled else ["text"]
    texts, labels = [], []
    form = f"a UTF-8 CSV file with the header `{','.join(wanted)}`"
    with _reading(path, form), path.open(encoding="utf-8-sig", newline="") as file:
        separator = max(",;\t", key=file.readline().count)
        file.seek(0)
        rows = csv.reader(file, delimiter=separator, strict=True)
        header = [name.strip().lower() for name in next(rows, [])]
        for name in wanted:
            if header.count(name) != 1:
                raise ValueError(f"it has {header.count(name)} columns named {name}")
        for row in filter(lambda cells: "".join(cells).strip(), rows):
            if len(row) != len(header):
                raise ValueError(f"line {rows.line_num} has {len(row)} cells, not {len(header)}")
            label = row[header.index("label")].strip().lower() if labelled else "0"
            label = label.removesuffix(".0")
            if label not in _SENTIMENTS:
                allowed = ", ".join(_SENTIMENTS)
                raise ValueError(f"line {rows.line_num} has the label {label!r}, not {allowed}")
            texts.append(row[header.index("text")])
            labels.append(_SENTIMENTS[label])
        if not texts:
            raise ValueError("it has no rows")
    return Labelled(np.array(texts, dtype=object), np.array(labels))


def _read_reviews(path: Path, part: str) -> Labelled:
    """Read a part of an archive or a CSV file. A fixed fifth of a CSV file is the test part."""
    if path.suffix.lower() != ".csv":
        return read_imdb(path, part)
    texts, labels = read_text_csv(path)
    order = np.random.default_rng(0).permutation(len(labels))
    test, train = np.split(order, [round(_CSV_TEST_SHARE * len(order))])
    rows = train if part == "train" else test
    return Labelled(texts[rows], labels[rows])


_READERS = {"fashion": read_idx, "mnist": read_idx, "cifar10": read_cifar, "imdb": _read_reviews}


def read_part(name: str, part: str, own_copy: str | None, data_dir: Path) -> Labelled:
    """Read a set's `train` or `test` part. Only a user's own copy may differ in size."""
    path = Path(own_copy) if own_copy else makers_copy(name, data_dir)
    found, maker = _READERS[name](path, part), MAKERS[name]
    if not own_copy and len(found.labels) != maker.rows[part]:
        raise LabelledError(
            f"{path} has {len(found.labels):,} {part} rows, and {maker.title} has "
            f"{maker.rows[part]:,}. Replace it with the files at {maker.address}, or move it and "
            "name it under the dataset's `source` or `others`."
        )
    return found
