"""How large a dataset or a run is, without reading any data."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from bnnbench.config.specs import Dataset, RunSpec, SyntheticDataset, UciDataset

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
        from bnnbench.data.uci import UCI_SETS

        known = UCI_SETS[dataset.name]
        return Size(round(dataset.train_fraction * known.rows), known.rows, known.inputs)
    rows = 1 + Path(dataset.path).stat().st_size // (_BYTES_A_NUMBER * _GUESSED_INPUTS)
    return Size(rows, rows, _GUESSED_INPUTS)


def parameter_count(spec: RunSpec) -> int:
    inputs = dataset_size(spec.dataset).inputs
    return spec.architecture.parameter_count(inputs) * (spec.members or 1)


def step_activations(spec: RunSpec) -> int:
    rows = dataset_size(spec.dataset).train_rows
    rows = rows if spec.sampling else min(spec.training.batch_size, rows)
    units = max(spec.architecture.depth * spec.architecture.width, 1)
    return rows * spec.training.particles * (spec.members or 1) * units
