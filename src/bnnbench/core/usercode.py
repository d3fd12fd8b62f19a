"""Loading what `use:` names, and reporting its failures in the user's own terms."""

import ast
import importlib
import inspect
import os
import sys
import sysconfig
import traceback
import typing
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import is_dataclass
from enum import Enum
from functools import cache, lru_cache
from pathlib import Path, PurePath
from types import ModuleType, UnionType
from typing import Any

from bnnbench.core.digests import PACKAGE
from bnnbench.core.errors import DivergedError, StoreError, UserCodeError, UserError
from bnnbench.core.specs import Use
from bnnbench.core.wording import choices

_MOST_FRAMES = 8
_names_taken: set[str] = set()  # in sys.modules, by files that were loaded here


class _Explained(UserCodeError):
    """An error in a user's code, whose message already names the file and the line."""


def parse(reference: str) -> tuple[str, str]:
    """Return the file or module, and the name in it, which is empty for the module as a whole."""
    source, _, name = reference.partition(":")
    return source, name


def is_installed(path: Path) -> bool:
    """Whether a file belongs to Python or to an installed package, and so is not the user's."""
    in_packages = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return in_packages or path.is_relative_to(Path(sysconfig.get_path("stdlib")).resolve())


def _make_importable(source: str) -> None:
    """Let a file import what lies beside it, and a module be found in the working folder."""
    folder = Path(source).expanduser().resolve().parent if source.endswith(".py") else Path.cwd()
    if str(folder) not in sys.path:
        sys.path.append(str(folder))  # last, so that a user's random.py hides nothing


def _place(file: str, line: int | None) -> str:
    path = Path(file).resolve()
    return f"{os.path.relpath(path) if path.is_relative_to(Path.cwd()) else path}, line {line}"


def _own_frames(error: BaseException) -> list[str]:
    frames = [
        f"  {_place(frame.filename, frame.lineno)}, in {frame.name}\n    {frame.line}"
        for frame in traceback.extract_tb(error.__traceback__)
        if (path := Path(frame.filename).resolve()).is_file()
        and not (is_installed(path) or path.is_relative_to(PACKAGE))
    ]
    if isinstance(error, SyntaxError) and error.filename:
        frames.append(f"  {_place(error.filename, error.lineno)}\n    {(error.text or '').strip()}")
    return frames[-_MOST_FRAMES:]


def _definition(culprit: Any) -> list[str]:
    culprit = load(culprit.reference) if isinstance(culprit, Use) else culprit
    try:
        file, (_, line) = inspect.getfile(culprit), inspect.getsourcelines(culprit)
    except (OSError, TypeError):
        return []
    return [] if Path(file).is_relative_to(PACKAGE) else [f"  defined at {_place(file, line)}"]


@contextmanager
def blamed(subject: str, culprit: Any = None) -> Iterator[None]:
    """Turn any failure into one message, with the user's frames and no others.

    A failure outside those frames, such as a check of what they returned, points at `culprit`.
    """
    try:
        yield
    except (_Explained, DivergedError, StoreError):
        raise
    except (Exception, SystemExit) as error:
        cause = error.msg if isinstance(error, SyntaxError) else str(error)
        cause = cause if isinstance(error, UserError) else f"{type(error).__name__}: {cause}"
        if isinstance(error, ModuleNotFoundError):
            cause += f". Check its name, or install it for {sys.executable}."
        elif isinstance(error, ImportError) and "relative import" in cause:
            cause += ". Name a file of a package as a module: package.module:Name."
        lines = _own_frames(error) or _definition(culprit)
        raise _Explained("\n".join([f"{subject}: {cause}", *lines])) from None


def _is_found_as(name: str, path: Path) -> bool:
    """Whether importing this name now would give that file. Nothing is imported."""
    found = next(filter(None, (finder.find_spec(name, None) for finder in sys.meta_path)), None)
    return bool(found and found.origin and Path(found.origin).resolve() == path.resolve())


