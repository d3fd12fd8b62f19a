"""Edits to a user's file that a naive reading of its names would miss, or wrongly count."""

import sys
from pathlib import Path

import pytest

from bnnbench.core.fingerprints import user_digest

USES_A = "class M:\n    def fit(self): return A\n"
LOGS = "class M:\n    def fit(self):\n        logger.info({})\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())


def digests(template, *fillings):
    for filling in fillings:
        Path("m.py").write_text(template.format(filling))
        yield user_digest("m.py:M")


@pytest.mark.parametrize(
    ("template", "before", "after"),
    [
        ("{}\n" + USES_A, "A = 1\nA = 2", "A = 2\nA = 1"),
        ("A = 1\nA = 2\n{}\n" + USES_A, "", "A = 1"),
        ("A = []\nA.append(64)\n{}\n" + USES_A, "", "A.append(64)"),
        ("{}\n" + USES_A, "def A(): 1 / 1\ndef A(): 1 / 2", "def A(): 1 / 2\ndef A(): 1 / 1"),
        ("A = []\n_ = A.append({})\n" + USES_A, 1, 2),
        ("def rbf(): return {}\nclass M:\n    def fit(self): globals()[self.kernel]()", 1, 2),
        ("class M:\n    def __init_subclass__(cls): ...\nclass Kernel(M): scale = {}", 1, 2),
        (LOGS, "self.step(1)", "self.step(2)"),
    ],
)
def test_an_edit_that_could_change_a_number_counts(template, before, after):
    assert len(set(digests(template, before, after))) == 2


@pytest.mark.parametrize(
    ("template", "before", "after"),
    [
        (LOGS, "'begun'", "'started'"),
        ("import torch\nA = 1\n@torch.inference_mode()\ndef other(): return {}\n" + USES_A, 1, 2),
        ("class M:\n    def fit(self): self.net.eval()\nUNUSED = {}", 1, 2),
        (
            "{}\nA = f, g\n" + USES_A,
            "def f(): 1 / 1\ndef g(): 1 / 2",
            "def g(): 1 / 2\ndef f(): 1 / 1",
        ),
    ],
)
def test_an_edit_that_could_not_does_not(template, before, after):
    assert len(set(digests(template, before, after))) == 1


def test_a_file_counts_alike_when_it_is_named_as_a_module():
    Path("alike.py").write_text("A = 1\n" + USES_A)
    assert user_digest("alike.py:M") == user_digest("alike:M")


def test_namesakes_in_one_installed_package_differ():
    assert user_digest("sklearn.linear_model:Model") != user_digest("sklearn.ensemble:Model")


def test_a_package_that_only_an_editable_installs_finder_knows_is_read(monkeypatch):
    from importlib.util import spec_from_file_location

    class Finder:
        def find_spec(self, name, path, target=None):
            return spec_from_file_location(name, "m.py") if name == "editable" else None

    monkeypatch.setattr(sys, "meta_path", [*sys.meta_path, Finder()])
    monkeypatch.delitem(sys.modules, "editable", raising=False)
    found = {user_digest("editable:M") for _ in digests("A = {}\n" + USES_A, 1, 2)}
    assert len(found) == 2
