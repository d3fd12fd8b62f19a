"""Where a run goes: the limits on its size, its device, and what it asks a scheduler for.

The requests are generous bounds for a slow node. `bnnbench plan` measures instead.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from bnnbench.core.errors import ConfigError
from bnnbench.core.specs import Dataset, LabelledDataset, RunSpec, SyntheticDataset
from bnnbench.datasets.kinds import kind_of
from bnnbench.engines.choice import Engine, possible
from bnnbench.methods.registry import runner_for
from bnnbench.methods.runner import Runner
from bnnbench.planning.devices import usable_gpus
from bnnbench.planning.plan import Needs, Plan, PlannedRun

MOST_PARAMETERS = 200_000_000
MOST_SYNTHETIC_NUMBERS = 1_000_000_000
MOST_STEP_ACTIVATIONS = 10_000_000_000
MOST_STEPS = 2**32  # the random generator counts steps in 32 bits

_BASE_MB = {False: 1000, True: 4000}  # by whether the job uses a GPU
_CPU_FLOPS, _GPU_FLOPS = 2e10, 1e12
START_MINUTES = 10
_MOST_THREADS = 8
# One core does about this many in the time that a GPU takes to launch a step's kernels.
_SMALL_STEP_MULTIPLICATIONS = 6e6


def dataset_megabytes(key: str, dataset: Dataset) -> float:
    """Return the memory needed to build a dataset, and refuse an absurdly large synthetic one."""
    numbers = kind_of(dataset).size(dataset).numbers
    if isinstance(dataset, SyntheticDataset) and numbers > MOST_SYNTHETIC_NUMBERS:
        raise ConfigError(
            f"{key}: its rows hold {numbers:,} numbers ({8 * numbers / 1e9:,.0f} GB), and the "
            f"limit is {MOST_SYNTHETIC_NUMBERS:,}. Lower n_train, n_test or dimensions."
        )
    each = 8 if isinstance(dataset, LabelledDataset) else 100  # bytes; a table's cell is text
    return _BASE_MB[False] + each * numbers / 1e6


def needs_of(key: str, dataset: str, spec: RunSpec, runner: Runner) -> Needs:
    """Work out a run's needs from its method's declared cost, and refuse absurd sizes."""
    size = kind_of(spec.dataset).size(spec.dataset)
    cost = runner.cost(spec, size)
    if cost.parameters > MOST_PARAMETERS:
        raise ConfigError(
            f"{key}.architectures = '{spec.architecture}': It has {cost.parameters:,} parameters "
            f"on {dataset}, and the limit is {MOST_PARAMETERS:,}. Use a smaller network."
        )
    if cost.step_activations > MOST_STEP_ACTIVATIONS:
        raise ConfigError(
            f"{key}.training: one step of {spec.architecture} has {cost.step_activations:,} "
            f"activations, and the limit is {MOST_STEP_ACTIVATIONS:,}. Lower particles, members or "
            "batch_size."
        )
    if cost.steps > MOST_STEPS:
        raise ConfigError(
            f"{key}.training.epochs = {spec.training.epochs}: That is {cost.steps:,} steps on "
            f"{dataset}, and the limit is {MOST_STEPS:,}. Use fewer epochs or larger batches."
        )
    on_cpu, on_gpu = [e.is_compiled for e in possible(runner.engines, spec)] or (False, False)
    data = 24 * size.numbers + 1000 * size.rows + 20_000 * spec.evaluation.draws
    return Needs(
        can_use_gpu=runner.uses_gpu and not on_gpu,
        suits_a_core=on_cpu and cost.step_multiplications <= _SMALL_STEP_MULTIPLICATIONS,
        gains_from_threads=on_cpu and cost.gains_from_threads,
        megabytes=(data + cost.bytes) / 1e6,
        cpu_minutes=START_MINUTES + (cost.seconds + cost.flops / _CPU_FLOPS) / 60,
        gpu_minutes=START_MINUTES + (cost.seconds + cost.flops / _GPU_FLOPS) / 60,
    )


def in_turn(every: Sequence[Needs], most: int) -> Needs:
    """Return the needs of a job that trains up to `most` of these runs, one after another."""
    on_gpu = [each for each in every if each.can_use_gpu]
    gpu_minutes = (each.gpu_minutes if each.can_use_gpu else each.cpu_minutes for each in every)
    return Needs(
        can_use_gpu=bool(on_gpu),
        suits_a_core=all(each.suits_a_core for each in on_gpu),
        gains_from_threads=False,
        megabytes=max(each.megabytes for each in every),
        cpu_minutes=sum(sorted(each.cpu_minutes for each in every)[-most:]),
        gpu_minutes=sum(sorted(gpu_minutes)[-most:]),
    )


def _named_engines(plan: Plan) -> list[Engine]:
    """Return the engines that built-in methods are told to use. A user's fail in their own jobs."""
    specs = (run.spec for run in plan.pending if not run.spec.use and not run.trials)
    named = {(s.method, s.training.engine): s for s in specs if s.training.engine != "auto"}
    return [e for (_, name), s in named.items() for e in runner_for(s).engines if e.name == name]


