"""Frozen descriptions of datasets and runs. Everything that decides a result is in here.

Jobs import this module on machines without Pydantic, so validation lives in `config`. A field
that is added must default to None, which digests leave out, or every stored run would train again.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from itertools import pairwise
from typing import Any, Literal, NamedTuple, Self

from bnnbench.core.benchmarks import BENCHMARKS
from bnnbench.core.digests import digest
from bnnbench.core.support import Stated

# The hidden layers of each named network, and the width of its dense one.
NAMED_NETWORKS = {"convnet": (11, 2048), "textnet": (3, 200)}
# A run's digest always covers these params of the built-in methods, beside its other settings, and
# `metrics.csv` has a column for each that varies. Each maps to its value in a method without it.
TOP_LEVEL_PARAMS = {
    "protocol": "standard",
    "members": None,
    "anchoring": None,
    "dropout_rate": None,
    "max_rows": None,
}


class Params(dict[str, Any]):
    """Keyword arguments that can be part of a frozen spec. 1, 1.0 and True differ here."""

    def text(self) -> str:
        return json.dumps(self, sort_keys=True)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, dict) and self.text() == Params(other).text()

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(self.text())


@dataclass(frozen=True)
class Use:
    """A definition of the user's, and the arguments that it is given."""

    reference: str  # file.py:Name or package.module:Name
    code: str = ""  # a digest of all that the definition uses in its own file
    params: Params = field(default_factory=Params)
    failure: str | None = None  # why it could not be loaded; its jobs report this
    surroundings: str | None = None  # a digest of its file's place, if it may use other files
    # Only in memory: what makes a method that was given from Python, in place of `reference`.
    factory: Callable[..., Any] | None = field(default=None, compare=False, repr=False)

    @property
    def name(self) -> str:
        return self.reference.rpartition(":")[2]

    def identity(self) -> list[str]:
        """Leave out the file's name, if it was loaded, so that moving the file trains nothing."""
        place = [self.surroundings] if self.surroundings else []
        return [self.name, self.code or self.reference, self.params.text(), *place]

    @classmethod
    def from_dict(cls, stored: dict[str, Any] | None) -> Any:
        return stored and replace(cls(**stored), params=Params(stored["params"]))


@dataclass(frozen=True)
class OwnMetric:
    """A metric of the user's."""

    use: Use
    better: Literal["lower", "higher"] | None = None
    label: str | None = None
    task: str = "regression"  # the kind of target that it scores


@dataclass(frozen=True)
class Architecture:
    """A multilayer perceptron with `depth` hidden layers, unless it has a name."""

    depth: int = 0
    width: int = 0  # of the widest hidden layer
    name: str | None = None  # one of NAMED_NETWORKS, or the user's name for `use`
    widths: tuple[int, ...] | None = None  # of each hidden layer, where they differ
    use: Use | None = None

    @classmethod
    def parse(cls, name: str) -> Self:
        """Read `linear`, `3x64`, `64-32` or the name of a built-in network."""
        if name in NAMED_NETWORKS:
            return cls(*NAMED_NETWORKS[name], name)
        if name == "linear":
            return cls(0, 0)
        if "x" in name:
            depth, width = name.split("x")
            return cls(int(depth), int(width))
        widths = tuple(map(int, name.split("-")))
        return cls(len(widths), max(widths), widths=widths if len(set(widths)) > 1 else None)

    def __str__(self) -> str:
        if self.widths:
            return "-".join(map(str, self.widths))
        return self.name or (f"{self.depth}x{self.width}" if self.depth else "linear")

    @property
    def hidden(self) -> list[int]:
        """The width of each hidden layer of a perceptron."""
        return list(self.widths or [self.width] * self.depth)

    def layer_shapes(self, inputs: int, outputs: int = 1) -> list[tuple[int, int]]:
        """Return the shape of each layer's weights, with the biases as a last row."""
        return [(n + 1, m) for n, m in pairwise([inputs, *self.hidden, outputs])]

    def parameter_count(self, inputs: int) -> int:
        """Count the weights and biases of the perceptron with one output."""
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
    """The variances of a layer's zero-mean prior. Biases of variance 0 do not exist."""

    weights: float = 1.0
    biases: float = 1.0
    per_input: bool = False  # `weights` is divided by the layer's number of inputs

    def __str__(self) -> str:
        return f"{self.weights:.12g}{'/n' if self.per_input else ''},{self.biases:.12g}"


@dataclass(frozen=True)
class SigmaPrior:
    """A Gamma distribution, in the units of the targets that a method sees."""

    shape: float = 1.0
    rate: float = 1.0


