"""The kinds of value that settings have, each with a message for when it is wrong."""

import re
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    model_validator,
)

from bnnbench.core.specs import NAMED_NETWORKS, Architecture, Sigma
from bnnbench.core.wording import choices

T = TypeVar("T")

LARGEST_SEED = 2**32 - 1
MOST_RUNS = 100_000
DEEPEST = 1000


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):  # YAML's `yes` and `true` would pass for 1
        raise ValueError("It must be a number.")
    return value


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _distinct(values: list[T]) -> list[T]:
    return [value for index, value in enumerate(values) if value not in values[:index]]


def _architecture(value: Any) -> Architecture:
    if value in ("linear", *NAMED_NETWORKS) or re.fullmatch(r"[1-9][0-9]*x[1-9][0-9]*", str(value)):
        architecture = Architecture.parse(value)
        if architecture.depth > DEEPEST:
            raise ValueError(f"The limit is {DEEPEST:,} hidden layers.")
        return architecture
    numbers = re.findall(r"[1-9][0-9]*", str(value))
    examples = ["linear", *NAMED_NETWORKS, "x".join(numbers) if len(numbers) == 2 else "3x64"]
    raise ValueError(f"{choices(value, examples)[:-1]}, or any other <hidden layers>x<width>.")


def _sigma(value: Any) -> Sigma:
    if value == "inferred":
        return Sigma()
    standardized = isinstance(value, dict) and list(value) == ["standardized"]
    try:
        number = float(_not_boolean(value["standardized"] if standardized else value))
    except (TypeError, ValueError):
        forms = ["inferred", "a number above 0", "{standardized: a number above 0}"]
        raise ValueError(choices(value, forms)) from None
    if not 0 < number < float("inf"):
        raise ValueError("σ must be a finite number greater than 0, or 'inferred'.")
    return Sigma(number, standardized)


def _seeds(value: Any) -> tuple[int, ...]:
    def whole(number: Any) -> int:
        if not re.fullmatch(r"[0-9]+", str(number)):
            raise ValueError("It must be a count of at least 1, or a list of whole numbers from 0.")
        return int(number)

    if not isinstance(value, list) and whole(value) > MOST_RUNS:
        raise ValueError(
            f"The limit is {MOST_RUNS:,} runs. For one seed of that number, write a list."
        )
    seeds = tuple(
        dict.fromkeys(map(whole, value)) if isinstance(value, list) else range(whole(value))
    )
    if not seeds:
        raise ValueError("There must be at least 1 seed: give a count, or a list such as [0, 1].")
    if max(seeds) > LARGEST_SEED:
        raise ValueError(f"A seed must be at most {LARGEST_SEED}.")
    return seeds


def _name(value: Any) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,79}", str(value)):
        raise ValueError(
            "A name becomes a file name: use up to 80 letters, digits, '.', '-' and '_', "
            "starting with a letter or digit."
        )
    return str(value)


def _text(value: Any) -> str:
    """YAML reads a column named 2020 as a number, which is safe to undo. `no` and 1.10 are not."""
    if isinstance(value, bool) or not isinstance(value, str | int) or not str(value).strip():
        raise ValueError("It must be text. Put it in quotes.")
    return str(value)


def _path(value: Any) -> str:
    if re.search(r"[{}\n]", _text(value)):
        raise ValueError("Snakemake cannot use a path with braces or line breaks in it.")
    return str(value)


def _threads(value: Any) -> int | None:
    if value == "auto":
        return None
    if not re.fullmatch(r"[1-9][0-9]{0,3}", str(value)):
        raise ValueError(choices(value, ["auto", "a whole number from 1"]))
    return int(value)


Count = Annotated[int, BeforeValidator(_not_boolean), Field(gt=0, le=2**31)]
Positive = Annotated[float, BeforeValidator(_not_boolean), Field(gt=0, allow_inf_nan=False)]
NotNegative = Annotated[float, BeforeValidator(_not_boolean), Field(ge=0, allow_inf_nan=False)]
Fraction = Annotated[Positive, Field(lt=1)]
Name = Annotated[str, PlainValidator(_name)]
Text = Annotated[str, PlainValidator(_text)]
FilePath = Annotated[str, PlainValidator(_path)]
ArchitectureName = Annotated[Architecture, PlainValidator(_architecture)]
SigmaSetting = Annotated[Sigma, PlainValidator(_sigma)]
Threads = Annotated[int | None, PlainValidator(_threads)]
Seed = Annotated[int, BeforeValidator(_not_boolean), Field(ge=0, le=LARGEST_SEED)]
Seeds = Annotated[tuple[int, ...], PlainValidator(_seeds)]
# One value or a list of them.
Axis = Annotated[list[T], Field(min_length=1), BeforeValidator(_as_list), AfterValidator(_distinct)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key, value in given.items() if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise UnknownKeyError(key, value, choices(key, cls.model_fields))
        return given

    def stated(self) -> dict[str, Any]:
        return {name: value for name, value in self if value is not None}


class UnknownKeyError(ValueError):
    def __init__(self, key: object, value: object, advice: str) -> None:
        super().__init__(f"There is no such key. {advice}")
        self.key, self.value = key, value