def _require_own_neighbours(path: Path, tree: ast.Module) -> None:
    """Refuse a file that imports a neighbour which another module of that name would hide."""
    names = [a.name for n in ast.walk(tree) if isinstance(n, ast.Import) for a in n.names]
    names += [n.module or "" for n in ast.walk(tree) if isinstance(n, ast.ImportFrom)]
    for name in {name.partition(".")[0] for name in names} - {path.stem, ""}:
        files = [path.parent / f"{name}.py", path.parent / name / "__init__.py"]
        if (here := list(filter(Path.is_file, files))) and not any(
            _is_found_as(name, file) for file in here
        ):
            raise UserCodeError(
                f"`import {name}` would not give {here[0]}, since another module has that name. "
                "Rename yours."
            )


@cache
def _import_file(path: Path, content: bytes) -> ModuleType:
    """Import a file, and again whenever its content differs, so that a notebook sees an edit.

    It gets its own name where that hides nothing, so that worker processes can import it too.
    """
    _require_own_neighbours(path, tree := ast.parse(content, path))
    is_free = path.stem not in sys.modules or path.stem in _names_taken
    if is_free and _is_found_as(name := path.stem, path):
        _names_taken.add(name)
    else:
        name = f"bnnbench_user_{len(sys.modules)}_{path.stem.replace('.', '_')}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    try:
        exec(compile(tree, path, "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return module


def _import(source: str) -> ModuleType:
    _make_importable(source)
    if not source.endswith(".py"):
        return importlib.import_module(source)
    path = Path(source).expanduser().resolve()
    if not path.is_file():
        raise UserCodeError(
            f"There is no file {source}. A path is relative to the working folder, {Path.cwd()}."
        )
    return _import_file(path, path.read_bytes())


def load(reference: str) -> Any:
    """Return the object that a reference names. This runs code, so only the user may name it."""
    source, name = parse(reference)
    # Cached bytecode is dated to the second, so it could hide an edit that the digest has seen.
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        with blamed(f"{reference} cannot be loaded"):
            module = _import(source)
            if name and not hasattr(module, name):
                public = [n for n, v in vars(module).items() if callable(v) and n[0] != "_"]
                raise UserCodeError(f"{source} has no {name!r}. {choices(name, public)}")
            return getattr(module, name) if name else module
    finally:
        sys.dont_write_bytecode = before


def source_file(reference: str) -> Path | None:
    """Return the user's Python file that a reference names, or None for an installed module."""
    source, _ = parse(reference)
    name = source if source.endswith(".py") else getattr(load(source), "__file__", None) or ""
    path = Path(name).expanduser().resolve()
    is_own = source.endswith(".py") or (path.suffix == ".py" and not is_installed(path))
    return path if is_own else None


_method_signature = lru_cache(inspect.signature)  # each call of `predict` asks again


def takes(function: Any, name: str) -> bool:
    """Whether a callable has an argument of that name."""
    try:
        if inspect.ismethod(function):
            return name in _method_signature(function.__func__).parameters
        return name in inspect.signature(function).parameters
    except (TypeError, ValueError):
        return False


def type_hints(target: Any) -> dict[str, Any]:
    """Return the types of a function's or a constructor's arguments, if they can be evaluated."""
    is_plain_class = isinstance(target, type) and not is_dataclass(target)
    with suppress(Exception):
        return typing.get_type_hints(target.__init__ if is_plain_class else target)
    return {}


def as_arguments(target: Any, params: dict[str, Any]) -> dict[str, Any]:
    """Copy params for the user's code, which may change them, with the enums and paths it takes."""
    arguments, hints = deepcopy(dict(params)), type_hints(target)
    for name, value in params.items():
        kinds: list[Any] = [hints.get(name)]
        if typing.get_origin(kinds[0]) in (typing.Union, UnionType):
            kinds = [kind for kind in typing.get_args(kinds[0]) if kind is not type(None)]
        is_convertible = isinstance(kinds[0], type) and issubclass(kinds[0], Enum | PurePath)
        if is_convertible and len(kinds) == 1 and value is not None:
            arguments[name] = kinds[0](value)
    return arguments


@contextmanager
def calling(use: Use, *arguments: Any, **offered: Any) -> Iterator[Any]:
    """Yield what a user's function returns. It is blamed if the call or the block fails.

    It gets `arguments`, its params, and those of `offered` that it takes.
    """
    function = load(use.reference)
    wanted = {name: value for name, value in offered.items() if takes(function, name)}
    with blamed(f"{use.reference} failed", function):
        yield function(*arguments, **wanted | as_arguments(function, use.params))
