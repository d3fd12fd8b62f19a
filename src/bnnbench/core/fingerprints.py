"""Digests of code, so that a result is made again when its numbers could change, and only then.

A digest covers some definitions and all that they can reach, found by reading the source and
running none of it. Comments, docstrings and the wording of messages are left out. A method of one
of bnnbench's classes counts once its name is mentioned by code that counts. A module counts with
whatever it does when imported, and an installed package with its version.

Of the user's code, only the file that is named is read. `reads` records the others.
"""

import ast
import os
import re
import sys
from collections import defaultdict
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from bnnbench.core.definitions import (
    BY_COMPUTED_NAME,
    Module,
    our_module,
    parsed,
    piece_of,
)
from bnnbench.core.digests import PACKAGE, digest, files_digest
from bnnbench.core.errors import StoreError, UserCodeError
from bnnbench.core.files import cache_folder, write_atomically
from bnnbench.core.specs import Use
from bnnbench.core.usercode import load, parse, source_file

# These carry numbers about, or word messages, but cannot change a result.
_NEUTRAL = re.compile(
    r"bnnbench\.(core\.(errors|wording|files|usercode)|.*\.(cache|registry)|store\..*)"
)
# A user's code leans on these as bnnbench's does, and their versions differ between machines.
_STACK = {"bnnbench", "numba", "numpy", "pandas", "pyro", "scipy", "torch", "xarray"}
CHANGED = (
    "has changed since this command made its plan, so this job did not run. Give the same command "
    "again, to plan for what is there now."
)
_LOOKS_AROUND = re.compile(rb"__file__|import_module|__import__|importlib")


@cache
def _distributions() -> Any:
    from importlib.metadata import packages_distributions  # slow, and built-in methods do without

    return packages_distributions()


def _users_module(file: Path) -> Module:
    return parsed("", file, file.read_bytes())


class _Reach:
    """The code that some definitions depend on, within bnnbench or within the user's file."""

    def __init__(self, ours: bool, with_prose: bool) -> None:
        self.ours, self._with_prose = ours, with_prose
        self.digests: set[tuple[str, str]] = set()
        self._seen: set[Any] = set()
        self._words = {"__call__"}
        self._unmentioned: dict[str, list[tuple[Module, ast.stmt]]] = defaultdict(list)
        self._waiting: list[tuple[Module, ast.stmt]] = []
        self._in_order: list[tuple[int, int, str]] = []  # the user's statements whose order counts

    def _is_new(self, *key: Any) -> bool:
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new

    def _record(self, module: Module, content: str) -> None:
        if module.is_ours == self.ours:
            self.digests.add((module.name, content))

    def _version(self, package: str) -> None:
        if not self.ours and package not in sys.stdlib_module_names and self._is_new(package):
            from importlib.metadata import version

            self.digests |= {(name, version(name)) for name in _distributions().get(package, ())}

    def _module(self, path: tuple[str, ...]) -> Module | None:
        is_neutral = _NEUTRAL.fullmatch(".".join(path)) and not self._with_prose
        return our_module(path) if path[0] == "bnnbench" and self.ours and not is_neutral else None

    def _follow(self, path: tuple[str, ...]) -> None:
        """Reach what an absolute dotted path names."""
        if not path or not self._is_new(path):
            return
        if path[0] not in _STACK:
            self._version(path[0])
        for end in range(len(path), 0, -1):
            if module := self._module(path[:end]):
                self._reach(module, path[end:])
                return

    def _reach(self, module: Module, path: tuple[str, ...]) -> None:
        """Reach a name as this module sees it; with no name, all of the module."""
        if not self._is_new(module, path):
            return
        if self._is_new(module):
            self._waiting += [(module, node) for node in module.effects]
        if not path:
            for name in filter(None, [*module.definitions, *module.imports]):
                self._reach(module, (name,))
            return
        name, rest = path[0], path[1:]
        self._waiting += [(module, node) for node in module.definitions.get(name, ())]
        for origin in module.imports.get(name, ()):
            self._record(module, f"{name} = {'.'.join(origin)}")
            if not module.is_ours or origin[0] == "bnnbench":
                self._follow((*origin, *rest))
        for origin in module.imports.get("*", ()):
            self._record(module, ".".join(origin))
            self._follow((*origin[:-1], *path))

    def add(self, reference: str) -> None:
        source, name = parse(reference)
        path, dotted = tuple(filter(None, [name])), tuple(source.split("."))
        file = None if dotted[0] == "bnnbench" else source_file(reference)
        if file:
            self._reach(_users_module(file), path)
        elif not self.ours:
            self.digests.add(("installed", source))
        if not source.endswith(".py"):
            self._version(dotted[0])
            self._follow((*dotted, *path))
        while self._waiting:
            self._take(*self._waiting.pop())
        if self._in_order and not self.ours:
            self.digests.add(("", digest([content for *_, content in sorted(self._in_order)])))

    def _take(self, module: Module, node: ast.stmt) -> None:
        if not self._is_new(node):
            return
        piece = piece_of(node, module.is_ours and not self._with_prose)
        self._record(module, piece.digest)
        if not module.is_ours:
            if len(module.definitions.get(getattr(node, "name", ""), ())) != 1:
                self._in_order.append((node.lineno, node.col_offset, piece.digest))
            if BY_COMPUTED_NAME & {*map(".".join, piece.paths), *(piece.words - {"eval"})}:
                self._reach(module, ())
        for word in piece.words - self._words:
            self._waiting += self._unmentioned.pop(word, [])
        self._words |= piece.words
        for member in module.members.get(node, ()):
            is_implicit = member.name.startswith("__") and member.name != "__str__"
            counts = is_implicit or member.name in self._words
            (self._waiting if counts else self._unmentioned[member.name]).append((module, member))
        for path in piece.paths:
            self._reach(module, path)


