"""What the Snakefile needs: the plan as paths and arguments, and the hooks around a run."""

import json
import logging
import os
import shlex
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from bnnbench.config.digests import code_digest, digest, file_digest
from bnnbench.config.load import load_settings, user_settings
from bnnbench.config.specs import RunSpec, UciDataset
from bnnbench.config.study import Study
from bnnbench.errors import ConfigError, UserError
from bnnbench.planning import messages, resources
from bnnbench.planning.placement import Placement
from bnnbench.planning.plan import Plan
from bnnbench.store.atomic import write_atomically
from bnnbench.store.locks import locked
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
    """The executor is not known yet, but only remote ones get a job limit and default memory."""
    settings = workflow.resource_settings
    remote_defaults = "mem_mb" in (settings.default_resources or {})
    return workflow.remote_exec or (settings.nodes is not None and remote_defaults)


class Pipeline:
    def __init__(self, workflow: Any) -> None:
        self._held = ExitStack()
        self._started = time.time()
        with _without_traceback():
            # The files are read again, because Snakemake's own reader lets slips through.
            files = [Path(path) for path in workflow.overwrite_configfiles]
            settings = load_settings(user_settings(files, workflow.config))
            self.plan = Plan(settings)
            self.folder, self.data_dir = self.plan.folder, Path(settings.data_dir).expanduser()
            cores = workflow.resource_settings.cores or 1
            Placement(self.plan, cores, _on_cluster(workflow)).check()
            leads = workflow.is_main_process and not workflow.output_settings.dryrun
            if leads and not settings.allow_missing:
                self._held.enter_context(locked(self.folder.invocation_lock, messages.WAITING))
                self.plan = Plan(settings)  # whoever held the lock may have finished runs
            self.placement = Placement(self.plan, cores, _on_cluster(workflow))
            self.summaries = self._summaries()
            stamps = [summary.report_stamp.name for summary in self.summaries]
            document = digest(stamps, code_digest("bnnbench.jobs.document"))
            self.document_stamp = self.folder.stamp(".document", document)
            if workflow.is_main_process:
                self._drop_stale_stamps()
        self._share_gpus(workflow)

    @property
    def command(self) -> str:
        """Jobs run the very code that was hashed, whatever else is installed."""
        path = os.pathsep.join(filter(None, [str(_PACKAGE.parent), os.environ.get("PYTHONPATH")]))
        command = f"PYTHONPATH={shlex.quote(path)} {shlex.quote(sys.executable)} -P -m bnnbench"
        return command.replace("{", "{{").replace("}", "}}")

    def _summaries(self) -> list[Summary]:
        assets = sorted([*_PACKAGE.glob("published/*.csv"), *_PACKAGE.glob("report/templates/*")])
        report_code = [code_digest("bnnbench.jobs.report"), *map(file_digest, assets)]
        summaries = []
        for name, study in self.plan.studies.items():
            if not study.models:
                logger.warning("No run of %s has finished, so it has no tables yet.", name)
                continue
            content = digest(study.to_json())
            aggregate = digest(content, code_digest("bnnbench.jobs.aggregate"))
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

    def _drop_stale_stamps(self) -> None:
        stamps = [self.document_stamp, *(self.folder.receipt(r.stem) for r in self.plan.pending)]
        for summary in self.summaries:
            stamps += [summary.aggregate_stamp, summary.report_stamp]
        for stamp in stamps:
            drop_if_stale(stamp)

    def _share_gpus(self, workflow: Any) -> None:
        """Snakemake's resources are whole numbers, so a shared GPU counts as several."""
        gpus = workflow.global_resources.get("gpu")
        if gpus is not None and gpus.value and self.placement.jobs_per_gpu > 1:
            workflow.register_resource("gpu", gpus.value * self.placement.jobs_per_gpu)

    def targets(self) -> list[Path]:
        """Missing runs are listed too, or an existing summary would hide them."""
        pending = [] if self.plan.settings.allow_missing else self.plan.pending
        return [self.document_stamp, *(self.folder.receipt(run.stem) for run in pending)]

    def dataset_spec(self, wildcards: Any) -> str:
        return json.dumps(asdict(self.plan.datasets[wildcards.dataset]))

    def downloads(self, wildcards: Any) -> list[Path]:
        dataset = self.plan.datasets[wildcards.dataset]
        return [self.uci_file(dataset.name)] if isinstance(dataset, UciDataset) else []

    def uci_file(self, name: str) -> Path:
        return self.data_dir / "uci" / f"{name}.txt"

    def dataset_memory_mb(self, wildcards: Any, attempt: int) -> int:
        return resources.dataset_memory_mb(self.plan.datasets[wildcards.dataset], attempt)

    def _spec(self, wildcards: Any) -> RunSpec:
        return self.plan.runs[wildcards.run].spec

    def run_dataset(self, wildcards: Any) -> Path:
        return self.folder.dataset(self.plan.runs[wildcards.run].dataset)

    def train_arguments(self, wildcards: Any) -> list[str]:
        spec = self._spec(wildcards)
        return [
            f"--spec={json.dumps(spec.to_dict())}",
            f"--results={self.folder.root}",
            f"--stem={wildcards.run}",
            f"--device={self.placement.device(spec)}",
            f"--jobs-per-gpu={self.placement.jobs_per_gpu}",
            f"--checkpoint-seconds={self.plan.settings.checkpoint_seconds}",
        ]

    def threads(self, wildcards: Any) -> int:
        return self.placement.threads(self._spec(wildcards))

    def gpus(self, wildcards: Any) -> int:
        return int(self.placement.on_gpu(self._spec(wildcards)))

    def memory_mb(self, wildcards: Any, attempt: int) -> int:
        return self.placement.memory_mb(self._spec(wildcards), attempt)

    def runtime(self, wildcards: Any, attempt: int) -> int:
        return self.placement.runtime_minutes(self._spec(wildcards), attempt)

    def slurm_resources(self) -> dict[str, str]:
        return {f"slurm_{key}": value for key, value in self.plan.settings.slurm.stated().items()}

    def trained(self, wildcards: Any) -> list[Path]:
        """A finished run depends on nothing, so nothing can make Snakemake train it again."""
        return (
            [] if self.plan.runs[wildcards.run].finished else [self.folder.receipt(wildcards.run)]
        )

    def scores(self, summary: Summary) -> list[Path]:
        return [self.folder.scores(stem, self.plan.score_digest) for stem in summary.study.stems]

    def on_start(self) -> None:
        """A large study is too long for a command line, so its jobs read it from a file."""
        with _without_traceback():
            for summary in self.summaries:
                write_atomically(summary.manifest, summary.study.to_json())

    def on_success(self) -> None:
        print(messages.success(self.plan), file=sys.stderr)

    def on_error(self) -> None:
        print(messages.failure(self.plan, self._started), file=sys.stderr)
