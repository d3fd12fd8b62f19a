"""The kinds of value that settings have, how lists of them sweep, and messages for wrong ones."""

import itertools
import math
import re
from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    PlainValidator,
    TypeAdapter,
    ValidationInfo,
    model_validator,
)

from bnnbench.core.specs import NAMED_NETWORKS, Architecture, Sigma
from bnnbench.core.wording import choices

T = TypeVar("T")

LARGEST_SEED = 2**32 - 1
MOST_RUNS = 100_000
DEEPEST = 1000
_WHOLE = "[1-9][0-9]*"


def not_boolean(value: Any) -> Any:
    """Refuse YAML's `yes` and `true`, which would pass for 1."""
    if isinstance(value, bool):
        raise ValueError("It must be a number.")
    return value


def _as_list(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


def _distinct(values: list[T]) -> list[T]:
    return [value for index, value in enumerate(values) if value not in values[:index]]


def is_built_in_network(name: Any) -> bool:
    """Whether `Architecture.parse` reads this."""
    pattern = rf"linear|{'|'.join(NAMED_NETWORKS)}|{_WHOLE}x{_WHOLE}|{_WHOLE}(-{_WHOLE})+"
    return bool(re.fullmatch(pattern, str(name)))


def _architecture(value: Any, info: ValidationInfo) -> Architecture | str:
    """Parse a network's name. One of the user's stays text until the grid is expanded."""
    own = [str(name) for name in (info.context or {}).get("architectures", ())]
    if str(value) in own:
        return str(value)
    if is_built_in_network(value):
        architecture = Architecture.parse(value)
        if architecture.depth > DEEPEST:
            raise ValueError(f"The limit is {DEEPEST:,} hidden layers.")
        return architecture
    numbers = re.findall(_WHOLE, str(value))
    guess = {1: "1x{}", 2: "{}x{}"}.get(len(numbers), "3x64").format(*numbers)
    raise ValueError(
        f"{choices(value, [*own, 'linear', *NAMED_NETWORKS, guess])[:-1]}, any other "
        "<hidden layers>x<width>, or widths such as 64-32."
    )


def _sigma(value: Any) -> Sigma:
    if value == "inferred":
        return Sigma()
    standardized = isinstance(value, dict) and list(value) == ["standardized"]
    try:
        number = float(not_boolean(value["standardized"] if standardized else value))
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
    """Require text. A name such as 2020 can be restored from a number, but `no` and 1.10 not."""
    if isinstance(value, bool) or not isinstance(value, str | int) or not str(value).strip():
        raise ValueError("It must be text. Put it in quotes.")
    return str(value)


def _path(value: Any) -> str:
    if re.search(r"[{}\n]", _text(value)):
        raise ValueError("Snakemake cannot use a path with braces or line breaks in it.")
    return str(value)


def _reference(value: Any) -> str:
    if not re.fullmatch(r"(.+\.py|[^\W\d][\w.-]*)(:[^\W\d]\w*)?", _text(value)):
        raise ValueError("It must be file.py:Name or package.module:Name.")
    return str(value)


def _threads(value: Any) -> int | None:
    if value == "auto":
        return None
    if not re.fullmatch(r"[1-9][0-9]{0,3}", str(value)):
        raise ValueError(choices(value, ["auto", "a whole number from 1"]))
    return int(value)


Count = Annotated[int, BeforeValidator(not_boolean), Field(gt=0, le=2**31)]
Positive = Annotated[float, BeforeValidator(not_boolean), Field(gt=0, allow_inf_nan=False)]
NotNegative = Annotated[float, BeforeValidator(not_boolean), Field(ge=0, allow_inf_nan=False)]
Fraction = Annotated[Positive, Field(lt=1)]
Name = Annotated[str, PlainValidator(_name)]
Text = Annotated[str, PlainValidator(_text)]
FilePath = Annotated[str, PlainValidator(_path)]
Reference = Annotated[str, PlainValidator(_reference)]
ArchitectureName = Annotated[Architecture | str, PlainValidator(_architecture)]
SigmaSetting = Annotated[Sigma, PlainValidator(_sigma)]
Threads = Annotated[int | None, PlainValidator(_threads)]
Seed = Annotated[int, BeforeValidator(not_boolean), Field(ge=0, le=LARGEST_SEED)]
Seeds = Annotated[tuple[int, ...], PlainValidator(_seeds)]
# One value or a list of them.
Axis = Annotated[list[T], Field(min_length=1), BeforeValidator(_as_list), AfterValidator(_distinct)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key, value in given.items() if isinstance(given, dict) else ():
            if key not in cls.model_fields and cls.model_config.get("extra") != "allow":
                raise UnknownKeyError(key, value, choices(key, cls.model_fields))
        return given

    def stated(self) -> dict[str, Any]:
        return {name: value for name, value in self if value is not None}


class UnknownKeyError(ValueError):
    def __init__(self, key: object, value: object, advice: str) -> None:
        super().__init__(f"There is no such key. {advice}")
        self.key, self.value = key, value


def advice_for(error: Mapping[str, Any]) -> str:
    """Word one of Pydantic's errors as a sentence."""
    context = error.get("ctx", {})
    if error["type"] == "literal_error":
        return choices(
            error["input"], re.findall(r"'([^']*)'", context["expected"]) or [context["expected"]]
        )
    if error["type"] in ("model_type", "dict_type"):
        return "It must be a mapping of `key: value` entries."
    if error["type"] == "too_short":
        return "It must have at least one entry."
    if error["type"] == "invalid-json-value":
        return "It must be a number, text, true, false or null. Put a date in quotes."
    return str(context.get("error") or error["msg"].replace("Input should", "It must") + ".")


class Variant(NamedTuple, Generic[T]):
    """One combination of the lists in a mapping."""

    value: T
    swept: tuple[tuple[str, ...], ...] = ()  # the keys that lead to each of those lists


def _size(given: Any, whole: Collection[str]) -> int:
    if isinstance(given, dict):
        return math.prod(_size(value, whole) for key, value in given.items() if key not in whole)
    return (
        sum(1 if isinstance(v, list) else _size(v, whole) for v in given)
        if isinstance(given, list)
        else 1
    )


def _combinations(given: Any, whole: Collection[str], path: tuple[str, ...]) -> list[Variant[Any]]:
    if isinstance(given, list):
        if not given:
            raise ValueError(f"The list{f' under `{path[-1]}`' if path else ''} has no entry.")
        inner = (
            [Variant(v)] if isinstance(v, list) else _combinations(v, whole, path) for v in given
        )
        own = (path,) if path else ()
        return [Variant(each.value, (*own, *each.swept)) for items in inner for each in items]
    if not isinstance(given, dict):
        return [Variant(given)]
    axes = [
        [Variant(value)] if key in whole else _combinations(value, whole, (*path, key))
        for key, value in given.items()
    ]
    return [
        Variant(
            {key: each.value for key, each in zip(given, chosen, strict=True)},
            tuple(keys for each in chosen for keys in each.swept),
        )
        for chosen in itertools.product(*axes)
    ]


def swept(
    validate: Callable[[Any], Any], lists_of: Callable[[Any], Collection[str]] = lambda given: ()
) -> PlainValidator:
    """Return a validator for which each list in a mapping is an axis, but for `lists_of` it.

    A list within a list is one value. Each combination is validated, and becomes a `Variant`.
    """

    def expand(given: Any) -> list[Variant[Any]]:
        whole = lists_of(given)
        if (size := _size(given, whole)) > MOST_RUNS:
            raise ValueError(f"That is {size:,} combinations, and the limit is {MOST_RUNS:,} runs.")
        return [
            each._replace(value=validate(each.value)) for each in _combinations(given, whole, ())
        ]

    return PlainValidator(expand)


Arguments = dict[str, JsonValue]
ParamSweep = Annotated[list[Variant[Arguments]], swept(TypeAdapter(Arguments).validate_python)]
