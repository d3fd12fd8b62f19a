"""The kinds of entry under `datasets`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, model_validator

from bnnbench.config.uses import UseSettings
from bnnbench.config.values import (
    Axis,
    Count,
    FilePath,
    Fraction,
    Name,
    NotNegative,
    Positive,
    Section,
    Seed,
    Text,
    Variant,
    swept,
)
from bnnbench.core.digests import digest, file_digest
from bnnbench.core.errors import ConfigError
from bnnbench.core.specs import (
    GeneratedDataset,
    LabelledDataset,
    OptimisationProblem,
    SuiteDataset,
    SyntheticDataset,
    TableDataset,
    TestbedProblems,
    UciDataset,
)
from bnnbench.core.support import parse_support
from bnnbench.core.wording import choices, listing
from bnnbench.datasets.kinds import copy_digest, files_in_copy
from bnnbench.datasets.labelled.catalogue import optional_sets
from bnnbench.datasets.openml import fetch_openml, openml_path
from bnnbench.datasets.problems import FIRST_ROWS, FUNCTIONS
from bnnbench.datasets.synthetic import DIMENSIONS
from bnnbench.datasets.uci import UCI_SETS


class _Entry(Section):
    label: Text | None = None  # in captions
    short_name: Name | None = None  # in the names of models

    def fields(self) -> dict[str, Any]:
        """Return the stated keys that describe the data."""
        return {k: v for k, v in self.stated().items() if k not in _Entry.model_fields}


class SyntheticSettings(_Entry):
    function: Literal["sin10", "multisin", "multisin-printed", "wave", "six-points"]
    dimensions: Count
    n_train: Annotated[Count, Field(ge=2)]
    bound: Positive
    noise: NotNegative
    noise_shape: Literal["gaussian", "heavy-tailed", "input-dependent", "contaminated"] = "gaussian"
    n_test: Count = 5000
    seed: Seed = 0

    @model_validator(mode="after")
    def _check_dimensions(self) -> Self:
        least, most = DIMENSIONS[self.function]
        if not least <= self.dimensions <= (most or self.dimensions):
            needed = f"exactly {least}" if most else f"at least {least}"
            raise ValueError(f"{self.function} needs `dimensions` to be {needed}.")
        if self.function == "six-points" and self.n_train != 6:
            raise ValueError("six-points needs `n_train` to be 6.")
        return self

    def resolve(self, key: str) -> SyntheticDataset:
        return SyntheticDataset(**{k: v for k, v in self.fields().items() if v != "gaussian"})


@contextmanager
def _reading(key: str, path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ConfigError(
            f"{key} = {path!r}: {error.strerror}. A path is relative to the working folder, "
            f"{Path.cwd()}."
        ) from None


def _code(value: Any) -> Any:
    return repr(value) if isinstance(value, float) else value


class TableSettings(_Entry):
    path: FilePath
    target: Text | None = None
    features: Axis[Text] | None = None
    drop: Axis[Text] | None = None
    categorical: Axis[Text] | None = None
    sheet: Text | None = None
    decimal: Literal[".", ","] | None = None
    header: bool | None = None
    missing: Literal["median", "drop", "error"] | None = None
    missing_codes: Axis[Annotated[Text, BeforeValidator(_code)]] | None = None
    test_fraction: Fraction | None = None
    test: FilePath | None = None
    group: Text | None = None
    gap: Text | None = None
    time: Text | None = None
    task: Literal["regression", "classes"] | None = None
    support: Annotated[Any, BeforeValidator(parse_support)] = None
    one_hot_up_to: Count | None = None
    split: Literal["random"] | None = None
    date_order: Literal["dmy", "mdy", "ymd"] | None = None
    not_missing: Axis[Annotated[Text, BeforeValidator(_code)]] | None = None

    @model_validator(mode="after")
    def _check_split(self) -> Self:
        for rivals in (("test", "group", "gap", "time", "split"), ("test", "test_fraction")):
            if len(given := [f"`{name}`" for name in rivals if name in self.stated()]) > 1:
                raise ValueError(f"{listing(given)} each say how to split the rows. Keep one.")
        return self

    def resolve(self, key: str) -> TableDataset:
        files = {name: path for name in ("path", "test") if (path := getattr(self, name))}
        fields: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in self.fields().items()
            if name not in (*files, "target", "task")
        }
        contents = []
        for name, path in files.items():
            with _reading(f"{key}.{name}", path):
                contents.append(file_digest(Path(path).expanduser()))
        spec = TableDataset(
            path=str(Path(self.path).expanduser()),
            test_path=self.test and str(Path(self.test).expanduser()),
            content=digest(*contents),
            target=self.target,
            **fields,
        )
        if self.task == "regression":
            return spec
        from bnnbench.datasets.tables.loading import find_classes  # loads pandas

        classes = find_classes(spec, is_stated=bool(self.task))
        if classes and spec.support:
            raise ConfigError(
                f"{key}.support is for numbers, but the target has labels. Remove it."
            )
        return replace(spec, classes=classes)


class UciSettings(_Entry):
    uci: Literal[
        "boston",
        "concrete",
        "energy",
        "kin8nm",
        "naval",
        "power",
        "protein",
        "wine",
        "yacht",
        "song",
    ]
    train_fraction: Annotated[Fraction, Field(ge=0.05, le=0.99)] = 0.9
    gap: bool = False

    def resolve(self, key: str) -> UciDataset:
        if self.gap and "train_fraction" in self.model_fields_set:
            raise ConfigError(f"{key}: A gap split trains on two thirds. Remove `train_fraction`.")
        return UciDataset(self.uci, self.train_fraction, self.gap or None)


class SuiteSettings(_Entry):
    suite: Literal["density", "arena"]
    table: Text
    rows: Annotated[Count, Field(ge=20)] = 1000

    def resolve(self, key: str) -> SuiteDataset:
        from bnnbench.datasets import suite

        if self.table not in (known := suite.tables_of(self.suite)):
            raise ConfigError(f"{key}.table = {self.table!r}: {choices(self.table, known)}")
        if self.suite == "arena" and "rows" in self.model_fields_set:
            raise ConfigError(f"{key}: A table of the arena keeps all its rows. Remove `rows`.")
        return suite.built_in(
            self.suite, self.table, self.rows if self.suite == "density" else None
        )


class OpenMLSettings(TableSettings):
    """A dataset of OpenML's is a table like any other, once it is fetched."""

    openml: Count
    path: None = None  # type: ignore[assignment]

    def fetched(self, key: str, data_dir: Path) -> TableDataset:
        path = fetch_openml(openml_path("data", self.openml, data_dir))
        own: Any = {name: getattr(self, name) for name in self.model_fields_set - {"openml"}}
        return TableSettings.model_construct(**own | {"path": str(path)}).resolve(key)


