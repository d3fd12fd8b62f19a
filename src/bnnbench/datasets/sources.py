"""The way from each kind of dataset to a run's splits.

Planning imports this module, so it imports nothing heavy until it is asked for data.
"""

import logging
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from bnnbench.core.specs import (
    Dataset,
    LabelledDataset,
    SyntheticDataset,
    TableDataset,
    UciDataset,
)

if TYPE_CHECKING:
    from bnnbench.core.splits import Splits, TargetScale

logger = logging.getLogger(__name__)

_MODULES = {
    SyntheticDataset: ("bnnbench.datasets.synthetic",),
    TableDataset: ("bnnbench.datasets.tables.loading", "bnnbench.datasets.tables.splitting"),
    UciDataset: ("bnnbench.datasets.uci",),
    LabelledDataset: ("bnnbench.datasets.labelled.splitting",),
}


class Prepared(NamedTuple):
    splits: "Splits"
    scale: "TargetScale"
    encoding: dict[str, Any] | None = None
    notes: dict[str, Any] | None = None


def source_modules(dataset: Dataset) -> tuple[str, ...]:
    """The code that decides a dataset's numbers, so that one kind's code reruns no other kind."""
    return _MODULES[type(dataset)]


def build(dataset: Dataset, data_dir: Path, output: Path) -> None:
    if isinstance(dataset, SyntheticDataset):
        from bnnbench.datasets.synthetic import generate
        from bnnbench.store.datasets import write_dataset

        write_dataset(output, dataset, generate(dataset))
        return
    if isinstance(dataset, LabelledDataset):
        from bnnbench.datasets.labelled.splitting import split_benchmark
        from bnnbench.store.datasets import write_dataset

        write_dataset(output, dataset, *split_benchmark(dataset, data_dir))
        return
    from bnnbench.datasets.tables.loading import load_table
    from bnnbench.datasets.tables.notes import describe
    from bnnbench.datasets.uci import fetch_uci, load_uci
    from bnnbench.store.tables import write_table

    if isinstance(dataset, UciDataset):
        table = load_uci(dataset.name, fetch_uci(dataset.name, data_dir))
    else:
        table = load_table(dataset)
        logger.info("\n".join(describe(table.notes)))
    write_table(output, table, asdict(dataset))


def prepare(stored: Path, dataset: Dataset, seed: int) -> Prepared:
    """For a table, the seed picks the split."""
    from bnnbench.core.splits import Split, TargetScale
    from bnnbench.store.datasets import read_dataset, read_encoding

    if isinstance(dataset, SyntheticDataset):
        return Prepared(read_dataset(stored), TargetScale())
    if isinstance(dataset, LabelledDataset):
        from bnnbench.datasets.labelled.encoding import network_inputs

        seen = read_dataset(stored, ("train", "validation"))
        scaled = {name: Split(network_inputs(x), y) for name, (x, y) in seen.items()}
        return Prepared(scaled, TargetScale(), read_encoding(stored))
    from bnnbench.datasets.tables.splitting import split_table
    from bnnbench.datasets.uci import split_uci
    from bnnbench.store.tables import read_table

    table = read_table(stored)
    if isinstance(dataset, UciDataset):
        splits, encoding = split_uci(table, dataset, seed)
    else:
        splits, encoding = split_table(table, dataset, seed)
    scale = TargetScale(encoding.target_mean, encoding.target_scale)
    return Prepared(splits, scale, encoding.to_dict(), dict(table.notes))
