"""What the design promises to whoever changes the code. import-linter holds the layers."""

import ast
import re
from collections import Counter

import pytest

from bnnbench.methods.registry import METHODS
from bnnbench.models.likelihoods import LIKELIHOODS, Categorical
from tests.project import ROOT, Project

PACKAGE = ROOT / "src" / "bnnbench"
SOURCES = {path.relative_to(PACKAGE): ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}


def test_only_methods_and_papers_know_a_method_by_name():
    named = {
        (str(path), node.value)
        for path, tree in SOURCES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Constant)
        and node.value in METHODS.keys() - {"laplace", "mean"}  # a prior and a moment too
        if path.parts[0] not in ("methods", "papers")
    }
    # The default of a field, which nothing branches on, and the upgrade of an old format's state.
    assert named == {("core/specs.py", "mfvi"), ("store/format_2.py", "mfvi")}


def test_every_public_function_has_a_docstring():
    bare = [
        f"{path}:{node.name}"
        for path, tree in SOURCES.items()
        for node in tree.body
        if isinstance(node, ast.FunctionDef) and node.name[0] != "_" and not ast.get_docstring(node)
    ]
    assert bare == []


def test_no_two_classes_have_one_name():
    names = Counter(
        node.name
        for tree in SOURCES.values()
        for node in tree.body
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


def questions(tree):
    """Yield each expression that is used for its truth."""
    for node in ast.walk(tree):
        match node:
            case ast.If(test=test) | ast.IfExp(test=test) | ast.UnaryOp(ast.Not(), test):
                yield test.value if isinstance(test, ast.NamedExpr) else test
            case ast.BoolOp(values=values) | ast.Call(ast.Name("bool"), values):
                yield from values
            case ast.Compare() | ast.Call(ast.Name("isinstance")):
                yield node


def files_that_ask(pattern):
    return {
        str(path)
        for path, tree in SOURCES.items()
        if any(re.fullmatch(pattern, ast.unparse(each)) for each in questions(tree))
    }


def test_few_files_ask_whether_the_target_is_classes():
    asking = files_that_ask(
        r"(\S*\.)?(classes|has_sigma)|\S*task [=!]= '\w+'|isinstance\(.*, (Classes|Numbers)\)"
    )
    assert "methods/boosting.py" in asking and len(asking) < 15, sorted(asking)


def test_only_the_kernels_ask_which_likelihood_they_have():
    kinds = [*LIKELIHOODS.values(), Categorical]
    names = "|".join([*LIKELIHOODS, *(kind.kernel for kind in kinds if kind.kernel)])
    classes = "|".join(kind.__name__ for kind in kinds)
    asking = files_that_ask(
        rf".*(likelihood|kernel)\S* ([=!]=|in|not in) \(?'({names})'.*"
        rf"|isinstance\(.*\b({classes})\b.*|own\.kind == .*"
    )
    assert asking == {"engines/compiled/perceptron/misfit.py"}


@pytest.mark.slow
def test_a_hyperparameter_of_a_built_in_method_is_a_change_to_one_file(tmp_path):
    project = Project(tmp_path, own_code=True)
    project.edit(
        "methods/gp.py",
        "    max_rows: int",
        "    widen: float = setting(1.0, gt=0)\n    max_rows: int",
    )
    project.edit("methods/gp.py", "self._sigma**2)", "(self.widen * self._sigma) ** 2)")
    project.configure(grid={"methods": "gp", "params": {"widen": [1, 4]}})
    project.run("--until", "aggregate_mine")
    noise = project.metrics()["noise_sd_mean"].sel(split="train", seed=0)
    assert noise["widen"].values.tolist() == [1, 4] and noise.values == pytest.approx([0.5, 2])
    project.configure(grid={"methods": "gp", "widen": 0})
    assert "studies.mine.widen = 0: It must be greater than 0" in project.run(succeeds=False)
