"""The settings that a config file may hold."""

from typing import Annotated, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from bnnbench.config.dataset_schema import DatasetSettings
from bnnbench.config.values import (
    ArchitectureName,
    Axis,
    Count,
    FilePath,
    Fraction,
    Name,
    NotNegative,
    Positive,
    Section,
    Seeds,
    SigmaSetting,
    Text,
    Threads,
)
from bnnbench.store.folder import RESERVED_NAMES


def _study_name(name: str) -> str:
    if name.lower() in RESERVED_NAMES:
        raise ValueError("The results folder has something else of that name. Choose another.")
    return name


def _tuned_is_none(rate: object) -> object:
    return None if rate == "tuned" else rate


class TrainingSettings(Section):
    epochs: Count | None = None
    learning_rate: Positive | None = None
    decay: bool | None = None
    batch_size: Count | None = None
    particles: Count | None = None
    estimator: Literal["lrt", "bbb"] | None = None
    engine: Literal["auto", "native", "torch", "pyro"] | None = None
    decay_rate: Annotated[Positive, Field(le=1)] | None = None


class SamplingSettings(Section):
    chains: Annotated[Count, Field(ge=2, le=1000)] | None = None
    warmup: Count | None = None
    samples: Annotated[Count, Field(ge=4, le=1_000_000)] | None = None
    thinning: Count | None = None
    max_tree_depth: Annotated[Count, Field(le=20)] | None = None


class LayerPriorSettings(Section):
    weights: Positive = 1.0
    biases: NotNegative = 1.0
    per_input: bool = False


class PriorSettings(Section):
    first: LayerPriorSettings = LayerPriorSettings()
    hidden: LayerPriorSettings = LayerPriorSettings()
    output: LayerPriorSettings = LayerPriorSettings()


class EvaluationSettings(Section):
    draws: Annotated[Count, Field(ge=2, le=100_000)] | None = None
    curve_draws: Annotated[Count, Field(ge=2, le=100_000)] | None = None
    curve_every: Count | None = None
    curve_rows: Count | None = None


class Budget(Section):
    """What a preset supplies, a grid may state, and `override` has the last word on."""

    seeds: Seeds | None = None
    training: TrainingSettings = TrainingSettings()
    evaluation: EvaluationSettings = EvaluationSettings()
    sampling: SamplingSettings = SamplingSettings()


class Grid(Budget):
    datasets: Axis[Name]
    methods: Axis[str] = ["mfvi"]
    architectures: Axis[ArchitectureName]
    sigmas: Axis[SigmaSetting] | None = None  # for regression
    protocol: Axis[Literal["standard", "blundell", "thesis"]] = ["standard"]
    activation: Axis[Literal["relu", "erf", "tanh", "sigmoid"]] = ["relu"]
    members: Axis[Annotated[Count, Field(le=10_000)]] = [5]
    anchoring: Axis[Literal["formula", "code"]] = ["formula"]
    dropout_rate: Axis[Annotated[Fraction | None, BeforeValidator(_tuned_is_none)]] = [None]
    max_rows: Annotated[Count, Field(ge=2, le=50_000)] = 5000
    prior: PriorSettings | None = None


class SlurmSettings(Section):
    account: Text | None = None
    partition: Text | None = None


Preset = Literal["quick", "thesis"]


class Settings(Section):
    preset: Preset
    device: Literal["auto", "cpu", "cuda"]
    results_dir: FilePath
    data_dir: FilePath
    run: Axis[Name]
    datasets: dict[Name, DatasetSettings]
    studies: dict[Annotated[Name, AfterValidator(_study_name)], Axis[Grid]]
    budget: Budget
    override: Budget
    ignore_code_changes: bool
    allow_missing: bool
    threads: Threads
    jobs_per_gpu: Count
    checkpoint_seconds: NotNegative
    max_job_minutes: Count
    slurm: SlurmSettings