@dataclass(frozen=True)
class Placement:
    plan: Plan
    cores: int = 1
    on_cluster: Callable[[], bool] = lambda: False  # asked late, once Snakemake knows

    def check(self) -> None:
        """Refuse `device: cuda` where there is none, and an engine that could not start."""
        device = self.plan.options.device
        if device == "cuda" and not self.on_cluster() and not usable_gpus():
            raise ConfigError(
                "device = 'cuda': This machine has no GPU that PyTorch can use. Allowed here: "
                "auto, cpu. On a cluster, pass --profile workflow/profiles/slurm."
            )
        for engine in () if self.plan.options.allow_missing else _named_engines(self.plan):
            needs = f"training.engine = {engine.name!r} needs a GPU"
            if engine.needs_gpu and device == "cpu":
                raise ConfigError(f"{needs}, but device = 'cpu'. Set one of the two to auto.")
            if engine.needs_gpu and not self.on_cluster() and not usable_gpus():
                raise ConfigError(
                    f"{needs}, and this machine has none that PyTorch can use. Set it to auto. On "
                    "a cluster, pass --profile workflow/profiles/slurm."
                )
            engine.require_package()

    def wants_gpu(self, run: PlannedRun) -> bool:
        """Whether a run would take a GPU. Small ones do too, where every partition needs one."""
        options, needs = self.plan.options, run.needs
        has_cores = not self.on_cluster() or "cpu_partition" in options.slurm
        stays = options.device == "auto" and needs.suits_a_core and has_cores
        return options.device != "cpu" and needs.can_use_gpu and not stays

    def device(self, run: PlannedRun) -> str:
        """Return a run's device. On a cluster it may be `auto`, for the job itself to settle."""
        if not self.wants_gpu(run):
            return "cpu"
        return self.plan.options.device if self.on_cluster() else "cuda" if usable_gpus() else "cpu"

    def on_gpu(self, run: PlannedRun) -> bool:
        return self.device(run) != "cpu"

    @property
    def jobs_per_gpu(self) -> int:
        """The jobs that may share a GPU, or 0 where a scheduler hands out the GPUs."""
        return 0 if self.on_cluster() else self.plan.options.jobs_per_gpu

    @cached_property
    def _spare_cores(self) -> int:
        return 1 if self.on_cluster() else self.cores // max(len(self.plan.pending), 1)

    def threads(self, run: PlannedRun) -> int:
        """Return a run's threads. By default, idle cores go to the runs that gain from them."""
        if self.on_gpu(run):
            return 1
        spare = min(self._spare_cores, _MOST_THREADS) if run.needs.gains_from_threads else 1
        return self.plan.options.threads or max(spare, 1)

    def memory_mb(self, run: PlannedRun, attempt: int) -> int:
        return math.ceil((_BASE_MB[self.on_gpu(run)] + run.needs.megabytes) * attempt)

    def runtime_minutes(self, run: PlannedRun, attempt: int) -> int:
        minutes = run.needs.gpu_minutes if self.on_gpu(run) else run.needs.cpu_minutes
        return min(math.ceil(minutes * 2 ** (attempt - 1)), self.plan.options.max_job_minutes)

    def resources(self) -> dict[str, Any]:
        """Return the resources of a rule that has the wildcard `run`."""
        runs, slurm = self.plan.runs, self.plan.options.slurm

        def partition(wildcards: Any) -> str | None:
            own = None if self.on_gpu(runs[wildcards.run]) else slurm.get("cpu_partition")
            return own or slurm.get("partition")

        return {
            "gpu": lambda wildcards: int(self.on_gpu(runs[wildcards.run])),
            "mem_mb": lambda wildcards, attempt: self.memory_mb(runs[wildcards.run], attempt),
            "runtime": lambda wildcards, attempt: self.runtime_minutes(
                runs[wildcards.run], attempt
            ),
            **({"slurm_account": slurm["account"]} if "account" in slurm else {}),
            **({"slurm_partition": partition} if slurm.keys() - {"account"} else {}),
        }
