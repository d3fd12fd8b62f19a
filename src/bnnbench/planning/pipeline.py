"""What the Snakefile needs: the targets, the summaries, and the hooks around a run."""

import logging
import os
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from bnnbench.config.digests import code_digest, digest, file_digest
from bnnbench.config.load import load_settings, user_settings
from bnnbench.config.study import Study
from bnnbench.core.errors import ConfigError, UserError
from bnnbench.core.files import locked, write_atomically
from bnnbench.garbage import collect_rarely
from bnnbench.planning import messages
from bnnbench.planning.jobs import Jobs
from bnnbench.planning.placement import Placement
from bnnbench.planning.plan import Plan
from bnnbench.store.stamps import drop_if_stale

logger = logging.getLogger(__name__)

_PACKAGE = Path(__file__).parents[1]


class Summary(NamedTuple):
    """The paths of one study's `aggregate` and `report` jobs."""

    study: Study
    manifest: Path
    folder: Path
    aggregate_stamp: Path
    report_stamp: Path


@contextmanager
def _without_traceback() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        print(f"bnnbench: error: {error}", file=sys.stderr, flush=True)
        os._exit(2)  # Snakemake prints a traceback for any exception, SystemExit included


def _on_cluster(workflow: Any) -> bool:
    """While the Snakefile is read, or in a dry run, only a limit on jobs hints at the executor."""
    if workflow.executor_plugin is None or workflow.dryrun:
        return bool(workflow.remote_exec or workflow.resource_settings.nodes)
    return bool(workflow.remote_exec or workflow.non_local_exec)


class Pipeline:
    def __init__(self, workflow: Any) -> None:
        collect_rarely()
        self._held = ExitStack()
        self._started = time.time()
        with _without_traceback():
            # The files are read again, because Snakemake's own reader lets slips through.
            files = [Path(path) for path in workflow.overwrite_configfiles]
            settings = load_settings(user_settings(files, workflow.config))
            self.plan = Plan(settings)
            self.folder = self.plan.folder
            cores = workflow.resource_settings.cores or 1
            on_cluster = partial(_on_cluster, workflow)
            Placement(self.plan, cores, on_cluster).check()
            leads = workflow.is_main_process and not workflow.output_settings.dryrun
            if leads and not settings.allow_missing:
                self._held.enter_context(locked(self.folder.invocation_lock, messages.WAITING))
                self.plan = Plan(settings)  # whoever held the lock may have finished runs
            self.placement = Placement(self.plan, cores, on_cluster)
            self.jobs = Jobs(self.plan, self.placement)
            self.summaries = self._summaries()
            stamps = [summary.report_stamp.name for summary in self.summaries]
            document = digest(stamps, code_digest("bnnbench.cli.jobs.document"))
            self.document_stamp = self.folder.stamp(".document", document)
            if workflow.is_main_process:
                for stamp in self.targets():
                    drop_if_stale(stamp)
        self._share_gpus(workflow)

    @property
    def command(self) -> str:
        """Jobs run the very code that was hashed, whatever else is installed."""
        path = os.pathsep.join(filter(None, [str(_PACKAGE.parent), os.environ.get("PYTHONPATH")]))
        command = f"PYTHONPATH={shlex.quote(path)} {shlex.quote(sys.executable)} -P -m bnnbench"
        return command.replace("{", "{{").replace("}", "}}")

    def _summaries(self) -> list[Summary]:
        assets = sorted([*_PACKAGE.glob("published/*.csv"), *_PACKAGE.glob("report/templates/*")])
        report_code = [code_digest("bnnbench.cli.jobs.report"), *map(file_digest, assets)]
        summaries = []
        for name, study in self.plan.studies.items():
            if not study.models:
                logger.warning("No run of %s has finished, so it has no tables yet.", name)
                continue
            content = digest(study.to_json())
            aggregate = digest(content, code_digest("bnnbench.cli.jobs.aggregate"))
            stamps = (
                self.folder.stamp(f"{name}/aggregate", aggregate),
                self.folder.stamp(f"{name}/report", digest(aggregate, report_code)),
            )
            paths = (self.folder.manifest(content), self.folder.study(name))
            summaries.append(Summary(study, *paths, *stamps))
        if not summaries:
            raise ConfigError(
                f"allow_missing = True: It trains nothing, and {self.folder.root} has no finished "
                "run for these settings. Leave it out to train, or check results_dir."
            )
        return summaries

    def _share_gpus(self, workflow: Any) -> None:
        """Snakemake's resources are whole numbers, so a shared GPU counts as several."""
        gpus, shares = workflow.global_resources.get("gpu"), self.plan.settings.jobs_per_gpu
        if gpus is not None and gpus.value and shares > 1:
            workflow.register_resource("gpu", gpus.value * shares)

    def targets(self) -> list[Path]:
        """Missing runs and stamps are listed too, or an existing document would hide them."""
        pending = [] if self.plan.settings.allow_missing else self.plan.pending
        stamps = [s for each in self.summaries for s in (each.aggregate_stamp, each.report_stamp)]
        return [self.document_stamp, *stamps, *(self.folder.receipt(run.stem) for run in pending)]

    def scores(self, summary: Summary) -> list[Path]:
        return [self.folder.scores(stem, self.plan.score_digest) for stem in summary.study.scored]

    def read_by_report(self, summary: Summary) -> list[Path]:
        """Beside metrics and runs: classifiers' probes, and the rows that `rms-theory` slices."""
        models = summary.study.models
        probes = [m.probe(stem) for m in models if m.probing for stem in m.runs.values()]
        datasets = [m.dataset_stem for m in models if summary.study.name == "rms-theory"]
        return [*map(self.folder.probe, probes), *map(self.folder.dataset, datasets)]

    def on_start(self) -> None:
        """A large study is too long for a command line, so its jobs read it from a file."""
        with _without_traceback():
            self.placement.check()  # now that the executor is known
            for summary in self.summaries:
                write_atomically(summary.manifest, summary.study.to_json())

    def on_success(self) -> None:
        print(messages.success(self.plan), file=sys.stderr)

    def on_error(self) -> None:
        print(messages.failure(self.plan, self._started), file=sys.stderr)
