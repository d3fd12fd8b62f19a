"""The `train` rule: fit one run, unless it is already there."""

import json
import logging
import platform
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from bnnbench import __version__
from bnnbench.config.specs import RunSpec
from bnnbench.data.sources import prepare
from bnnbench.devices import claim_gpu, usable_gpus
from bnnbench.errors import DivergedError, UserError
from bnnbench.jobs.monitor import JobMonitor
from bnnbench.methods.fitting import fit_and_predict
from bnnbench.methods.interface import Context
from bnnbench.methods.registry import METHODS
from bnnbench.store.folder import ResultsFolder
from bnnbench.store.locks import locked
from bnnbench.store.runs import write_run
from bnnbench.store.stamps import write_stamp
from bnnbench.wording import duration

logger = logging.getLogger(__name__)

_RECORDED_PACKAGES = ("numpy", "numba", "scipy", "torch", "pyro", "netCDF4")


def _provenance(context: Context, seconds: float) -> dict[str, Any]:
    used = [name for name in _RECORDED_PACKAGES if name in sys.modules]
    versions = {name: str(sys.modules[name].__version__) for name in used}
    on_gpu = context.device == "cuda"
    return {
        "versions": {"bnnbench": __version__, "python": platform.python_version(), **versions},
        "device": context.device,
        "hardware": sys.modules["torch"].cuda.get_device_name() if on_gpu else platform.machine(),
        "threads": context.threads,
        "seconds": seconds,
    }


def _device_on_node(wanted: str) -> str:
    """On a cluster only the job itself can see whether there is a GPU."""
    if wanted == "cpu" or usable_gpus():
        return "cpu" if wanted == "cpu" else "cuda"
    if wanted == "cuda":
        raise UserError(
            "device is 'cuda', but this node has no GPU that PyTorch can use. Choose a partition "
            "with GPUs, or set `device: cpu`."
        )
    logger.warning("This node has no usable GPU, so the run uses the CPU.")
    return "cpu"


def main(
    spec: str,
    dataset: Path,
    results: Path,
    stem: str,
    device: str,
    jobs_per_gpu: int,
    threads: int,
    checkpoint_seconds: float,
) -> None:
    """`jobs_per_gpu` is 0 when a cluster's scheduler, not this job, picks the GPU."""
    folder, run_spec = ResultsFolder(results), RunSpec.from_dict(json.loads(spec))
    with ExitStack() as held:
        held.enter_context(locked(folder.run_lock(stem), "Waiting for another job on this run."))
        if not folder.run(stem).exists():
            if not jobs_per_gpu:
                device = _device_on_node(device)
            elif device == "cuda":
                gpu = held.enter_context(claim_gpu(folder.state / "gpus", jobs_per_gpu))
                logger.info("using GPU %s", gpu)
            unit = "epoch" if "training" in METHODS[run_spec.method].settings else "step"
            monitor = JobMonitor(folder, stem, checkpoint_seconds, unit)
            monitor.catch_signals()
            context = Context(device, threads, monitor)
            logger.info("training %s on %s", stem, device)
            method = METHODS[run_spec.method].load()
            splits, scale, encoding, notes = prepare(dataset, run_spec.dataset, run_spec.seed)
            try:
                run = fit_and_predict(method, splits, run_spec, context, scale)
            except DivergedError as error:
                raise DivergedError(f"{stem} diverged: {error}") from None
            provenance = _provenance(context, monitor.seconds)
            run = replace(run, provenance=provenance, encoding=encoding, notes=notes)
            write_run(folder.run(stem), run)
            monitor.finish()
            logger.info("finished in %s", duration(monitor.seconds))
        write_stamp(folder.receipt(stem), [folder.run(stem)])
