"""Digests of settings and of code. They go into output paths, which is what decides reruns."""

import ast
import hashlib
import json
from functools import cache
from pathlib import Path
from typing import Any

DIGEST_LENGTH = 10
_PACKAGE = Path(__file__).parents[1]
# These carry numbers about or word messages, but cannot change a result.
_NEUTRAL = ("store", "core.errors", "core.wording", "core.specs", "core.files", "methods.registry")
_UNSTABLE_FIELDS = ("ctx", "kind", "type_comment")


def _without_none(value: Any) -> Any:
    """A setting that is added later, and left unset, keeps the digests of stored runs."""
    if isinstance(value, dict):
        return {key: _without_none(item) for key, item in value.items() if item is not None}
    return value


def digest(*values: Any) -> str:
    text = json.dumps([_without_none(value) for value in values], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:DIGEST_LENGTH]


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def canonical(node: Any) -> Any:
    """A syntax tree without docstrings, or the empty fields that differ between Pythons."""
    if isinstance(node, list):
        return [canonical(item) for item in node if not _is_docstring(item)]
    if not isinstance(node, ast.AST):
        return repr(node)
    if isinstance(node, ast.JoinedStr):  # some versions pad a format with empty strings
        return [canonical(part) for part in node.values if getattr(part, "value", None) != ""]
    fields = [(name, value) for name, value in ast.iter_fields(node) if value not in (None, [])]
    kept = {name: canonical(value) for name, value in fields if name not in _UNSTABLE_FIELDS}
    return [type(node).__name__, kept]


def _source(module: str) -> Path | None:
    package, _, name = module.partition(".")
    neutral = any(name == prefix or name.startswith(f"{prefix}.") for prefix in _NEUTRAL)
    if package != "bnnbench" or neutral:
        return None
    path = _PACKAGE.joinpath(*name.split(".")).with_suffix(".py")
    return path if name and path.exists() else None


@cache
def _inspect(path: Path) -> tuple[str, list[str]]:
    """A module's own digest, and every name in it that could be an imported module."""
    tree = ast.parse(path.read_bytes())
    imports = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            imports += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    return digest(canonical(tree)), imports


def module_digests(*roots: str) -> dict[str, str]:
    """The digest of each of these modules, and of all that they import from the package."""
    digests, waiting = {}, list(roots)
    while waiting:
        module = waiting.pop()
        if module not in digests and (path := _source(module)):
            digests[module], imports = _inspect(path)
            waiting += imports
    return digests


@cache
def code_digest(*roots: str) -> str:
    return digest(module_digests(*roots))


@cache
def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]
