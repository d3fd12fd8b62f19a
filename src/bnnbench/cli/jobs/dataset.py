"""The `fetch` and `dataset` rules."""

import logging
from pathlib import Path

from bnnbench.core.specs import GeneratedDataset, TableDataset
from bnnbench.core.usercode import require_as_planned
from bnnbench.datasets import kinds
from bnnbench.datasets.tables.notes import describe
from bnnbench.datasets.tables.table import Table
from bnnbench.planning.plan import Plan
from bnnbench.store.datasets import write_dataset

logger = logging.getLogger(__name__)


def fetch(file: Path) -> None:
    """Download one public file."""
    kinds.fetch(file)


def dataset(plan: Plan, name: str) -> None:
    """Store a dataset under its stem."""
    planned = plan.datasets[name]
    if isinstance(planned.spec, GeneratedDataset):
        require_as_planned(planned.spec.use)
    content = kinds.build(planned.spec, plan.data_dir, planned.seed)
    if isinstance(planned.spec, TableDataset) and isinstance(content, Table):
        logger.info("\n".join(describe(content.notes)))
    write_dataset(plan.folder.dataset(name), planned.spec, content)