@dataclass(frozen=True)
class Prior:
    """The only layer of a linear model is its `output`."""

    first: LayerPrior = LayerPrior()
    hidden: LayerPrior = LayerPrior()
    output: LayerPrior = LayerPrior()
    family: str | None = None  # of the weights; None is Gaussian
    df: float | None = None  # of the family student-t
    sigma: SigmaPrior | None = None

    def __str__(self) -> str:
        family = self.family and self.family + (f"({self.df:.12g})" if self.df else "")
        sigma = self.sigma and f"Gamma({self.sigma.shape:.12g},{self.sigma.rate:.12g})"
        layers = f"{self.first};{self.hidden};{self.output}"
        is_unit = replace(self, family=None, df=None, sigma=None) == Prior()
        return " ".join(str(p) for p in (family, not (family and is_unit) and layers, sigma) if p)

    @property
    def is_plain(self) -> bool:
        """Whether the weights are Gaussian and σ has its usual prior, as every engine can take."""
        return not self.family and not self.sigma

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        first, hidden, output = (LayerPrior(**stored[n]) for n in ("first", "hidden", "output"))
        family, df, sigma = map(stored.get, ("family", "df", "sigma"))
        return cls(first, hidden, output, family, df, SigmaPrior(**sigma) if sigma else None)


@dataclass(frozen=True)
class Sampling:
    chains: int = 4
    warmup: int = 500
    samples: int = 500  # kept from each chain
    thinning: int = 1
    max_tree_depth: int = 10

    @property
    def transitions(self) -> int:
        """The number of steps that one chain takes."""
        return self.warmup + self.samples * self.thinning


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
    noise_shape: str | None = None  # None is Gaussian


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
    time: str | None = None  # the rows that are latest by this column are the test rows
    classes: tuple[str, ...] | None = None  # the target's labels, if it has labels
    support: Stated = None  # of a numeric target
    one_hot_up_to: int | None = None  # a column of more categories is encoded by their effects
    split: str | None = None  # "random" ignores how the rows depend on each other
    date_order: str | None = None  # "dmy", "mdy" or "ymd", where a column cannot tell
    not_missing: tuple[str, ...] | None = None  # cells such as NA or -999 that mean what they say


@dataclass(frozen=True)
class UciDataset:
    name: str
    train_fraction: float = 0.9
    gap: bool | None = None  # seed i then tests on the middle third of input i


@dataclass(frozen=True)
class SuiteDataset:
    """A table of OpenML's with a benchmark's splits: a task's own, or the density suite's."""

    openml: int  # the number of the task, or else of the dataset
    is_task: bool
    shape: tuple[int, int]  # the rows that are used, and about how many inputs they have
    table: str | None = None  # its name, if it is built in and so may have a local copy
    classes: tuple[str, ...] | None = None
    support: None = None  # it is told from the training rows, as a user's table's is


@dataclass(frozen=True)
class LabelledDataset:
    """A classification benchmark, from its maker's files unless it has a `source_path`."""

    benchmark: str
    train_rows: int | None = None  # None is all of them
    source_path: str | None = None
    content: str | None = None  # a digest of what is at that path


@dataclass(frozen=True)
class TestbedProblems:
    """Random classifiers of the Neural Testbed: one for each number of rows and temperature."""

    dimensions: int
    rows: tuple[int, ...]
    temperatures: tuple[float, ...]
    is_dyadic: bool  # a test batch is drawn from two rows, and else its rows are independent

    classes = ("0", "1")
    __test__ = False  # it is no test of pytest's


@dataclass(frozen=True)
class OptimisationProblem:
    problem: str  # a test function, or a UCI set whose rows are the pool
    rounds: int
    batch: int
    maximises: bool


@dataclass(frozen=True)
class GeneratedDataset:
    """The splits that a user's function returns for each seed."""

    use: Use


Dataset = (
    SyntheticDataset
    | TableDataset
    | UciDataset
    | SuiteDataset
    | LabelledDataset
    | GeneratedDataset
    | TestbedProblems
    | OptimisationProblem
)


def _with_tuples(stored: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(v) if isinstance(v, list) else v for name, v in stored.items()}


def dataset_from_dict(stored: dict[str, Any]) -> Dataset:
    """Restore a dataset's settings, telling its kind by a key that only that kind has."""
    if "use" in stored:
        return GeneratedDataset(Use.from_dict(stored["use"]))
    kinds: dict[str, type[Dataset]]
    kinds = {"benchmark": LabelledDataset, "path": TableDataset, "function": SyntheticDataset}
    kinds |= {"openml": SuiteDataset, "is_dyadic": TestbedProblems, "problem": OptimisationProblem}
    return next((kinds[key] for key in kinds if key in stored), UciDataset)(**_with_tuples(stored))


def dataset_identity(dataset: Dataset) -> dict[str, Any]:
    """Return the settings that decide a dataset's rows, which its files' names do not."""
    if isinstance(dataset, GeneratedDataset):
        return {"use": dataset.use.identity()}
    return {name: value for name, value in asdict(dataset).items() if not name.endswith("path")}


def class_labels(dataset: Dataset) -> tuple[str, ...]:
    """Return the labels that a dataset's target can have, or nothing if it holds numbers."""
    if isinstance(dataset, LabelledDataset):
        return tuple(BENCHMARKS[dataset.benchmark].classes)
    return getattr(dataset, "classes", None) or ()


class Size(NamedTuple):
    """A dataset's size, as far as it is known without reading it."""

    train_rows: int
    rows: int
    inputs: int

    @property
    def numbers(self) -> int:
        return self.rows * (self.inputs + 1)


