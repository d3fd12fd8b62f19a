"""The `fetch` and `dataset` rules."""

import logging
from pathlib import Path

from bnnbench.core.fingerprints import require_as_planned
from bnnbench.core.specs import GeneratedDataset, TableDataset
from bnnbench.datasets import kinds
from bnnbench.datasets.tables.notes import describe
from bnnbench.datasets.tables.table import Table
from bnnbench.planning.plan import Plan
from bnnbench.store.datasets import write_dataset
from bnnbench.store.reads import kept_reads

logger = logging.getLogger(__name__)


def fetch(file: Path) -> None:
    """Download one public file."""
    kinds.fetch(file)


def dataset(plan: Plan, name: str) -> None:
    """Store a dataset under its stem."""
    planned = plan.datasets[name]
    uses = [planned.spec.use] if isinstance(planned.spec, GeneratedDataset) else []
    with kept_reads(plan.folder, name, uses) as keep:
        require_as_planned(*uses)
        content = kinds.build(planned.spec, plan.data_dir, planned.seed)
        keep()
    if isinstance(planned.spec, TableDataset) and isinstance(content, Table):
        logger.info("\n".join(describe(content.notes)))
    write_dataset(plan.folder.dataset(name), planned.spec, content)
