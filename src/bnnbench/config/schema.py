"""The settings that a config file may hold."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from bnnbench.config.dataset_schema import DatasetSweep
from bnnbench.config.uses import UseSettings
from bnnbench.config.values import (
    ArchitectureName,
    Axis,
    Count,
    FilePath,
    Fraction,
    Name,
    NotNegative,
    ParamSweep,
    Positive,
    Reference,
    Section,
    Seeds,
    SigmaSetting,
    Text,
    Threads,
    Variant,
    advice_for,
    is_built_in_network,
    swept,
)
from bnnbench.core.errors import ConfigError
from bnnbench.core.specs import NAMED_NETWORKS, Prior, SigmaPrior


def _network_name(name: str) -> str:
    if name not in NAMED_NETWORKS and is_built_in_network(name):
        raise ValueError("That is the name of a perceptron. Choose another.")
    return name


class TrainingSettings(Section):
    epochs: Count | None = None
    learning_rate: Positive | None = None
    decay: bool | None = None
    batch_size: Count | None = None
    particles: Count | None = None
    estimator: Literal["lrt", "bbb"] | None = None
    engine: Literal["auto", "native", "torch", "pyro", "fused"] | None = None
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


class SigmaPriorSettings(Section):
    shape: Annotated[Positive, Field(le=1e6)] = 1.0
    rate: Positive = 1.0


class PriorSettings(Section):
    first: LayerPriorSettings = LayerPriorSettings()
    hidden: LayerPriorSettings = LayerPriorSettings()
    output: LayerPriorSettings = LayerPriorSettings()
    family: Literal["gaussian", "laplace", "student-t", "hierarchical"] = "gaussian"
    df: Annotated[Positive, Field(gt=2, le=1e6)] | None = None
    sigma: SigmaPriorSettings = SigmaPriorSettings()

    @model_validator(mode="after")
    def _check_df(self) -> Self:
        if self.df and self.family != "student-t":
            raise ValueError(
                "`df` is for `family: student-t`. Give that family a prior of its own."
            )
        return self

    def resolve(self) -> Prior | None:
        """Return the prior without its defaults, so that stating one makes no other run."""
        stated = self.model_dump()
        stated["family"] = None if self.family == "gaussian" else self.family
        stated["sigma"] = None if self.sigma.model_dump() == vars(SigmaPrior()) else stated["sigma"]
        prior = Prior.from_dict(stated)
        return None if prior == Prior() else prior


class EvaluationSettings(Section):
    draws: Annotated[Count, Field(ge=2, le=100_000)] | None = None
    curve_draws: Annotated[Count, Field(ge=2, le=100_000)] | None = None
    curve_every: Count | None = None
    curve_rows: Count | None = None


def _prior(given: Any) -> PriorSettings:
    return PriorSettings.model_validate({} if given is None else given)


class Sections(Section):
    """The budget settings. A preset supplies them, a grid may change them, and `override` wins."""

    training: Annotated[list[Variant[TrainingSettings]], swept(TrainingSettings.model_validate)] = [
        Variant(TrainingSettings())
    ]
    evaluation: Annotated[
        list[Variant[EvaluationSettings]], swept(EvaluationSettings.model_validate)
    ] = [Variant(EvaluationSettings())]
    sampling: Annotated[list[Variant[SamplingSettings]], swept(SamplingSettings.model_validate)] = [
        Variant(SamplingSettings())
    ]


class Budget(Sections):
    seeds: Seeds | None = None


class Candidates(Sections):
    """A grid without its data. Any other key is taken for one of its methods' params."""

    model_config = ConfigDict(extra="allow")

    methods: Axis[Text] | None = None
    architectures: Axis[ArchitectureName] | None = None
    sigmas: Axis[SigmaSetting] | None = None
    activation: Axis[Literal["relu", "erf", "tanh", "sigmoid", "gelu", "silu"]] = ["relu"]
    prior: Annotated[list[Variant[PriorSettings]], swept(_prior)] = [Variant(PriorSettings())]
    transform: Axis[Literal["none", "log", "asinh"]] = ["none"]
    params: ParamSweep = [Variant({})]

    def own_keys(self, key: str) -> list[Variant[Any]]:
        """Return each combination of the params that are written as keys of the grid."""
        try:
            return TypeAdapter(ParamSweep).validate_python(self.model_extra or {})
        except ValidationError as errors:
            raise ConfigError(f"{key}: {advice_for(errors.errors()[0])}") from None


