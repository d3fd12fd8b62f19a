"""How large a dataset or a run is, without reading any data."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from bnnbench.core.benchmarks import BENCHMARKS, VALIDATION_SHARE
from bnnbench.core.specs import Dataset, LabelledDataset, RunSpec, SyntheticDataset, UciDataset
from bnnbench.datasets.labelled.makers import MAKERS
from bnnbench.models import networks as shapes

# A table's shape is guessed from its size on disk, erring on the large side.
_GUESSED_INPUTS = 20
_BYTES_A_NUMBER = 2


class Size(NamedTuple):
    train_rows: int
    rows: int
    inputs: int

    @property
    def numbers(self) -> int:
        return self.rows * (self.inputs + 1)


@cache
def dataset_size(dataset: Dataset) -> Size:
    if isinstance(dataset, SyntheticDataset):
        return Size(dataset.n_train, dataset.n_train + 3 * dataset.n_test, dataset.dimensions)
    if isinstance(dataset, UciDataset):
        from bnnbench.datasets.uci import UCI_SETS

        known = UCI_SETS[dataset.name]
        return Size(round(dataset.train_fraction * known.rows), known.rows, known.inputs)
    if isinstance(dataset, LabelledDataset):
        benchmark, parts = BENCHMARKS[dataset.benchmark], MAKERS[dataset.benchmark].rows
        kept = parts["train"] * len(benchmark.classes) / len(benchmark.labels)
        usable = round((1 - VALIDATION_SHARE) * kept)
        train_rows = min(usable, dataset.train_rows or usable)
        return Size(train_rows, train_rows + parts["test"], benchmark.inputs)
    rows = 1 + Path(dataset.path).stat().st_size // (_BYTES_A_NUMBER * _GUESSED_INPUTS)
    return Size(rows, rows, _GUESSED_INPUTS)


def parameter_count(spec: RunSpec) -> int:
    return shapes.weight_count(spec, dataset_size(spec.dataset).inputs) * (spec.members or 1)


def row_multiplications(spec: RunSpec) -> int:
    inputs = dataset_size(spec.dataset).inputs
    return shapes.multiplication_count(spec, inputs) * (spec.members or 1)


def step_activations(spec: RunSpec) -> int:
    rows = dataset_size(spec.dataset).train_rows
    rows = rows if spec.sampling else min(spec.training.batch_size, rows)
    units = max(shapes.unit_count(spec, dataset_size(spec.dataset).inputs), 1)
    return rows * spec.training.particles * (spec.members or 1) * units


def step_multiplications(spec: RunSpec) -> int:
    """Of the `native` engine's forward pass, which needs no particles below two hidden layers."""
    rows = min(spec.training.batch_size, dataset_size(spec.dataset).train_rows)
    particles = spec.training.particles if spec.architecture.depth > 1 else 1
    return rows * particles * row_multiplications(spec)
