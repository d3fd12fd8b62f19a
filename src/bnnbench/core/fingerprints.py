"""Digests of code, so that a result is made again when its numbers could change, and only then.

A digest covers some definitions and all that they can reach, found by reading the source and
running none of it. Comments, docstrings and the wording of messages are left out. A method of one
of bnnbench's classes counts once its name is mentioned by code that counts. A module counts with
whatever it does when imported, and an installed package with its version.
"""

import ast
import re
import sys
from collections import defaultdict
from functools import cache, cached_property
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from bnnbench.core.digests import PACKAGE, digest, files_digest
from bnnbench.core.usercode import find_module, is_installed, make_importable, parse

# These carry numbers about, or word messages, but cannot change a result.
_NEUTRAL = re.compile(
    r"bnnbench\.(core\.(errors|wording|files|usercode)|.*\.(cache|registry)|store\..*)"
)
# A user's code leans on these as bnnbench's does, and their versions differ between machines.
_STACK = {"bnnbench", "numba", "numpy", "pandas", "pyro", "scipy", "torch", "xarray"}
_UNSTABLE_FIELDS = {"ctx", "kind", "type_comment"}
# Any other decorator may register its function somewhere, which then needs no mention.
_PURE_DECORATORS = re.compile(
    r"(\w+\.)*"
    r"(dataclass|(lru_)?cache|contextmanager|wraps|no_grad|inference_mode|compile|n?jit)\b.*"
)
# Code that uses these can reach any definition of its module without naming it.
_BY_COMPUTED_NAME = {
    "globals",
    "eval",
    "exec",
    "sys.modules",
    "__subclasses__",
    "__init_subclass__",
}
_PLAIN_BASES = re.compile(r"NamedTuple|Protocol|ABC")
# A sentence; or the name of an engine's part, which counts for the runs that could use it.
_NO_NUMBER = re.compile(r"[^|\\]*\b[A-Za-z]+ [a-z]+ [a-z]+\b[^|\\]*|bnnbench\.[\w.]+:\w+")
_Function = ast.FunctionDef | ast.AsyncFunctionDef


class _Piece:
    """A statement, or one method of a class, as far as it can affect a number."""

    def __init__(self, statement: ast.stmt, ignores_prose: bool) -> None:
        self.paths: set[tuple[str, ...]] = set()  # a.b.c for each name that it uses
        self.words: set[str] = set()  # the attributes that it could look up
        self._ignores_prose, self._tokens = ignores_prose, list[str]()
        self._read(statement, is_raised=False)
        self.digest = digest(" ".join(self._tokens))

    def _is_message(self, node: Any, is_raised: bool) -> bool:
        parts = getattr(node, "values", [node])
        texts = [p.value for p in parts if type(p) is ast.Constant and type(p.value) is str]
        is_prose = self._ignores_prose and _NO_NUMBER.fullmatch("x".join(texts))
        return bool(any(texts) and (is_raised or is_prose))

    def _read(self, node: Any, is_raised: bool) -> None:
        """Write out the syntax tree, without what differs between Pythons."""
        kind, emit = type(node), self._tokens.append
        if kind in (ast.Name, ast.Attribute) and (path := _dotted(node)):
            self.paths.add(path)
            self.words.update(path[1:])
            emit(".".join(path))
        elif kind in (ast.Constant, ast.JoinedStr) and self._is_message(node, is_raised):
            emit("(message)")
        elif kind is ast.Constant:
            emit(repr(node.value))
        elif not hasattr(node, "_fields"):
            emit(repr(node))
        else:
            if kind is ast.Attribute:
                self.words.add(node.attr)
            elif kind is ast.FunctionDef and node.name in _BY_COMPUTED_NAME:
                self.paths.add((node.name,))
            elif kind is ast.Call:  # such as getattr
                self.words.update(str(a.value) for a in node.args if type(a) is ast.Constant)
            emit(f"({kind.__name__}")
            for name in node._fields:
                value: Any = getattr(node, name, None)
                if type(value) is list:
                    value = [
                        item for item in value if not _is_inert(item, kind, self._ignores_prose)
                    ]
                if value is not None and value != [] and name not in _UNSTABLE_FIELDS:
                    emit(f"{name}:")
                    for item in value if type(value) is list else (value,):
                        self._read(item, is_raised or kind is ast.Raise)
            emit(")")


def _dotted(node: Any) -> tuple[str, ...]:
    if type(node) is ast.Attribute and (owner := _dotted(node.value)):
        return (*owner, node.attr)
    return (node.id,) if type(node) is ast.Name else ()


