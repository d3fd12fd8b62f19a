"""The sets of images and text: where their makers publish them, and which probe which."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Maker:
    title: str
    address: str
    checksums: dict[str, str]  # by file: an MD5 or a SHA-256
    rows: dict[str, int]  # by part

    @property
    def is_folder(self) -> bool:
        return len(self.checksums) > 1


# The MD5 sums, and MNIST's mirror, are those in torchvision's source.
MAKERS = {
    "fashion": Maker(
        "Fashion-MNIST",
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        {
            "train-images-idx3-ubyte.gz": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "train-labels-idx1-ubyte.gz": "25c81989df183df01b3e8a0aad5dffbe",
            "t10k-images-idx3-ubyte.gz": "bef4ecab320f06d8554ea6380940ec79",
            "t10k-labels-idx1-ubyte.gz": "bb300cfdad3c16e7a12a480ee83cd310",
        },
        {"train": 60_000, "test": 10_000},
    ),
    "mnist": Maker(
        "MNIST",
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        {
            "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
            "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
        },
        {"test": 10_000},
    ),
    "cifar10": Maker(
        "CIFAR-10",
        "https://www.cs.toronto.edu/~kriz/",
        {
            "cifar-10-binary.tar.gz": (
                "c4a38c50a1bc5f3a1c5537f2155ab9d68f9f25eb1ed8d9ddda3db29a59bca1dd"
            )
        },
        {"train": 50_000, "test": 10_000},
    ),
    "imdb": Maker(
        "IMDb reviews",
        "https://ai.stanford.edu/~amaas/data/sentiment/",
        {"aclImdb_v1.tar.gz": "c40f74a18d3b61f90feba1e17730e0d38e8b97c05fde7008942e91923d1658fe"},
        {"train": 25_000, "test": 25_000},
    ),
}


def makers_files(name: str, data_dir: Path) -> list[Path]:
    """Return where a set's published files belong, whether or not they are there."""
    return [data_dir / name / file for file in MAKERS[name].checksums]


def is_present(name: str, data_dir: Path) -> bool:
    """Whether all of a maker's files have been downloaded."""
    return all(file.exists() for file in makers_files(name, data_dir))


def makers_copy(name: str, data_dir: Path) -> Path:
    """Return the path that a set's reader takes: a folder of IDX files, or an archive."""
    return data_dir / name if MAKERS[name].is_folder else makers_files(name, data_dir)[0]


OTHER_TEXT = "other-domain"
# In the order of the published tables. `edge` is a split of the benchmark itself.
OTHER_INPUTS = {
    "fashion": ("edge", "cifar10", "mnist", "distort", "noise"),
    "cifar10": ("edge", "fashion", "mnist", "scramble", "invert", "noise"),
    "imdb": (OTHER_TEXT, "random-tokens"),
}


def optional_sets(benchmark: str) -> list[str]:
    """Return a benchmark's other inputs that are read from files, and so may be missing."""
    return [name for name in OTHER_INPUTS[benchmark] if name in (*MAKERS, OTHER_TEXT)]


def how_to_supply(name: str, dataset: str) -> str:
    """Say how to add a set of inputs that is missing."""
    key = f"datasets.{dataset}.others.{name}"
    if name == OTHER_TEXT:
        return f"set {key} to a CSV file with a text column"
    return f"run “bnnbench download {name}”, or set {key} to a copy of {MAKERS[name].title}"
