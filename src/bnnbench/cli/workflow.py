"""One invocation of Snakemake: its plan, its targets, and what happens around its jobs."""

import logging
import os
import secrets
import shlex
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from bnnbench.cli import collect_rarely, slurm
from bnnbench.core.digests import PACKAGE, digest, files_digest
from bnnbench.core.errors import ConfigError, UserError
from bnnbench.core.files import is_locked, locked, write_atomically
from bnnbench.core.fingerprints import code_digest
from bnnbench.datasets.kinds import downloads
from bnnbench.launch import messages
from bnnbench.launch.progress import Screen
from bnnbench.planning.placement import Placement
from bnnbench.planning.plan import Plan
from bnnbench.planning.study import Study, StudyModel
from bnnbench.store.outputs import claim, drop_if_stale

logger = logging.getLogger(__name__)

# Names the plan to the Snakemake that a cluster starts around each job.
PLAN_VARIABLE = "BNNBENCH_PLAN"


class Summary(NamedTuple):
    """The paths of one study's `aggregate` and `report` jobs."""

    study: Study
    folder: Path
    aggregate_stamp: Path
    report_stamp: Path


class Scoring(NamedTuple):
    """The files that one `score` job waits for and reads."""

    awaited: list[Path]
    probes: list[Path]
    source: Path
    members: int


@contextmanager
def _as_a_message() -> Iterator[None]:
    """End with a user's error as one message, where Snakemake would print a traceback."""
    try:
        yield
    except UserError as error:
        print(f"bnnbench: error: {error}", file=sys.stderr, flush=True)
        sys.exit(2)


def _summary_code(job: str) -> str:
    return code_digest(f"bnnbench.cli.jobs.summaries:{job}", with_prose=True)


def command() -> str:
    """Return the command for a rule's shell. It runs this very code, whatever is installed."""
    path = os.pathsep.join(filter(None, [str(PACKAGE.parent), os.environ.get("PYTHONPATH")]))
    words = f"PYTHONPATH={shlex.quote(path)} {shlex.quote(sys.executable)} -P -m bnnbench"
    return words.replace("{", "{{").replace("}", "}}")


