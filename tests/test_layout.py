"""What the design promises to whoever changes the code. import-linter holds the layers."""

import ast

import pytest

from bnnbench.methods.registry import METHODS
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
    assert named == {("core/specs.py", "mfvi")}  # the default of a field, which nothing branches on


def test_every_public_function_has_a_docstring():
    bare = [
        f"{path}:{node.name}"
        for path, tree in SOURCES.items()
        for node in tree.body
        if isinstance(node, ast.FunctionDef) and node.name[0] != "_" and not ast.get_docstring(node)
    ]
    assert bare == []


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