def _is_inert(node: Any, parent: type = ast.Module, is_ours: bool = False) -> bool:
    """A docstring, a line for the log, or the empty text with which some Pythons pad a format."""
    if parent is ast.JoinedStr:
        return getattr(node, "value", None) == ""
    if type(node) is not ast.Expr:
        return False
    is_logged = type(node.value) is ast.Call and _dotted(node.value.func)[:1] == ("logger",)
    if is_logged and not is_ours:  # a user's may do work in its arguments
        return sum(type(part) in (ast.Call, ast.NamedExpr) for part in ast.walk(node)) == 1
    return is_logged or type(node.value) is ast.Constant


_piece = cache(_Piece)


class _Module:
    """A file's top-level statements, by the names that they bind."""

    def __init__(self, name: str, path: Path, source: bytes) -> None:
        self.name, self.is_ours = name, path.is_relative_to(PACKAGE)
        self._package = name if path.stem == "__init__" else name.rpartition(".")[0]
        self._tree = ast.parse(source)
        self.definitions: dict[str, list[ast.stmt]] = defaultdict(list)
        self.effects: list[ast.stmt] = []  # what counts whenever the module is imported
        self.members: dict[ast.stmt, list[_Function]] = {}
        for node in self._tree.body:
            self._file(node)

    def _file(self, node: ast.stmt) -> None:
        if isinstance(node, _Function | ast.ClassDef):
            self.definitions[node.name].append(node)
            if not all(_PURE_DECORATORS.fullmatch(ast.unparse(d)) for d in node.decorator_list):
                self.effects.append(node)
            if isinstance(node, ast.ClassDef) and self.is_ours and not self._is_called_back(node):
                self.members[node] = [m for m in node.body if isinstance(m, _Function)]
                node.body = [m for m in node.body if not isinstance(m, _Function)]
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            parts = [part for target in targets for part in ast.walk(target)]
            for part in parts:
                if isinstance(part, ast.Name):
                    self.definitions[part.id].append(node)
            is_discarded = getattr(targets[0], "id", "") == "_"
            if is_discarded or any(isinstance(p, ast.Attribute | ast.Subscript) for p in parts):
                self.effects.append(node)
        elif isinstance(node, ast.If) and re.search(
            r"TYPE_CHECKING$|^__name__ == '__main__'$", ast.unparse(node.test)
        ):
            self.effects += node.orelse
        elif not (_is_inert(node) or isinstance(node, ast.Import | ast.ImportFrom)):
            self.effects.append(node)

    def _is_called_back(self, node: ast.ClassDef) -> bool:
        """Whether another package may call its methods, by names that are not mentioned here."""
        for base in map(ast.unparse, node.bases):
            origins = self.imports.get(base.partition(".")[0], ())
            if not _PLAIN_BASES.match(base) and any(o[0] != "bnnbench" for o in origins):
                return True
        return False

    @cached_property
    def imports(self) -> dict[str, set[tuple[str, ...]]]:
        """The dotted paths that each imported name stands for, wherever it is imported."""
        found, waiting = defaultdict(set), list[Any](self._tree.body)
        while waiting:
            node = waiting.pop()
            for block in ("body", "orelse", "finalbody", "handlers", "cases"):
                waiting += getattr(node, block, ())
            waiting += self.members.get(node, ())
            if isinstance(node, ast.Import):
                for alias in node.names:
                    path = tuple(alias.name.split("."))
                    found[alias.asname or path[0]].add(path if alias.asname else path[:1])
                    found[""].add(path)  # for its effects
            elif isinstance(node, ast.ImportFrom):
                base = self._package.rsplit(".", node.level - 1)[0] if node.level else ""
                path = tuple(filter(None, f"{base}.{node.module or ''}".split(".")))
                for alias in node.names:
                    found[alias.asname or alias.name].add((*path, alias.name))
                    found[""].add((*path, alias.name))
        return dict(found)


_parsed = cache(_Module)


@cache
def _our_module(path: tuple[str, ...]) -> _Module | None:
    base = PACKAGE.joinpath(*path[1:])
    for file in (base / "__init__.py", base.with_suffix(".py")):
        if file.is_file():
            return _Module(".".join(path), file, file.read_bytes())
    return None


def _their_module(path: tuple[str, ...]) -> _Module | None:
    """None for an installed package, and for what is not a module."""
    folders = None
    for part in path:
        found = find_module(part) if folders is None else PathFinder.find_spec(part, folders)
        if not found or path[0] in sys.stdlib_module_names:
            return None
        folders = list(found.submodule_search_locations or [])
    assert found
    file = Path(found.origin or f"{folders[0]}/__init__.py").resolve()  # type: ignore[index]
    if is_installed(file):
        return None
    try:
        return _parsed(".".join(path), file, file.read_bytes() if found.origin else b"")
    except (SyntaxError, ValueError):  # a compiled extension, or a file that fails when imported
        return _parsed(".".join(path), file, f"content({files_digest(file)!r})".encode())