class Invocation:
    """The user's own invocation makes the plan. One on a cluster node only reads it."""

    def __init__(
        self,
        configfiles: Sequence[str | Path],
        config: dict[str, Any],
        cores: int | None,
        is_users: bool,
        is_dry_run: bool,
        on_cluster: Callable[[], bool],
    ) -> None:
        collect_rarely()
        self._held, self._started = ExitStack(), time.time()
        self._screen, self._is_users = Screen(), is_users
        self._files, self._config = [Path(path) for path in configfiles], config
        self.summaries: list[Summary] = []
        with _as_a_message():
            if is_users:
                self._make_plan(cores, is_dry_run, on_cluster)
            else:
                self.plan_file = Path(os.environ[PLAN_VARIABLE])
                self.plan = Plan.read(self.plan_file)
            self.placement = Placement(self.plan, cores or 1, on_cluster)
            stamps = [summary.report_stamp.name for summary in self.summaries]
            code = _summary_code("document") if is_users else ""
            self.document_stamp = self.plan.folder.stamp(".document", digest(stamps, code))
            for stamp in self.targets():
                drop_if_stale(stamp)

    def _make_plan(
        self, cores: int | None, is_dry_run: bool, on_cluster: Callable[[], bool]
    ) -> None:
        from bnnbench.config.load import load_settings, user_settings
        from bnnbench.planning.planner import make_plan

        if cores is not None and cores < 1:
            raise ConfigError(f"--cores {cores}: No job could run. Give at least 1, or `all`.")
        # The files are read again, because Snakemake's own reader lets slips through.
        settings = load_settings(user_settings(self._files, self._config))
        self.plan = make_plan(settings)
        Placement(self.plan, on_cluster=on_cluster).check()
        if not is_dry_run and not settings.allow_missing:
            lock = self.plan.folder.invocation_lock
            must_wait = is_locked(lock)
            self._held.enter_context(locked(lock, messages.WAITING))
            if must_wait:  # runs may have finished meanwhile, and files changed
                self.plan = make_plan(settings)
        self.summaries = list(self._summaries())
        if not self.summaries and settings.allow_missing:
            raise ConfigError(
                f"allow_missing = True: It trains nothing, and {self.plan.folder.root} has no "
                "finished run for these settings. Leave it out to train, or check results_dir."
            )
        if not is_dry_run:
            self._claim_outputs()
        for line in messages.before(self.plan):
            print(line, file=sys.stderr, flush=True)
        self.plan_file = self.plan.folder.plan(secrets.token_hex(5))
        os.environ[PLAN_VARIABLE] = str(self.plan_file)

    def _claim_outputs(self) -> None:
        """Refuse an output that is a file of the user's, since Snakemake would delete it."""
        folder = self.plan.folder
        claim(folder, ".document", [folder.document, folder.page] if self.summaries else [])
        for study, home, *_ in self.summaries:
            claim(folder, f"{study.name}/aggregate", [home / "metrics.nc", home / "metrics.csv"])
        for study in self.plan.studies.values():
            self._record(study, is_built=False)

    def _record(self, study: Study, is_built: bool) -> None:
        """List the runs that `clean` keeps for this config's study.

        Until its tables are rebuilt they show the earlier runs, so those stay listed.
        """
        from bnnbench.config.load import origin

        path = self.plan.folder.record(study.name, origin(self._files, self._config))
        own = [stem for model in study.trained for stem in model.runs.values()]
        runs = [self.plan.runs[stem] for stem in (*own, *study.finals)]
        stems = {stem for run in runs for stem in (run.stem, *run.trials, *run.refits)}
        if path.exists() and (not is_built or self.plan.options.allow_missing):
            stems.update(path.read_text().split())
        write_atomically(path, "\n".join([*sorted(stems), ""]))

    def _summaries(self) -> Iterator[Summary]:
        folder, options = self.plan.folder, self.plan.options
        assets = sorted([*PACKAGE.glob("papers/*/*.csv"), *PACKAGE.glob("report/page/templates/*")])
        report_code = [_summary_code("report"), files_digest(*assets)]
        shown = [[name, m.label, m.better] for name, m in self.plan.metrics.items()]
        for name, study in self.plan.studies.items():
            if not study.models:
                if not study.finals:
                    logger.warning("No run of %s has finished, so it has no tables yet.", name)
                continue
            code = [options.score_digest, _summary_code("aggregate")]
            code += [report_code[1]] * (study.trained != study.models)  # the shipped scores
            aggregate = digest(study.to_dict() | {"finals": None, "tables": None}, *code)
            yield Summary(
                study,
                folder.study(name),
                folder.stamp(f"{name}/aggregate", aggregate),
                folder.stamp(f"{name}/report", digest(aggregate, report_code, shown, study.tables)),
            )

    def targets(self) -> list[Path]:
        """Return the files to build, runs included, which an existing document would hide."""
        if not self._is_users:
            return []
        pending = [] if self.plan.options.allow_missing else self.plan.pending
        stamps = [s for each in self.summaries for s in (each.aggregate_stamp, each.report_stamp)]
        stamps += [self.document_stamp] * bool(stamps)
        return [*stamps, *self.plan.receipts(*(run.stem for run in pending))]

    def missing_downloads(self, dataset: str) -> list[Path]:
        """Return the files to fetch, and not those that exist, which --forceall would delete."""
        files = downloads(self.plan.datasets[dataset].spec, self.plan.data_dir)
        return [file for file in files if not file.exists()]

    @cached_property
    def _scored(self) -> dict[str, tuple[StudyModel, str]]:
        models = (model for study in self.plan.studies.values() for model in study.trained)
        return {
            model.scored(stem): (model, stem) for model in models for stem in model.runs.values()
        }

    def scoring(self, name: str) -> Scoring:
        """Return a `score` job's files: a probe for images or text, and otherwise the run."""
        (model, stem), folder = self._scored[name], self.plan.folder
        probes = [folder.probe(model.probe(stem))] if model.probing else []
        source = probes[0] if probes else folder.run(stem)
        return Scoring(self.plan.receipts(stem), probes, source, model.members or 0)

    def scores(self, study: Study, is_forced: bool) -> list[Path]:
        """Leave out those that are made, for each of which Snakemake would set up a job in vain."""
        folder, code = self.plan.folder, self.plan.options.score_digest
        runs = ((m.scored(stem), stem) for m in study.trained for stem in m.runs.values())
        paths = {folder.scores(name, code): self.plan.runs[stem].finished for name, stem in runs}
        return [path for path, done in paths.items() if is_forced or not (done and path.exists())]

    def probes(self, study: Study) -> list[Path]:
        """Return the probe files that a study's figures are drawn from."""
        probed = (model for model in study.models if model.probing)
        return [self.plan.folder.probe(m.probe(stem)) for m in probed for stem in m.runs.values()]

    def on_start(self) -> None:
        with _as_a_message():
            self.placement.check()  # now that the executor is known
            self.plan.write(self.plan_file)
            if self.placement.on_cluster():
                slurm.watch_jobs()
            self._screen.start(self.plan)

    def on_success(self) -> None:
        self.plan_file.unlink(missing_ok=True)
        for summary in self.summaries:
            self._record(summary.study, is_built=summary.report_stamp.exists())
        self._screen.end(messages.success(self.plan))

    def on_error(self) -> None:
        """Explain the failure. The plan stays, so that a job's command can be given by hand."""
        self._screen.end(messages.failure(self.plan, self._started, self._screen.cause()))
