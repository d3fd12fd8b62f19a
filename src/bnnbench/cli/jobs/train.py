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
from bnnbench.cli.jobs.device import claimed_device
from bnnbench.cli.jobs.monitor import JobMonitor
from bnnbench.core.errors import DivergedError
from bnnbench.core.files import locked
from bnnbench.core.specs import RunSpec
from bnnbench.core.wording import duration
from bnnbench.datasets.sources import prepare
from bnnbench.methods.fitting import fit_and_predict
from bnnbench.methods.interface import Context, TrainingData
from bnnbench.methods.registry import METHODS
from bnnbench.store.folder import ResultsFolder
from bnnbench.store.runs import Run, write_run
from bnnbench.store.stamps import write_stamp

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


def _fit(spec: RunSpec, dataset: Path, context: Context) -> Run:
    """A classifier's predictions are left to `probe`."""
    method = METHODS[spec.method]
    splits, scale, encoding, notes = prepare(dataset, spec.dataset, spec.seed)
    if spec.classifies:
        data = TrainingData(**splits)
        classifier, curves = method.load_classifier().fit_classifier(data, spec, context)
        run = Run(spec, classifier.arrays(), {}, curves, {})
    else:
        run = fit_and_predict(method.load(), splits, spec, context, scale)
    return replace(run, encoding=encoding, notes=notes)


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
    folder, run_spec = ResultsFolder(results), RunSpec.from_dict(json.loads(spec))
    with ExitStack() as held:
        held.enter_context(locked(folder.run_lock(stem), "Waiting for another job on this run."))
        if not folder.run(stem).exists():
            device = held.enter_context(claimed_device(folder, device, jobs_per_gpu))
            unit = "epoch" if "training" in METHODS[run_spec.method].settings else "step"
            monitor = JobMonitor(folder, stem, checkpoint_seconds, unit)
            monitor.catch_signals()
            context = Context(device, threads, monitor)
            logger.info("training %s on %s", stem, device)
            try:
                run = _fit(run_spec, dataset, context)
            except DivergedError as error:
                raise DivergedError(f"{stem} diverged: {error}") from None
            provenance = _provenance(context, monitor.seconds)
            write_run(folder.run(stem), replace(run, provenance=provenance))
            monitor.finish()
            logger.info("finished in %s", duration(monitor.seconds))
        write_stamp(folder.receipt(stem), [folder.run(stem)])