class Grid(Candidates):
    datasets: Axis[Name]
    seeds: Seeds | None = None
    conformal: Axis[Literal["none", "plain", "scaled", "per_class"]] = ["none"]
    calibration_fraction: Axis[Fraction] = [0.2]
    final: bool = False
    joint: bool = False


class MethodSettings(Section):
    use: Reference | None = None
    params: ParamSweep = [Variant({})]
    label: Text | None = None
    select: Axis[Candidates] | None = None
    stack: Axis[Candidates] | None = None
    by: Axis[Text] | None = None
    validation_fraction: Axis[Fraction] = [0.2]
    pseudo_rows: Annotated[NotNegative, Field(le=1e6)] = 0
    hedge: Annotated[int, Field(ge=0, strict=True)] = 0

    @model_validator(mode="before")
    @classmethod
    def _lift_options(cls, given: Any) -> Any:
        """Move the options that a single grid of candidates holds up to its entry."""
        for kind in ("select", "stack") if isinstance(given, dict) else ():
            if isinstance(grid := given.get(kind), dict):
                options = {k: v for k, v in grid.items() if k in ("by", *_KEYS_BY_KIND["stack"])}
                given = (
                    given | options | {kind: {k: v for k, v in grid.items() if k not in options}}
                )
        return given

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        kinds = [kind for kind in _KEYS_BY_KIND if getattr(self, kind)]
        if len(kinds) != 1:
            raise ValueError("It must have exactly one of `use`, `select` and `stack`.")
        for key in self.model_fields_set - {"label", *_KEYS_BY_KIND, *_KEYS_BY_KIND[kinds[0]]}:
            raise ValueError(f"`{key}` does not go with `{kinds[0]}`. Remove it.")
        return self


_KEYS_BY_KIND = {
    "use": ("params",),
    "select": ("by", "validation_fraction"),
    "stack": ("validation_fraction", "pseudo_rows", "hedge"),
}


class MetricSettings(UseSettings):
    better: Literal["lower", "higher"] | None = None
    task: Literal["regression", "classes"] = "regression"


class LayoutSettings(Section):
    study: Name
    rows: Axis[Text] = ["model"]
    columns: Axis[Text] = ["dataset"]
    metrics: Axis[Text] | None = None
    only: dict[Text, Axis[Any]] = {}
    split: Literal["train", "in_domain", "out_of_domain"] = "in_domain"
    caption: Text | None = None


class SlurmSettings(Section):
    account: Text | None = None
    partition: Text | None = None
    cpu_partition: Text | None = None  # for the jobs that ask for no GPU; by default, `partition`


Preset = Literal["quick", "thesis"]


class Settings(Section):
    preset: Preset
    device: Literal["auto", "cpu", "cuda"]
    results_dir: FilePath
    data_dir: FilePath
    run: Axis[Name]
    datasets: dict[Name, DatasetSweep]
    architectures: dict[
        Annotated[Name, AfterValidator(_network_name)],
        Annotated[list[Variant[UseSettings]], swept(UseSettings.model_validate)],
    ]
    methods: dict[Name, MethodSettings]
    metrics: dict[
        Name, Annotated[list[Variant[MetricSettings]], swept(MetricSettings.model_validate)]
    ]
    studies: dict[Name, Axis[Grid]]
    add_methods: list[Text] | Text
    baselines: Literal["train", "shipped"]
    tables: dict[Name, LayoutSettings]
    budget: Budget
    override: Budget
    ignore_code_changes: bool
    allow_missing: bool
    threads: Threads
    jobs_per_gpu: Count
    checkpoint_seconds: NotNegative
    max_job_minutes: Count
    slurm: SlurmSettings