class TaskSettings(_Entry):
    openml_task: Count

    def fetched(self, key: str, data_dir: Path) -> SuiteDataset:
        from bnnbench.datasets.suite import of_task

        path = fetch_openml(openml_path("task", self.openml_task, data_dir))
        return of_task(self.openml_task, path)


class TestbedSettings(_Entry):
    testbed: Literal["independent", "dyadic"]
    dimensions: Annotated[Count, Field(le=10_000)]
    rows: Axis[Annotated[Count, Field(le=10**6)]]
    temperatures: Axis[Annotated[Positive, Field(ge=1e-4, le=100)]] = [0.01, 0.1, 0.5]  # noqa: RUF012

    def resolve(self, key: str) -> TestbedProblems:
        sizes = tuple(self.rows), tuple(self.temperatures)
        return TestbedProblems(self.dimensions, *sizes, is_dyadic=self.testbed == "dyadic")


class OptimisationSettings(_Entry):
    optimise: Text
    goal: Literal["minimize", "maximize"] = "minimize"
    rounds: Annotated[Count, Field(le=1000)] = 10
    batch: Annotated[Count, Field(le=100)] = 10

    def resolve(self, key: str) -> OptimisationProblem:
        name, rows = self.optimise, FIRST_ROWS + self.rounds * self.batch
        if name not in (known := [*FUNCTIONS, *UCI_SETS]):
            raise ConfigError(f"{key}.optimise = {name!r}: {choices(name, known)}")
        if name in FUNCTIONS and self.goal == "maximize":
            raise ConfigError(f"{key}: {name} is minimised. Remove `goal`.")
        if name in UCI_SETS and rows > UCI_SETS[name].rows / 2:
            raise ConfigError(f"{key} measures over half of {name}'s rows. Lower `rounds`.")
        return OptimisationProblem(name, self.rounds, self.batch, self.goal == "maximize")


