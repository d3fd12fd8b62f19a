import hashlib
from pathlib import Path

import numpy as np
import pytest

from bnnbench.core.errors import UserError
from bnnbench.core.specs import UciDataset
from bnnbench.datasets.download import uci_path
from bnnbench.datasets.inputs.encoding import Encoding
from bnnbench.datasets.tables.table import Feature, Table
from bnnbench.datasets.uci import (
    UCI_SETS,
    UciSet,
    fetch_uci,
    load_uci,
    prepare,
    size,
    standard_split,
)
from tests.stages import make_plan

DATA = Path(__file__).parents[2].parent / "shared" / "data"


@pytest.fixture
def short_song(tmp_path, monkeypatch):
    monkeypatch.setitem(UCI_SETS, "song", UciSet(rows=2, inputs=2, target_column=0))
    path = uci_path("song", tmp_path)
    path.parent.mkdir()
    return path


@pytest.mark.parametrize(
    ("name", "test_rows", "first"),
    [("boston", 51, [431, 115, 470]), ("yacht", 31, [121, 115, 286])],
)
def test_split_zero_is_the_published_one(name, test_rows, first):
    test = standard_split(UCI_SETS[name].rows, 0.9, 0)["in_domain"]
    assert (len(test), test[:3].tolist()) == (test_rows, first)


def test_later_splits_continue_the_same_generator():
    random = np.random.RandomState(1)
    for split in range(20):
        rows = standard_split(308, 0.5, split)
        assert len(rows["train"]) == 154
        assert [*rows["train"], *rows["in_domain"]] == list(random.choice(308, 308, replace=False))


def test_a_split_is_standardised_by_its_training_rows(tmp_path):
    matrix = np.random.default_rng(0).normal(5, 2, (308, 7))
    np.savetxt(tmp_path / "yacht.txt", matrix)
    table = load_uci("yacht", tmp_path / "yacht.txt")
    splits, _, _, stored, *_ = prepare(table, UciDataset("yacht"), 0)
    encoding = Encoding.restored(None, stored)
    train = matrix[standard_split(308, 0.9, 0)["train"], :6]
    expected = (matrix[[121], :6] - train.mean(axis=0)) / train.std(axis=0)
    np.testing.assert_allclose(splits["in_domain"].x[:1], expected)
    np.testing.assert_allclose(encoding.transform(matrix[[121], :6]), expected)
    assert splits["in_domain"].y[0] == matrix[121, 6]
    with pytest.raises(UserError, match="leaves too few"):
        prepare(table, UciDataset("yacht", train_fraction=0.9999), 0)


def test_song_must_be_supplied(tmp_path):
    with pytest.raises(UserError, match=r"YearPredictionMSD .* at .*song\.txt"):
        fetch_uci("song", tmp_path)


@pytest.mark.parametrize("text", ["2001,1.5,2\n1999,3,4\n", "2001 1.5\t2\n1999 3 4\n"])
def test_song_has_its_target_first(tmp_path, short_song, text):
    short_song.write_text(text)
    table = load_uci("song", fetch_uci("song", tmp_path))
    assert table.y.tolist() == [2001, 1999]
    assert [feature.values.tolist() for feature in table.features] == [[1.5, 3], [2, 4]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2001,1,2\n", "has 1 row of 3 numbers"),
        ("year,a,b\n2001,1,2\n", "with no header"),
        ("2001,1,2\n1999,3,nan\n", "row 2, column 3"),
    ],
)
def test_a_wrong_song_file_is_refused(short_song, text, message):
    short_song.write_text(text)
    with pytest.raises(UserError, match=message):
        load_uci("song", short_song)


@pytest.mark.skipif(not (DATA / "uci").is_dir(), reason="the UCI files in ../shared are absent")
@pytest.mark.parametrize(
    ("name", "first_target"),
    [
        ("boston", 24),
        ("concrete", 79.99),
        ("energy", 15.55),
        ("kin8nm", 0.53652416),
        ("naval", 0.95),
        ("power", 480.48),
        ("protein", 17.284),
        ("wine", 5),
        ("yacht", 0.11),
    ],
)
def test_the_real_files_match_their_descriptions(name, first_target):
    uci, path = UCI_SETS[name], uci_path(name, DATA)
    assert hashlib.sha256(path.read_bytes()).hexdigest() == uci.sha256
    table = load_uci(name, path)
    assert table.y[0] == first_target
    x = prepare(table, UciDataset(name), 0)[0]["train"].x
    constant = 2 if name == "naval" else 0
    assert np.sort(x.std(axis=0)) == pytest.approx([0] * constant + [1] * (uci.inputs - constant))


def test_a_gap_split_tests_on_the_middle_third_of_the_seeds_input(tmp_path, monkeypatch):
    monkeypatch.setitem(UCI_SETS, "song", UciSet(rows=8, inputs=2, target_column=0))
    columns = [range(8), [7, 6, 5, 4, 3, 2, 1, 0], [1, 0, 1, 0, 1, 0, 1, 0]]
    np.savetxt(tmp_path / "rows.txt", np.transpose(columns))
    table, spec = load_uci("song", tmp_path / "rows.txt"), UciDataset("song", gap=True)
    tested = [prepare(table, spec, seed).splits["in_domain"].y.tolist() for seed in (0, 1)]
    assert tested == [[4, 3], [7, 0]]


def test_song_has_its_makers_split_unless_another_is_asked_for():
    order = np.arange(515_345.0)
    table = Table(
        "year", order, (Feature("timbre", "number", order),), {"files": [], "columns": []}
    )
    splits = prepare(table, UciDataset("song"), seed=3).splits
    assert np.array_equal(splits["train"].y, order[:463_715])
    assert np.array_equal(splits["in_domain"].y, order[-51_630:])
    assert size(UciDataset("song"))[0] == 463_715
    half = prepare(table, UciDataset("song", train_fraction=0.5), seed=0).splits["train"].y
    assert np.array_equal(half, standard_split(515_345, 0.5, 0)["train"])


def test_a_study_runs_every_gap_split_and_refuses_others(tmp_path):
    settings = {"datasets": {"gaps": {"uci": "yacht", "gap": True}}}
    plan = make_plan(tmp_path, grid={"datasets": "gaps"}, **settings)
    assert [run.spec.seed for run in plan.runs.values()] == list(range(6))
    with pytest.raises(UserError, match="its seeds are 0 to 5"):
        make_plan(tmp_path, grid={"datasets": "gaps", "seeds": 7}, **settings)
