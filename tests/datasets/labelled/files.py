"""Small files in the makers' formats, whose classes are easy to tell apart."""

import gzip
import io
import struct
import tarfile

import numpy as np

PRAISE, BLAME = ["good", "superb", "moving"], ["bad", "dull", "awful"]
FILLER = ["the", "film", "was", "and", "a", "plot"]


def images(rows, shape, seed):
    """Faint noise, with one bright line whose place is the label."""
    labels = np.arange(rows, dtype=np.uint8) % 10
    pixels = np.random.default_rng(seed).integers(0, 60, (rows, *shape), np.uint8)
    pixels[np.arange(rows), :, 2 * labels + 4] = 255
    return pixels, labels


def write_idx(folder, train=200, test=40, seed=0, zipped=True):
    folder.mkdir(parents=True, exist_ok=True)
    for prefix, rows in (("train", train), ("t10k", test)):
        pixels, labels = images(rows, (1, 28, 28), seed + rows)
        for name, content in (
            ("images-idx3", struct.pack(">4I", 2051, rows, 28, 28) + pixels.tobytes()),
            ("labels-idx1", struct.pack(">2I", 2049, rows) + labels.tobytes()),
        ):
            path = folder / f"{prefix}-{name}-ubyte{'.gz' * zipped}"
            path.write_bytes(gzip.compress(content, mtime=0) if zipped else content)
    return folder


def write_archive(path, members):
    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w:gz") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return path


def write_cifar(path, rows=10):
    """Each of the six batches has `rows` images."""
    members = {"cifar-10-batches-bin/readme.html": b"<p>"}
    for seed, name in enumerate([*(f"data_batch_{i}" for i in range(1, 6)), "test_batch"]):
        pixels, labels = images(rows, (3, 32, 32), seed)
        records = np.column_stack([labels, pixels.reshape(rows, -1)])
        members[f"cifar-10-batches-bin/{name}.bin"] = records.tobytes()
    return write_archive(path, members)


def review(index):
    """Odd reviews praise."""
    random = np.random.default_rng(index)
    words = [*random.choice(FILLER, 8), random.choice(PRAISE if index % 2 else BLAME)]
    return " ".join(random.permutation(words))


def write_imdb(path, train=200, test=40):
    members = {"aclImdb/train/unsup/0_0.txt": b"unrated", "aclImdb/train/urls_pos.txt": b"links"}
    for index in range(train + test):
        folder = f"{'train' if index < train else 'test'}/{'pos' if index % 2 else 'neg'}"
        members[f"aclImdb/{folder}/{index}_5.txt"] = review(index).encode()
    return write_archive(path, members)
