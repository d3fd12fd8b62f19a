"""The `fetch` and `dataset` rules, and the check that a job's code is still that of its plan."""

import logging
from pathlib import Path

from bnnbench.core.errors import UserCodeError
from bnnbench.core.specs import GeneratedDataset, TableDataset, Use
from bnnbench.core.usercode import load
from bnnbench.datasets import kinds
from bnnbench.datasets.tables.notes import describe
from bnnbench.datasets.tables.table import Table
from bnnbench.planning.plan import Plan
from bnnbench.store.datasets import write_dataset

logger = logging.getLogger(__name__)

CHANGED = (
    "has changed since this command made its plan, so this job did not run. Give the same command "
    "again, to plan for what is there now."
)


def require_as_planned(*uses: Use) -> None:
    """A result is stored under the digest of the planned code, so no other code may make it."""
    for use in uses:
        from bnnbench.core.fingerprints import user_digest

        if use.failure:
            raise UserCodeError(use.failure)
        load(use.reference)  # first, so that an edit in between is noticed
        if user_digest(use.reference) != use.code:
            raise UserCodeError(f"{use.reference}, or something that it uses, {CHANGED}")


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
