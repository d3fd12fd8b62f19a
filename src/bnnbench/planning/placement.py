"""Where each training job runs: its device, its threads and what it asks the scheduler for."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from bnnbench.core.errors import ConfigError
from bnnbench.core.specs import RunSpec
from bnnbench.devices import usable_gpus
from bnnbench.methods import objections
from bnnbench.methods.registry import METHODS
from bnnbench.planning import resources
from bnnbench.planning.plan import Plan
from bnnbench.planning.sizes import step_multiplications

_MOST_THREADS = 8
# One core does about this many in the time that a GPU takes to launch a step's kernels.
_SMALL_STEP_MULTIPLICATIONS = 6e6


def _is_native_on_cpu(spec: RunSpec) -> bool:
    method, training = METHODS[spec.method], spec.training
    if "training" not in method.settings or training.engine not in ("auto", "native"):
        return False
    forced = replace(spec, training=replace(training, engine="native"))
    return not (objections.task(forced) or method.objection(forced))


def _suits_a_core(spec: RunSpec) -> bool:
    return _is_native_on_cpu(spec) and step_multiplications(spec) <= _SMALL_STEP_MULTIPLICATIONS


@dataclass(frozen=True)
class Placement:
    plan: Plan
    cores: int = 1
    on_cluster: Callable[[], bool] = lambda: False  # asked late, once Snakemake knows

    def check(self) -> None:
        if self.plan.settings.device == "cuda" and not self.on_cluster() and not usable_gpus():
            raise ConfigError(
                "device = 'cuda': This machine has no GPU that PyTorch can use. Allowed here: "
                "auto, cpu. On a cluster, pass --profile workflow/profiles/slurm."
            )

    def device(self, spec: RunSpec) -> str:
        """`auto` is left for a cluster job to settle, since the login node cannot."""
        wanted = self.plan.settings.device
        if wanted == "cpu" or not METHODS[spec.method].uses_gpu or spec.training.engine == "native":
            return "cpu"
        if self.on_cluster():
            return wanted
        if wanted == "auto" and _suits_a_core(spec):
            return "cpu"
        return "cuda" if usable_gpus() else "cpu"

    def on_gpu(self, spec: RunSpec) -> bool:
        return self.device(spec) != "cpu"

    @property
    def jobs_per_gpu(self) -> int:
        """Zero where the scheduler hands out the GPUs."""
        return 0 if self.on_cluster() else self.plan.settings.jobs_per_gpu

    @cached_property
    def _spare_cores(self) -> int:
        return 1 if self.on_cluster() else self.cores // max(len(self.plan.pending), 1)

    def threads(self, spec: RunSpec) -> int:
        """`auto` gives idle cores to wide `native` runs, whose numbers do not depend on threads."""
        if self.on_gpu(spec):
            return 1
        if self.plan.settings.threads:
            return self.plan.settings.threads
        wide = spec.architecture.depth > 1 and spec.architecture.width > 64
        if wide and _is_native_on_cpu(spec):
            return max(1, min(self._spare_cores, _MOST_THREADS))
        return 1

    def memory_mb(self, spec: RunSpec, attempt: int) -> int:
        return resources.memory_mb(spec, self.on_gpu(spec), attempt)

    def runtime_minutes(self, spec: RunSpec, attempt: int) -> int:
        estimate = resources.runtime_minutes(spec, self.on_gpu(spec), attempt)
        return min(estimate, self.plan.settings.max_job_minutes)
