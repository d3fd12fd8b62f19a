"""YAML files of settings, read without the misreadings that YAML allows."""

import json
import re
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import yaml

from bnnbench.core.errors import ConfigError
from bnnbench.core.files import write_atomically

_MOST_LEVELS, _MOST_VALUES = 30, 200_000  # of a file, with its aliases written out


class _StrictLoader(yaml.SafeLoader):
    """Refuses what PyYAML would silently read as something else."""

    def __init__(self, stream: bytes) -> None:
        super().__init__(stream)
        self._level, self._extents = 0, dict[int, tuple[int, int]]()  # a node's values and levels

    def compose_node(self, parent: Any, index: Any) -> Any:
        mark, is_alias = self.peek_event().start_mark, self.check_event(yaml.AliasEvent)

        def require(holds: bool, problem: str) -> None:
            if not holds:
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)

        too_deep = f"it is nested more than {_MOST_LEVELS} levels deep; remove some brackets"
        require(self._level < _MOST_LEVELS, too_deep)
        self._level += 1
        node: Any = super().compose_node(parent, index)
        self._level -= 1
        if is_alias:
            require(id(node) in self._extents, "an alias is inside its own anchor; remove it")
            require(self._level + self._extents[id(node)][1] <= _MOST_LEVELS, too_deep)
            return node
        items = [] if isinstance(node, yaml.ScalarNode) else node.value
        children = chain(*items) if isinstance(node, yaml.MappingNode) else items
        values, levels = zip((0, 0), *(self._extents[id(n)] for n in children), strict=True)
        self._extents[id(node)] = 1 + sum(values), 1 + max(levels)
        too_many = f"with its aliases, it has over {_MOST_VALUES:,} values; use fewer"
        require(sum(values) <= _MOST_VALUES, too_many)
        return node

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    problem = f"the key {key.value!r} appears twice, which would hide the first"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)

    def construct_scalar(self, node: Any) -> Any:
        is_number = node.tag.endswith((":int", ":float"))
        if is_number and re.fullmatch(r"[-+]?0[0-9_]+|.*:.*", node.value):
            problem = f"YAML reads {node.value} in base 8 or 60; write a plain decimal number"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
        return super().construct_scalar(node)

    def construct_sequence(self, node: yaml.SequenceNode, deep: bool = False) -> list[Any]:
        for first, second in zip(node.value, node.value[1:], strict=False):
            touching = first.end_mark.index + 1 == second.start_mark.index
            both = f"{first.value},{second.value}"
            if touching and re.fullmatch(r"[0-9]+,0[0-9]+|0,[2-9][0-9]*", both):
                problem = f"{both} is two items; write decimals with a point, and lists with spaces"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=first.start_mark)
        return super().construct_sequence(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a file of settings, or raise an error with the line and the fix."""
    try:
        text = path.read_bytes()
        content = yaml.load(text, _StrictLoader)
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}. Check the path.") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        hint = " Replace its no-break spaces with plain ones." * ("\xa0".encode() in text)
        raise ConfigError(f"{path}, line {line}: {error.problem}.{hint}") from None
    except yaml.YAMLError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    if not text.strip() or not isinstance(content, dict | None):
        raise ConfigError(f"{path} must hold `key: value` lines, such as `preset: quick`.")
    return content or {}


def as_plain(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return settings as a file would have them, with no paths, tuples or NumPy values."""

    def convert(value: Any) -> Any:
        if not isinstance(value, Path) and not hasattr(value, "tolist"):
            raise ConfigError(f"A setting cannot be {value!r}. Name code as in 'mine.py:Ridge'.")
        return str(value) if isinstance(value, Path) else value.tolist()

    return json.loads(json.dumps(dict(settings), default=convert))


def save_config(path: Path, settings: Mapping[str, Any]) -> None:
    """Write settings as YAML without anchors, so that each part can be edited alone."""
    write_atomically(path, yaml.safe_dump(as_plain(settings), sort_keys=False, allow_unicode=True))