def _digest(references: tuple[str, ...], ours: bool, with_prose: bool = False) -> str:
    reach = _Reach(ours, with_prose)
    for reference in references:
        reach.add(reference)
    return digest(sorted(reach.digests))


def _source() -> str:
    files = sorted(PACKAGE.rglob("*.py"))
    return digest([str(file.relative_to(PACKAGE)) for file in files], files_digest(*files))


_source_at_first_use = cache(_source)


@cache
def code_digest(*references: str, with_prose: bool = False) -> str:
    """Return a digest of the part of bnnbench that these definitions, or a user's, can reach.

    `with_prose` is for code whose sentences are part of its output.
    """
    if not all(reference.startswith("bnnbench.") for reference in references):
        return _digest(references, True, with_prose)
    # Reading the source would be much of a short job's time, so each version is read once.
    name = f"digests/{digest(_source_at_first_use(), references, with_prose)}"
    with suppress(OSError, RuntimeError):  # a compute node's home may be read-only, or unknown
        return (cache_folder() / name).read_text()
    found = _digest(references, True, with_prose)
    if _source() == _source_at_first_use():
        with suppress(StoreError, RuntimeError):
            write_atomically(cache_folder() / name, found)
    return found


def user_digest(reference: str) -> str:
    """Return a digest of all that a user's definition can reach in its file, as that is now."""
    return _digest((reference,), ours=False)


def module_digests(file: Path) -> tuple[str, str]:
    """Return the digests of a whole file of the user's, and of what it can reach in bnnbench."""
    theirs = digest(user_digest(str(file)), _other_imports(file))
    return theirs, _digest((str(file),), ours=True)


def _other_imports(file: Path) -> list[str]:
    """Return what a file imports that is not installed, since importing it may have effects."""
    packages = {*sys.stdlib_module_names, *_STACK}
    paths = [path for path in _users_module(file).imports.get("", ()) if path[0] not in packages]
    return sorted(".".join(path) for path in paths if path[0] not in _distributions())


def surroundings_digest(reference: str) -> str | None:
    """Return a digest of where a user's file lies and what it imports, if it may use other files.

    Two copies of such a file may have different neighbours, so they must not share their runs.
    """
    if not (file := source_file(reference)):
        return None
    imports, looks_around = _other_imports(file), _LOOKS_AROUND.search(file.read_bytes())
    return digest(os.path.relpath(file), imports) if imports or looks_around else None


def require_as_planned(*uses: Use) -> None:
    """Refuse code that differs from the plan's, under whose digest the result will be stored."""
    for use in uses:
        if use.failure:
            raise UserCodeError(use.failure)
        load(use.reference)  # first, so that an edit in between is noticed
        if user_digest(use.reference) != use.code:
            raise UserCodeError(f"{use.reference}, or something that it uses, {CHANGED}")
