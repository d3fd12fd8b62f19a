"""Frozen descriptions of datasets and runs. Everything that decides a result is in here.

Jobs import this module on machines without Pydantic, so validation lives in `schema`.
"""

from dataclasses import asdict, dataclass, field
from typing import Any, Self

# The hidden layers of each named network, and the width of its dense one.
NAMED_NETWORKS = {"convnet": (11, 2048), "textnet": (3, 200)}


@dataclass(frozen=True)
class Architecture:
    """A multilayer perceptron with `depth` hidden layers of `width` units, unless it has a name."""

    depth: int
    width: int
    name: str | None = None  # `methods.shapes` has the layers of these

    @classmethod
    def parse(cls, name: str) -> Self:
        if name in NAMED_NETWORKS:
            return cls(*NAMED_NETWORKS[name], name)
        if name == "linear":
            return cls(0, 0)
        depth, width = name.split("x")
        return cls(int(depth), int(width))

    def __str__(self) -> str:
        return self.name or (f"{self.depth}x{self.width}" if self.depth else "linear")

    def layer_shapes(self, inputs: int) -> list[tuple[int, int]]:
        """Of a perceptron with one output: each layer's weights, with the biases as a last row."""
        hidden = [self.width] * self.depth
        return [(n + 1, m) for n, m in zip([inputs, *hidden], [*hidden, 1], strict=True)]

    def parameter_count(self, inputs: int) -> int:
        return sum(rows * columns for rows, columns in self.layer_shapes(inputs))


@dataclass(frozen=True)
class Sigma:
    """The likelihood's noise SD: inferred when `value` is None, else fixed."""

    value: float | None = None
    standardized: bool = False  # `value` is a multiple of the training targets' SD

    def __str__(self) -> str:
        if self.value is None:
            return "inferred"
        number = repr(self.value).removesuffix(".0")
        return f"{number} standardized" if self.standardized else number


@dataclass(frozen=True)
class LayerPrior:
    """The variances of a layer's zero-mean Gaussian prior. Biases of variance 0 do not exist."""

    weights: float = 1.0
    biases: float = 1.0
    per_input: bool = False  # `weights` is divided by the layer's number of inputs

    def __str__(self) -> str:
        return f"{self.weights:.12g}{'/n' if self.per_input else ''},{self.biases:.12g}"


@dataclass(frozen=True)
class Prior:
    """The only layer of a linear model is its `output`."""

    first: LayerPrior = LayerPrior()
    hidden: LayerPrior = LayerPrior()
    output: LayerPrior = LayerPrior()

    def __str__(self) -> str:
        return f"{self.first};{self.hidden};{self.output}"


@dataclass(frozen=True)
class Sampling:
    chains: int = 4
    warmup: int = 500
    samples: int = 500  # kept from each chain
    thinning: int = 1
    max_tree_depth: int = 10


@dataclass(frozen=True)
class Training:
    epochs: int = 500
    learning_rate: float = 5e-3
    decay: bool = True
    batch_size: int = 512
    particles: int = 1
    estimator: str = "lrt"
    engine: str = "auto"
    decay_rate: float | None = None  # multiplies the rate every 20 steps, in place of `decay`


@dataclass(frozen=True)
class Evaluation:
    draws: int = 100
    curve_draws: int = 10
    curve_every: int = 50
    curve_rows: int = 20_000


@dataclass(frozen=True)
class SyntheticDataset:
    function: str
    dimensions: int
    n_train: int
    bound: float
    noise: float
    n_test: int = 5000
    seed: int = 0


@dataclass(frozen=True)
class TableDataset:
    """A user's file. `content` identifies it, so the paths are no part of any digest."""

    path: str
    content: str  # a digest of the file, and of the test file if there is one
    target: str | None  # None is the last column
    features: tuple[str, ...] | None = None
    drop: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()  # read as categories, whatever they look like
    sheet: str | None = None
    decimal: str | None = None  # "." or ",", where the file alone cannot tell
    header: bool | None = None  # likewise
    missing: str = "median"  # or "drop" or "error": what a row with a missing feature gets
    missing_codes: tuple[str, ...] | None = None  # cells that stand for a missing value, like -999
    test_fraction: float = 0.2
    test_path: str | None = None
    group: str | None = None  # rows that share this column's value stay in one split
    gap: str | None = None  # the middle third of this feature is held out as out_of_domain


@dataclass(frozen=True)
class UciDataset:
    name: str
    train_fraction: float = 0.9


@dataclass(frozen=True)
class LabelledDataset:
    """A classification benchmark, from its maker's files unless it has a `source_path`."""

    benchmark: str
    train_rows: int | None = None  # None is all of them
    source_path: str | None = None
    content: str | None = None  # a digest of what is at that path


Dataset = SyntheticDataset | TableDataset | UciDataset | LabelledDataset


def dataset_from_dict(settings: dict[str, Any]) -> Dataset:
    if "benchmark" in settings:
        return LabelledDataset(**settings)
    if "path" in settings:
        fields: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in settings.items()
        }
        return TableDataset(**fields)
    return SyntheticDataset(**settings) if "function" in settings else UciDataset(**settings)


def dataset_identity(dataset: Dataset) -> dict[str, Any]:
    return {name: value for name, value in asdict(dataset).items() if not name.endswith("path")}


@dataclass(frozen=True)
class RunSpec:
    """One model, trained once with one seed. A setting that its method does not read is None."""

    dataset: Dataset
    architecture: Architecture
    sigma: Sigma
    seed: int = 0
    method: str = "mfvi"
    activation: str = "relu"
    protocol: str = "standard"
    training: Training = field(default_factory=Training)
    evaluation: Evaluation = field(default_factory=Evaluation)
    prior: Prior | None = None  # None is N(0, 1) throughout
    members: int | None = None
    anchoring: str | None = None  # as the paper's "formula" has it, or as its authors' "code" does
    dropout_rate: float | None = None
    max_rows: int | None = None  # a Gaussian process subsamples the training rows to this many
    sampling: Sampling | None = None

    @property
    def classifies(self) -> bool:
        """Then the likelihood is categorical, and `sigma` means nothing."""
        return isinstance(self.dataset, LabelledDataset)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def identity(self) -> dict[str, Any]:
        """What the settings digest covers."""
        return self.to_dict() | {"dataset": dataset_identity(self.dataset)}

    @classmethod
    def from_dict(cls, settings: dict[str, Any]) -> Self:
        parts: dict[str, Any] = {
            "dataset": dataset_from_dict(settings["dataset"]),
            "architecture": Architecture(**settings["architecture"]),
            "sigma": Sigma(**settings["sigma"]),
            "training": Training(**settings["training"]),
            "evaluation": Evaluation(**settings["evaluation"]),
        }
        if prior := settings.get("prior"):
            parts["prior"] = Prior(**{role: LayerPrior(**prior[role]) for role in prior})
        if sampling := settings.get("sampling"):
            parts["sampling"] = Sampling(**sampling)
        return cls(**settings | parts)
