"""Entries with `use:`: loading the user's definition, and checking its params before any job."""

import inspect
import operator
import re
import typing
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from types import UnionType
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, PydanticUserError, TypeAdapter, ValidationError

from bnnbench.config.values import Arguments, Reference, Section, Text, advice_for, not_boolean
from bnnbench.core.errors import ConfigError, UserCodeError
from bnnbench.core.fingerprints import surroundings_digest, user_digest
from bnnbench.core.specs import Params, Use
from bnnbench.core.usercode import load, type_hints
from bnnbench.core.wording import choices, listing

SCALARS = (bool, int, float, str, type(None))


def _as_number(value: Any) -> Any:
    """Convert text that is a number: YAML reads 1e-3 as text, and --config reads all so."""
    if isinstance(value, list):
        return [_as_number(item) for item in value]
    if isinstance(value, dict):
        return {key: _as_number(item) for key, item in value.items()}
    if isinstance(value, str) and re.fullmatch(r"-?(0|[1-9]\d*|\d*\.\d*)(e[-+]?\d+)?", value, re.I):
        with suppress(ValueError):
            return int(value) if value.lstrip("-").isdecimal() else float(value)
    return value


@dataclass
class Signature:
    """The params of a class or a function: its arguments past those that bnnbench gives."""

    target: Callable[..., Any]
    given: int = 0
    offered: tuple[str, ...] = ()  # those that bnnbench gives by name, if they are wanted
    arguments: dict[str, inspect.Parameter] = field(init=False)

    def __post_init__(self) -> None:
        every = list(inspect.signature(self.target).parameters.values())
        self.takes_any = any(each.kind is each.VAR_KEYWORD for each in every)
        named = [each for each in every if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
        self.arguments = {each.name: each for each in named[self.given :]}

    @property
    def defaults(self) -> dict[str, Any]:
        return {
            n: each.default for n, each in self.arguments.items() if each.default is not each.empty
        }

    def takes(self, name: str) -> bool:
        return self.takes_any or name in self.arguments

    @cached_property
    def _types(self) -> dict[str, TypeAdapter[Any]]:
        """A checker for each annotation that allows one, with any limits in a field's metadata."""
        fields, hints = getattr(self.target, "__dataclass_fields__", {}), type_hints(self.target)
        types: dict[str, TypeAdapter[Any]] = {}
        for name in self.arguments.keys() & hints:
            limits = fields[name].metadata if name in fields else {}
            is_union = typing.get_origin(hints[name]) in (typing.Union, UnionType)
            options = typing.get_args(hints[name]) if is_union else [hints[name]]
            bounds = Field(**{k: v for k, v in limits.items() if k in ("gt", "ge", "lt", "le")})
            checked = tuple(
                Annotated[kind, bounds, BeforeValidator(not_boolean)]
                if kind in (int, float)
                else kind
                for kind in options
            )
            with suppress(PydanticUserError):
                union: Any = reduce(operator.or_, checked)
                types[name] = TypeAdapter(union)
        return types

    def _value(self, key: str, name: str, value: Any) -> Any:
        if name not in self._types or not isinstance(value, SCALARS):
            # Text in place of text stays so, unless it is the 1e-3 that YAML takes for text.
            is_text = isinstance(self.defaults.get(name), str) and isinstance(value, str)
            return value if is_text and "e" not in value.lower() else _as_number(value)
        if value is None and self.defaults.get(name, ...) is None:
            return None
        problems = []
        for reading in (_as_number(value), value):  # text that looks like a number may be text
            try:
                checked = self._types[name].validate_python(reading)
                return checked if type(checked) in SCALARS else value
            except ValidationError as errors:
                problems += errors.errors()
        raise ConfigError(f"{key} = {value!r}: {advice_for(problems[0])}")

    def checked(self, key: str, subject: str, params: Arguments) -> Params:
        """Return params as their annotations have them. `key` is where they were written."""
        for name, value in params.items():
            if not self.takes(name):
                advice = choices(name, self.arguments) if self.arguments else "It has none."
                raise ConfigError(
                    f"{key}.{name} = {value!r}: {subject} has no such param. {advice}"
                )
        return Params({n: self._value(f"{key}.{n}", n, value) for n, value in params.items()})

    def require(self, key: str, subject: str, params: Params) -> None:
        """Refuse params that leave out an argument which has no default."""
        if missing := [
            n for n in self.arguments if n not in (*params, *self.defaults, *self.offered)
        ]:
            raise ConfigError(f"{key}: {subject} needs {listing(missing)}. Give it under `params`.")


@dataclass(frozen=True)
class Definition:
    """The class or function that `use:` names, or the reason why it could not be loaded."""

    use: Use
    signature: Signature | None = None

    @classmethod
    def load(
        cls,
        reference: str,
        given: int = 0,
        offered: tuple[str, ...] = (),
    ) -> Self:
        try:
            if not callable(target := load(reference)):
                raise UserCodeError(
                    f"{reference} is not a class or a function. Name one, as in file.py:Name."
                )
            use = Use(
                reference, user_digest(reference), surroundings=surroundings_digest(reference)
            )
            return cls(use, Signature(target, given, offered))
        except UserCodeError as error:
            return cls(Use(reference, failure=str(error)))


class UseSettings(Section):
    """An entry of the user's under `datasets`, `architectures` or `metrics`."""

    use: Reference
    params: Arguments = Field(default_factory=dict)
    label: Text | None = None

    def resolve_use(self, key: str, given: int = 0, offered: tuple[str, ...] = ()) -> Use:
        """Load the function, to which bnnbench passes its first `given` arguments and `offered`."""
        found = Definition.load(self.use, given=given, offered=offered)
        if not found.signature:
            return replace(found.use, params=Params(self.params))
        params = found.signature.checked(f"{key}.params", self.use, self.params)
        found.signature.require(key, self.use, params)
        return replace(found.use, params=params)
