"""The `train` and `refit` rules: `fit`, with a store, a device and checkpoints around it."""

import logging
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from bnnbench.cli.jobs.monitor import JobMonitor
from bnnbench.core.context import Context
from bnnbench.core.errors import DivergedError, UserError
from bnnbench.core.files import locked
from bnnbench.core.fingerprints import CHANGED, code_digest, require_as_planned
from bnnbench.core.specs import OwnMetric, RunSpec
from bnnbench.core.wording import duration
from bnnbench.fitting.fit import fit
from bnnbench.fitting.model import Model
from bnnbench.methods.registry import runner_for
from bnnbench.planning.devices import claim_gpu, usable_gpus
from bnnbench.planning.placement import Placement
from bnnbench.planning.plan import Plan, PlannedRun
from bnnbench.planning.study import TIMES
from bnnbench.store.datasets import read_dataset
from bnnbench.store.outputs import write_stamp
from bnnbench.store.reads import KeepReads, kept_reads
from bnnbench.store.runs import read_run, write_run

logger = logging.getLogger(__name__)

_SLOWER_ON_THE_CPU = 1.5  # beyond this factor, a run would not end within a GPU job's time limit


@dataclass(frozen=True)
class Machine:
    """The hardware that a job may use."""

    device: str = "cpu"
    jobs_per_gpu: int = 1  # 0 where a cluster's scheduler, not the job, picks the GPU
    threads: int = 1

    def _on_node(self, run: PlannedRun) -> str:
        """Choose the device on a cluster node, where only the job can see whether a GPU works."""
        if self.device == "cpu" or usable_gpus():
            return "cpu" if self.device == "cpu" else "cuda"
        is_slow = run.needs.cpu_minutes > _SLOWER_ON_THE_CPU * run.needs.gpu_minutes
        if self.device == "cuda" or is_slow:
            raise UserError(
                f"{platform.node()} has no GPU that PyTorch can use, and this job was planned for "
                "one. Choose a partition with GPUs, or set `device: cpu`."
            )
        logger.warning("This node has no usable GPU. The run is small, so it uses the CPU.")
        return "cpu"

    @contextmanager
    def claim(self, plan: Plan, run: PlannedRun) -> Iterator[str]:
        """Yield the device that the run ends up on, and hold it for the block."""
        if self.jobs_per_gpu and self.device == "cuda":
            with claim_gpu(plan.folder.state / "gpus", self.jobs_per_gpu) as gpu:
                logger.info("using GPU %s", gpu)
                yield self.device
        else:
            yield self.device if self.jobs_per_gpu else self._on_node(run)


def require_planned_code(plan: Plan, run: PlannedRun) -> None:
    """Refuse any code, the user's or bnnbench's, but that whose digest is in the run's name."""
    require_as_planned(*run.spec.uses())
    if not run.stem.endswith(code_digest(*run.code)):
        raise UserError(f"The code of bnnbench that {run.stem} uses {CHANGED}")


def _train(plan: Plan, run: PlannedRun, machine: Machine, keep_reads: KeepReads) -> None:
    folder, seconds = plan.folder, plan.options.checkpoint_seconds
    with machine.claim(plan, run) as device:  # before the user's code can touch CUDA
        require_planned_code(plan, run)
        has_epochs = not run.spec.fits and "training" in runner_for(run.spec).reads
        unit = "epoch" if has_epochs else "step"
        content = read_dataset(folder.dataset(run.dataset))
        logger.info("training %s on %s", run.stem, device)
        keep = partial(keep_reads, run.dataset)
        with JobMonitor(folder, run.stem, seconds, unit, before_saving=keep) as monitor:
            try:
                context = Context(device, machine.threads, monitor)
                if run.spec.fits:
                    from bnnbench.decisions.experiments import run_experiment  # loads SciPy

                    fitted = run_experiment(run.spec, content, context)
                else:
                    fitted = fit(run.spec, content, context).run
            except DivergedError as error:
                raise DivergedError(f"{run.stem} diverged: {error}") from None
            for name in TIMES:
                fitted.provenance[name] += monitor.earlier_seconds
            fitted.provenance["files"] = keep()
            write_run(folder.run(run.stem), fitted)
            monitor.finish()
        logger.info("finished in %s", duration(monitor.seconds))


def _chosen_by(plan: Plan, run: PlannedRun) -> dict[str, OwnMetric]:
    """Return the user's metric by which a `select` chooses, if it has one."""
    by = run.spec.params["by"] if run.trials else None
    return {name: metric for name, metric in plan.metrics.items() if name == by}


def _refit(plan: Plan, run: PlannedRun, machine: Machine, keep_reads: KeepReads) -> None:
    """Combine candidates. Each chosen one is also stored as a run, which other models share."""
    placement, used = Placement(plan, on_cluster=lambda: not machine.jobs_per_gpu), []
    planned = {plan.runs[stem].spec: plan.runs[stem] for stem in (*run.trials, *run.refits)}

    def stored(spec: RunSpec) -> Model:
        part = planned[spec]
        if not spec.held_out:
            logger.info("chose %s", part.stem)
        own = machine if placement.wants_gpu(part) else replace(machine, device="cpu")
        _ensure(plan, part, own)
        used.append(part.stem)
        return Model(read_run(plan.folder.run(part.stem)))

    require_planned_code(plan, run)
    own = _chosen_by(plan, run)
    require_as_planned(*(metric.use for metric in own.values()))
    content = read_dataset(plan.folder.dataset(run.dataset))
    model = fit(run.spec, content, fit_candidates=lambda specs: [*map(stored, specs)], metrics=own)
    model.run.provenance["files"] = keep_reads(*used)
    write_run(plan.folder.run(run.stem), model.run)


def _ensure(plan: Plan, run: PlannedRun, machine: Machine) -> None:
    """Fit a run and store it, unless that has been done, perhaps by a job that is waited for."""
    with locked(plan.folder.run_lock(run.stem), "Waiting for another job on this run."):
        if not plan.folder.run(run.stem).exists():
            uses = [*run.spec.uses(), *(metric.use for metric in _chosen_by(plan, run).values())]
            with kept_reads(plan.folder, run.stem, uses, run.spec.runs_users_code) as keep:
                (_refit if run.trials else _train)(plan, run, machine, keep)


def train(plan: Plan, name: str, **machine: Any) -> None:
    """Store a run. The rule's output is a receipt, so that Snakemake never deletes the run."""
    run = plan.runs[name]
    _ensure(plan, run, Machine(**machine))
    write_stamp(plan.folder.receipt(name, run.rule), [plan.folder.run(name)])
