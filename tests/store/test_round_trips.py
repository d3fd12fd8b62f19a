"""Whatever is written comes back exactly, whatever its names, shapes and types."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_equal

from bnnbench.core.specs import TableDataset
from bnnbench.core.support import Support
from bnnbench.datasets.tables.table import Feature, Table
from bnnbench.distributions.warps import Warp
from bnnbench.fitting.run import Run
from bnnbench.store.checkpoints import Checkpoint, read_checkpoint, write_checkpoint
from bnnbench.store.datasets import read_dataset, write_dataset
from bnnbench.store.runs import read_run, write_run
from bnnbench.targets.classes import Classes
from bnnbench.targets.numbers import Numbers
from tests.core.test_digests import specs

types = st.sampled_from(["f4", "f8", "i1", "i4", "i8", "u1", "u8"])
state = st.dictionaries(
    st.from_regex(r"[a-c0-9][a-c0-9_.-]{0,3}", fullmatch=True),
    arrays.arrays(types, arrays.array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=3)),
    max_size=4,
)
texts = st.text(max_size=6)
labels = st.lists(texts, max_size=3, unique=True).map(tuple)
sizes = st.floats(1e-9, 1e9)
supports = st.builds(
    Support, st.floats(max_value=0), st.floats(min_value=1), st.sampled_from([0, 1])
)
warps = st.none() | st.builds(Warp, st.booleans(), sizes, sizes, sizes)
targets = st.builds(Numbers, texts, sizes, sizes, supports, warps) | st.builds(
    Classes, texts, labels, st.lists(st.floats(0, 1), max_size=3).map(tuple)
)
some = settings(max_examples=40)


def through_a_file(write, read):
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, "stored.nc"))
        return read(Path(folder, "stored.nc"))


def assert_same_arrays(found, expected):
    assert_equal(found, expected)
    assert {n: (v.dtype, v.shape) for n, v in found.items()} == {
        n: (v.dtype, v.shape) for n, v in expected.items()
    }


@some
@given(specs, targets, state, st.dictionaries(texts, st.floats(), max_size=2))
def test_a_run(spec, target, posterior, summary):
    run = Run(spec, target, posterior, summary, predictions={"train": {"y": np.arange(3.0)}})
    run = replace(run, transformed=(target,))
    again = through_a_file(lambda path: write_run(path, run), read_run)
    assert (again.spec, again.target, again.transformed) == (spec, target, (target,))
    assert_equal([again.summary, again.predictions], [summary, run.predictions])
    assert_same_arrays(again.posterior, posterior)


@some
@given(state, st.integers(0, 2**40), st.floats(0, 1e9))
def test_a_checkpoint(saved, done, seconds):
    checkpoint = Checkpoint(saved, done, seconds)
    again = through_a_file(lambda path: write_checkpoint(path, checkpoint), read_checkpoint)
    assert again[1:] == (done, seconds)
    assert_same_arrays(again.arrays, saved)


@some
@given(texts, texts, labels, arrays.arrays("f8", st.integers(1, 5)), st.booleans())
def test_a_table(target, name, levels, values, is_split):
    rows = np.arange(len(values))
    features = Feature(name, "number", values), Feature(target, "category", rows - 1, levels)
    ties = {"groups": rows, "times": values, "is_test": rows > 1} if is_split else {}
    table = Table(target, rows, features, {"files": [], "columns": []}, classes=levels, **ties)
    spec = TableDataset("t.csv", "", target)
    again = through_a_file(lambda path: write_dataset(path, spec, table), read_dataset)
    assert_equal(vars(again) | {"features": None}, vars(table) | {"features": None})
    assert_equal([*map(vars, again.features)], [*map(vars, features)])
