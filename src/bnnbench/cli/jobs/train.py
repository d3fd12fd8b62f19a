"""The `train` rule: fit one run, unless it is already there."""

import logging
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from bnnbench import __version__
from bnnbench.cli.jobs.monitor import JobMonitor
from bnnbench.core.context import Context
from bnnbench.core.digests import package_version
from bnnbench.core.errors import DivergedError, UserError
from bnnbench.core.files import locked
from bnnbench.core.splits import Prepared
from bnnbench.core.usercode import CHANGED, require_as_planned
from bnnbench.core.wording import duration
from bnnbench.datasets.kinds import rows_of
from bnnbench.methods.fitting import Outcome, fit_and_predict
from bnnbench.methods.registry import runner_for
from bnnbench.planning.devices import claim_gpu, usable_gpus
from bnnbench.planning.plan import Plan, PlannedRun
from bnnbench.store.datasets import read_dataset
from bnnbench.store.outputs import write_stamp
from bnnbench.store.runs import Run, write_run

logger = logging.getLogger(__name__)

_RECORDED_PACKAGES = ("numpy", "numba", "scipy", "torch", "pyro", "sklearn", "netCDF4")
_SLOWER_ON_THE_CPU = 1.5  # beyond this factor, a run would not end within a GPU job's time limit


@dataclass(frozen=True)
class Machine:
    """What a job was given."""

    device: str = "cpu"
    jobs_per_gpu: int = 1  # 0 where a cluster's scheduler, not the job, picks the GPU
    threads: int = 1

    def _on_node(self, run: PlannedRun) -> str:
        """On a cluster only the job itself can see whether its GPU works."""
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
        """The device that the run ends up on, held for the block."""
        if self.jobs_per_gpu and self.device == "cuda":
            with claim_gpu(plan.folder.state / "gpus", self.jobs_per_gpu) as gpu:
                logger.info("using GPU %s", gpu)
                yield self.device
        else:
            yield self.device if self.jobs_per_gpu else self._on_node(run)


def provenance(context: Context, monitor: JobMonitor) -> dict[str, Any]:
    """Versions of the packages that this job has loaded, its device and its time."""
    used = [name for name in _RECORDED_PACKAGES if name in sys.modules]
    versions = {name: str(sys.modules[name].__version__) for name in used}
    on_gpu = context.device == "cuda" and "torch" in used
    return {
        "versions": {"bnnbench": __version__, "python": platform.python_version(), **versions},
        "device": context.device,
        "hardware": sys.modules["torch"].cuda.get_device_name() if on_gpu else platform.machine(),
        "threads": context.threads,
        "seconds": monitor.seconds,
        "core_seconds": monitor.core_seconds,
    }


def prepared(plan: Plan, run: PlannedRun) -> Prepared:
    """The run's rows, from the stored dataset."""
    return rows_of(run.spec, read_dataset(plan.folder.dataset(run.dataset)))


def require_planned_code(plan: Plan, run: PlannedRun) -> None:
    """Both the user's and bnnbench's, whose digests are in the run's name."""
    require_as_planned(*run.spec.uses())
    if package_version() != plan.options.package_version:
        from bnnbench.core.fingerprints import code_digest

        if not run.stem.endswith(code_digest(*run.code)):
            raise UserError(f"The code of bnnbench that {run.stem} uses {CHANGED}")


def ensure_trained(plan: Plan, run: PlannedRun, machine: Machine) -> None:
    """Train a run and store it, unless that has been done, perhaps by a job that is waited for."""
    folder = plan.folder
    with locked(folder.run_lock(run.stem), "Waiting for another job on this run."):
        if folder.run(run.stem).exists():
            return
        with machine.claim(plan, run) as device:  # before the user's code can touch CUDA
            require_planned_code(plan, run)
            runner, data = runner_for(run.spec), prepared(plan, run)
            unit = "epoch" if "training" in runner.reads else "step"
            logger.info("training %s on %s", run.stem, device)
            with JobMonitor(folder, run.stem, plan.options.checkpoint_seconds, unit) as monitor:
                context = Context(device, machine.threads, monitor)
                try:
                    outcome = fit_and_predict(runner, data, run.spec, context)
                except DivergedError as error:
                    if not run.spec.held_out:
                        raise DivergedError(f"{run.stem} diverged: {error}") from None
                    logger.warning("This candidate diverged, and will not be chosen: %s", error)
                    outcome = Outcome({}, {}, {}, {})
                described = (provenance(context, monitor), data.encoding, data.notes)
                write_run(folder.run(run.stem), Run(run.spec, *outcome, *described))
                monitor.finish()
            logger.info("finished in %s", duration(monitor.seconds))


def train(plan: Plan, name: str, **machine: Any) -> None:
    """The receipt is the rule's output, so that Snakemake never deletes the run itself."""
    ensure_trained(plan, plan.runs[name], Machine(**machine))
    write_stamp(plan.folder.receipt(name), [plan.folder.run(name)])
