"""The kinds of dataset. Each is a module, imported when it is needed, with these functions:

size(spec) -> Size                        without reading any data
build(spec, data_dir, seed) -> Content    what is stored, once, for all runs to read
prepare(content, spec, seed, shares) -> Prepared    one fit's rows, less the shares withheld
"""

import importlib
import pkgutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from bnnbench.core.digests import digest, file_digest, files_digest
from bnnbench.core.errors import UserError
from bnnbench.core.specs import (
    Dataset,
    GeneratedDataset,
    LabelledDataset,
    OptimisationProblem,
    RunSpec,
    SuiteDataset,
    SyntheticDataset,
    TableDataset,
    TestbedProblems,
    UciDataset,
)
from bnnbench.core.splits import Column, ReadySplits
from bnnbench.core.wording import listing
from bnnbench.datasets.download import UCI_FOLDER, download, uci_path
from bnnbench.datasets.labelled.catalogue import MAKERS, makers_files
from bnnbench.datasets.openml import OPENML_FOLDER, fetch_openml
from bnnbench.datasets.prepared import Prepared, Withheld
from bnnbench.datasets.tables.table import Table

Content = Table | ReadySplits
FOLDERS = (UCI_FOLDER, OPENML_FOLDER, *MAKERS)  # under `data_dir`

_MODULES = {
    SyntheticDataset: "bnnbench.datasets.synthetic",
    GeneratedDataset: "bnnbench.datasets.generated",
    TableDataset: "bnnbench.datasets.inputs.splitting",
    UciDataset: "bnnbench.datasets.uci",
    SuiteDataset: "bnnbench.datasets.suite",
    LabelledDataset: "bnnbench.datasets.labelled.splitting",
    TestbedProblems: "bnnbench.datasets.problems",
    OptimisationProblem: "bnnbench.datasets.problems",
}
_ENCODERS = {
    SyntheticDataset: "bnnbench.datasets.synthetic:PlainNumbers",
    TestbedProblems: "bnnbench.datasets.synthetic:PlainNumbers",
    LabelledDataset: "bnnbench.datasets.labelled.encoders:BenchmarkEncoder",
}


class Encoder(Protocol):
    """Turns new raw rows into a method's inputs, as the training rows were."""

    @property
    def width(self) -> int: ...

    @property
    def columns(self) -> Sequence[Column]: ...

    def transform(self, rows: Any) -> np.ndarray: ...


def encoder_of(dataset: Dataset, stored: dict[str, Any] | None) -> Encoder:
    """Return the encoder that a run on this dataset stored."""
    kind = _ENCODERS.get(type(dataset), "bnnbench.datasets.inputs.encoding:Encoding")
    return pkgutil.resolve_name(kind).restored(dataset, stored)


def kind_of(dataset: Dataset) -> Any:
    """Return the module of a dataset's kind."""
    return importlib.import_module(_MODULES[type(dataset)])


def rows_of(spec: RunSpec, content: Content) -> Prepared:
    """Return the splits of one run, ready for its method."""
    dataset: Any = spec.dataset
    dataset = replace(dataset, test_fraction=0) if spec.final else dataset
    shares = Withheld(spec.held_out, spec.calibration)
    return kind_of(dataset).prepare(content, dataset, spec.seed, shares)


def code_of(dataset: Dataset, *functions: str) -> list[str]:
    """Name some of a dataset kind's functions, so that one kind's code reruns no other kind."""
    return [f"{_MODULES[type(dataset)]}:{name}" for name in functions]


def public_files(name: str, data_dir: Path) -> list[Path]:
    """Return where the files of a UCI set, or of a set of images or text, are kept."""
    return makers_files(name, data_dir) if name in MAKERS else [uci_path(name, data_dir)]


def downloads(dataset: Dataset, data_dir: Path) -> list[Path]:
    """Return the public files that `build` reads."""
    if isinstance(dataset, SuiteDataset | OptimisationProblem):
        return kind_of(dataset).downloads(dataset, data_dir)
    if isinstance(dataset, LabelledDataset) and not dataset.source_path:
        return public_files(dataset.benchmark, data_dir)
    return public_files(dataset.name, data_dir) if isinstance(dataset, UciDataset) else []


def fetch(file: Path) -> None:
    """Download one of those files, unless it is there. A UCI file that is there is checked."""
    if file.parent.name == UCI_FOLDER:
        from bnnbench.datasets.uci import fetch_uci

        fetch_uci(file.stem, file.parents[1])
    elif file.parent.name == OPENML_FOLDER:
        fetch_openml(file)
    elif not file.exists():
        maker = MAKERS[file.parent.name]
        download(maker.address + file.name, file, maker.checksums[file.name])


def files_in_copy(path: str) -> list[Path]:
    """Return the files of a user's copy: an archive, a CSV file, or a folder's IDX files."""
    return sorted(Path(path).glob("*-ubyte*")) if Path(path).is_dir() else [Path(path)]


def copy_digest(*files: Path) -> str:
    """Return the digest of the files in a user's copy."""
    return digest([file_digest(file) for file in files])


@contextmanager
def unchanged(files: Sequence[Path], planned: str, measure: Callable[..., str]) -> Iterator[None]:
    """Refuse what the block read from these files, unless it is what the plan has the digest of."""

    def versions() -> list[tuple[int, ...]]:  # any write changes ctime, which cannot be set back
        return [(s.st_ino, s.st_size, s.st_ctime_ns) for s in map(Path.stat, files)]

    before = None
    with suppress(OSError):
        before = [versions(), measure(*files)]
    if before and before[1] == planned:
        yield
        with suppress(OSError):
            if versions() == before[0]:
                return
    raise UserError(
        f"{listing(files, 'or')} has changed or gone since this command made its plan, so nothing "
        "was stored from it. Give the same command again, to plan for what is there now."
    )


def build(dataset: Dataset, data_dir: Path, seed: int = 0) -> Content:
    """Fetch what it needs, and read it. The user's files must still be what `dataset` describes."""
    with ExitStack() as checks:
        if isinstance(dataset, TableDataset):
            files = [Path(path) for path in (dataset.path, dataset.test_path) if path]
            checks.enter_context(unchanged(files, dataset.content, files_digest))
        elif isinstance(dataset, LabelledDataset) and dataset.source_path:
            files = files_in_copy(dataset.source_path) or [Path(dataset.source_path)]
            checks.enter_context(unchanged(files, dataset.content or "", copy_digest))
        for file in downloads(dataset, data_dir):
            fetch(file)
        return kind_of(dataset).build(dataset, data_dir, seed)