@dataclass(frozen=True)
class RunSpec:
    """One model, trained once with one seed. What its method does not read keeps its default."""

    dataset: Dataset
    architecture: Architecture = Architecture()
    sigma: Sigma = Sigma()
    seed: int = 0
    method: str = "mfvi"  # a built-in method's name, or the reference in `use`
    activation: str = "relu"
    training: Training = Training()
    evaluation: Evaluation = Evaluation()
    prior: Prior | None = None  # None is N(0, 1) throughout
    sampling: Sampling | None = None
    params: Params = field(default_factory=Params)  # the method's own, but for most defaults
    use: Use | None = None
    held_out: float | None = None  # a candidate is scored on this share of the training rows
    candidates: "tuple[RunSpec, ...] | None" = None  # of `select` and `stack`
    calibration: float | None = None  # this share of the training rows is never trained on
    conformal: str | None = None  # "plain" or "scaled" intervals, from those rows
    transform: str | None = None  # "log" or "asinh": the scale on which the method sees the target
    final: bool | None = None  # it trains on all of a table's rows, and so has no test score
    joint: bool | None = None  # whether pairs of its test rows are also predicted jointly

    @property
    def is_probed(self) -> bool:
        """A classifier of images or text is scored by a job of its own, on several sets."""
        return isinstance(self.dataset, LabelledDataset)

    @property
    def fits(self) -> int:
        """How often an experiment fits its method. A run that is no experiment has 0."""
        if isinstance(self.dataset, TestbedProblems):
            return len(self.dataset.rows) * len(self.dataset.temperatures)
        return self.dataset.rounds if isinstance(self.dataset, OptimisationProblem) else 0

    @property
    def trials(self) -> "list[RunSpec]":
        """The specs of the candidates' trial runs, which train without the validation rows."""
        share = self.params.get("validation_fraction")
        return [replace(candidate, held_out=share) for candidate in self.candidates or ()]

    @property
    def most_chosen(self) -> int:
        """How many of its candidates can end up with a weight."""
        return len(self.candidates or ()) if self.method == "stack" else 1

    def with_seed(self, seed: int) -> Self:
        """Return a copy with this seed, for its candidates too."""
        candidates = self.candidates and tuple(each.with_seed(seed) for each in self.candidates)
        return replace(self, seed=seed, candidates=candidates)

    def to_dict(self) -> dict[str, Any]:
        """Return plain values, for a run file or a plan."""
        return asdict(self, dict_factory=lambda items: {k: v for k, v in items if k != "factory"})

    def identity(self) -> dict[str, Any]:
        """Return what the settings digest covers, which leaves out the names of files and entries.

        Its layout must stay as it is, or every stored run would train again.
        """
        identity, params = self.to_dict(), Params(self.params)
        if self.use:
            identity |= {"method": None, "use": self.use.identity()}
        else:
            identity |= {name: params.pop(name, v) for name, v in TOP_LEVEL_PARAMS.items()}
            if identity["dropout_rate"] == "tuned":
                identity["dropout_rate"] = None
        identity["params"] = params.text() if params else None  # as text, so that a None counts
        if self.architecture.use:
            identity["architecture"] = self.architecture.use.identity()
        if self.candidates:
            identity["candidates"] = [digest(each.identity()) for each in self.candidates]
        return identity | {"dataset": dataset_identity(self.dataset)}

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> Self:
        stored, architecture = dict(stored), _with_tuples(stored["architecture"])
        prior, sampling, candidates = map(stored.get, ("prior", "sampling", "candidates"))
        architecture["use"] = Use.from_dict(architecture.get("use"))
        stored |= {
            "dataset": dataset_from_dict(stored["dataset"]),
            "architecture": Architecture(**architecture),
            "sigma": Sigma(**stored["sigma"]),
            "training": Training(**stored["training"]),
            "evaluation": Evaluation(**stored["evaluation"]),
            "prior": prior and Prior.from_dict(prior),
            "sampling": sampling and Sampling(**sampling),
            "params": Params(stored["params"]),
            "use": Use.from_dict(stored.get("use")),
            "candidates": candidates and tuple(map(cls.from_dict, candidates)),
        }
        return cls(**stored)

    def uses(self) -> Iterator[Use]:
        """Yield the user's methods and networks that this run needs."""
        yield from filter(None, (self.use, self.architecture.use))
        for candidate in self.candidates or ():
            yield from candidate.uses()

    @property
    def runs_users_code(self) -> bool:
        """Whether a method, network, dataset or selecting metric of the user's has a part in it."""
        is_selected_by_theirs = bool(self.candidates) and "metric" in self.params
        is_generated = isinstance(self.dataset, GeneratedDataset)
        return any(self.uses()) or is_generated or is_selected_by_theirs

    def with_uses(self, change: Callable[[Use], Use]) -> Self:
        """Return a copy in which each of `uses` is changed."""
        own = self.architecture.use
        return replace(
            self,
            use=self.use and change(self.use),
            architecture=replace(self.architecture, use=own and change(own)),
            candidates=self.candidates and tuple(c.with_uses(change) for c in self.candidates),
        )
