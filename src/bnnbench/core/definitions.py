"""A source file as its definitions, each with a digest and the names that it uses. None is run."""

import ast
import re
from collections import defaultdict
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from bnnbench.core.digests import PACKAGE, digest

_UNSTABLE_FIELDS = {"ctx", "kind", "type_comment"}
# Any other decorator may register its function somewhere, which then needs no mention.
_PURE_DECORATORS = re.compile(
    r"(\w+\.)*"
    r"(dataclass|(lru_)?cache|contextmanager|wraps|no_grad|inference_mode|compile|n?jit)\b.*"
)
# Code that uses these can reach any definition of its module without naming it.
BY_COMPUTED_NAME = {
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


class Piece:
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
            elif kind is ast.FunctionDef and node.name in BY_COMPUTED_NAME:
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
    """Whether a node is a docstring, a line for the log, or padding in a format string."""
    if parent is ast.JoinedStr:
        return getattr(node, "value", None) == ""
    if type(node) is not ast.Expr:
        return False
    is_logged = type(node.value) is ast.Call and _dotted(node.value.func)[:1] == ("logger",)
    if is_logged and not is_ours:  # a user's may do work in its arguments
        return sum(type(part) in (ast.Call, ast.NamedExpr) for part in ast.walk(node)) == 1
    return is_logged or type(node.value) is ast.Constant


piece_of = cache(Piece)


class Module:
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
        """The dotted paths that each imported name stands for. The name "" has them all."""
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
                    found[""].add(path)
            elif isinstance(node, ast.ImportFrom):
                base = self._package.rsplit(".", node.level - 1)[0] if node.level else ""
                path = tuple(filter(None, f"{base}.{node.module or ''}".split(".")))
                for alias in node.names:
                    found[alias.asname or alias.name].add((*path, alias.name))
                    found[""].add((*path, alias.name))
        return dict(found)


parsed = cache(Module)


@cache
def our_module(path: tuple[str, ...]) -> Module | None:
    """Return one of bnnbench's modules, or None if the path names something inside one."""
    base = PACKAGE.joinpath(*path[1:])
    for file in (base / "__init__.py", base.with_suffix(".py")):
        if file.is_file():
            return Module(".".join(path), file, file.read_bytes())
    return None