class Copy(NamedTuple):
    path: str
    content: str


def _copy(key: str, path: str) -> Copy:
    location = str(Path(path).expanduser())
    files = files_in_copy(location)
    if not files:
        raise ConfigError(
            f"{key} = {path!r}: This folder has no IDX file, such as t10k-images-idx3-ubyte.gz. "
            "Name the folder that holds them, or the archive or CSV file itself."
        )
    with _reading(key, path):
        return Copy(location, copy_digest(*files))


class LabelledSettings(_Entry):
    benchmark: Literal["fashion", "cifar10", "imdb"]
    train_rows: Annotated[Count, Field(ge=2)] | None = None
    source: FilePath | None = None
    others: dict[Text, FilePath] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_others(self) -> Self:
        for name in self.others.keys() - set(known := optional_sets(self.benchmark)):
            raise ValueError(f"`others` has no set {name!r}. {choices(name, known)}")
        return self

    def resolve(self, key: str) -> LabelledDataset:
        """Return the dataset without its other inputs, which do not affect training."""
        source = _copy(f"{key}.source", self.source) if self.source else ()
        return LabelledDataset(self.benchmark, self.train_rows, *source)

    def own_copies(self, key: str) -> dict[str, Copy]:
        return {name: _copy(f"{key}.others.{name}", path) for name, path in self.others.items()}


class GeneratedSettings(UseSettings, _Entry):
    def resolve(self, key: str) -> GeneratedDataset:
        return GeneratedDataset(self.resolve_use(key, offered=("seed",)))


# Each kind, by the key that only it has.
KINDS: dict[str, type[Section]] = {
    "function": SyntheticSettings,
    "path": TableSettings,
    "uci": UciSettings,
    "suite": SuiteSettings,
    "openml": OpenMLSettings,
    "openml_task": TaskSettings,
    "benchmark": LabelledSettings,
    "testbed": TestbedSettings,
    "optimise": OptimisationSettings,
    "use": GeneratedSettings,
}


def _dataset(given: Any) -> Section:
    """Validate an entry as the kind that its keys suggest, which gives the best message."""
    if not isinstance(given, dict):
        raise ValueError("It must be a mapping, such as {path: data.csv, target: y}.")
    key = max(KINDS, key=lambda key: (key in given, len(KINDS[key].model_fields.keys() & given)))
    return KINDS[key].model_validate(given)


DatasetSettings = (
    SyntheticSettings
    | OpenMLSettings
    | TableSettings
    | UciSettings
    | SuiteSettings
    | TaskSettings
    | LabelledSettings
    | GeneratedSettings
    | TestbedSettings
    | OptimisationSettings
)
_NOT_AXES = (
    "features",
    "drop",
    "categorical",
    "missing_codes",
    "not_missing",
    "support",
)


def _lists_of(given: Any) -> tuple[str, ...]:
    """Return the keys of an entry whose lists are one value each, and so no axes."""
    is_testbed = isinstance(given, dict) and "testbed" in given
    return ("rows", "temperatures") if is_testbed else _NOT_AXES


DatasetSweep = Annotated[list[Variant[DatasetSettings]], swept(_dataset, _lists_of)]