@cache
def _distributions() -> Any:
    from importlib.metadata import packages_distributions  # slow, and built-in methods do without

    return packages_distributions()


class _Reach:
    """All that some definitions can reach: either in bnnbench, or else outside it."""

    def __init__(self, ours: bool, with_prose: bool) -> None:
        self.ours, self._with_prose = ours, with_prose
        self.digests: set[tuple[str, str]] = set()
        self._seen: set[Any] = set()
        self._words = {"__call__"}
        self._unmentioned: dict[str, list[tuple[_Module, ast.stmt]]] = defaultdict(list)
        self._waiting: list[tuple[_Module, ast.stmt]] = []
        self._in_order: dict[_Module, list[tuple[int, int, str]]] = defaultdict(list)
        self._root = ""  # the user's module, which counts alike whether named as a file or not

    def _is_new(self, *key: Any) -> bool:
        is_new = key not in self._seen
        self._seen.add(key)
        return is_new

    def _record(self, module: _Module, content: str) -> None:
        if module.is_ours == self.ours:
            self.digests.add(("" if module.name == self._root else module.name, content))

    def _version(self, package: str) -> None:
        if not self.ours and package not in sys.stdlib_module_names and self._is_new(package):
            from importlib.metadata import version

            self.digests |= {(name, version(name)) for name in _distributions().get(package, ())}

    def _module(self, path: tuple[str, ...]) -> _Module | None:
        if path[0] != "bnnbench":
            return None if path[0] in _STACK else _their_module(path)
        is_neutral = _NEUTRAL.fullmatch(".".join(path)) and not self._with_prose
        return _our_module(path) if self.ours and not is_neutral else None

    def _enter(self, module: _Module) -> None:
        if self._is_new(module):
            self._waiting += [(module, node) for node in module.effects]
            for path in () if module.is_ours else module.imports.get("", ()):
                for end in range(len(path)):
                    if path[0] != "bnnbench" and (imported := self._module(path[: end + 1])):
                        self._enter(imported)

    def _follow(self, path: tuple[str, ...]) -> None:
        """Reach what an absolute dotted path names."""
        if not path or not self._is_new(path):
            return
        if path[0] not in _STACK:
            self._version(path[0])
        for end in range(len(path), 0, -1):
            if module := self._module(path[:end]):
                self._reach(module, path[end:])
                if end < 2 or path[end - 1] not in getattr(
                    self._module(path[: end - 1]), "imports", ()
                ):
                    return  # else the package gives its submodule's name to something else

    def _reach(self, module: _Module, path: tuple[str, ...]) -> None:
        """Reach a name as this module sees it; with no name, all of the module."""
        if not self._is_new(module, path):
            return
        self._enter(module)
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
        path = tuple(filter(None, [name]))
        if source.endswith(".py"):
            make_importable(source)
            file = Path(source).expanduser().resolve()
            self._reach(_parsed("", file, file.read_bytes()), path)
        else:
            package = source.partition(".")[0]
            if package != "bnnbench":
                make_importable(source)
                self._root = source
                self._version(package)
                if not self.ours and not _their_module(tuple(source.split("."))):
                    self.digests.add(("installed", source))
                if package != source:
                    self._follow((package, "__version__"))
            self._follow((*source.split("."), *path))
        while self._waiting:
            self._take(*self._waiting.pop())
        for module, statements in self._in_order.items():
            self._record(module, digest([content for *_, content in sorted(statements)]))

    def _take(self, module: _Module, node: ast.stmt) -> None:
        if not self._is_new(node):
            return
        piece = _piece(node, module.is_ours and not self._with_prose)
        self._record(module, piece.digest)
        if not module.is_ours:
            if len(module.definitions.get(getattr(node, "name", ""), ())) != 1:
                self._in_order[module].append((node.lineno, node.col_offset, piece.digest))
            if _BY_COMPUTED_NAME & {*map(".".join, piece.paths), *(piece.words - {"eval"})}:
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


@cache
def code_digest(*references: str, with_prose: bool = False) -> str:
    """Of the part of bnnbench that these definitions can reach. They may be a user's.

    `with_prose` is for code whose sentences are part of its output.
    """
    return _digest(references, True, with_prose)


def user_digest(reference: str) -> str:
    """Of all that a user's definition can reach outside bnnbench, as it is on disk now."""
    return _digest((reference,), ours=False)
