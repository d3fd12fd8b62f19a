"""Choosing the next rows to measure."""

import io
from itertools import islice

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bnnbench
from bnnbench.cli import main
from bnnbench.core.errors import UserError
from bnnbench.decisions.acquisition import improving, informative

RANDOM = np.random.default_rng(0)
KNOWN = pd.DataFrame({"heat": np.linspace(0, 6, 25), "salt": ["a", "b"] * 12 + ["a"]})
YIELDS = np.sin(KNOWN.heat) + 0.3 * (KNOWN.salt == "b") + RANDOM.normal(0, 0.05, 25)
CANDIDATES = pd.DataFrame({"heat": np.repeat(np.linspace(0, 8, 161), 2), "salt": ["a", "b"] * 161})
CANDIDATES.index += 100


@pytest.fixture(scope="module")
def model():
    return bnnbench.Regressor("gp-ard").fit(KNOWN, YIELDS.rename("yield"))


pytestmark = pytest.mark.filterwarnings("ignore:Training had nothing like")


def test_the_values_of_a_batch_add_up_to_its_expected_improvement():
    draws = RANDOM.normal(size=(500, 3)) @ RANDOM.normal(size=(3, 40))
    rows, values = zip(*islice(improving(draws, 1.0, np.eye(40)), 4), strict=True)
    assert sum(values) == pytest.approx(np.maximum(draws[:, rows].max(axis=1) - 1, 0).mean())
    assert (
        values[0] == pytest.approx(np.maximum(draws - 1, 0).mean(axis=0).max())
        and list(values) == sorted(values)[::-1]
    )


def test_the_values_of_a_batch_to_learn_from_add_up_to_the_fall_in_variance():
    draws, noise = RANDOM.normal(size=(50, 30)).cumsum(axis=1), np.full(30, 2.0)
    choices = informative(draws, noise, np.eye(30), np.ones(30, bool))
    rows, values = map(list, zip(*islice(choices, 5), strict=True))
    c = np.cov(draws.T)
    fall = c[:, rows] @ np.linalg.solve(c[np.ix_(rows, rows)] + 2 * np.eye(5), c[rows])
    assert sum(values) == pytest.approx(fall.diagonal().mean())


def test_it_looks_where_the_goal_says(model):
    within = CANDIDATES[CANDIDATES.heat <= 6]
    high, low = (model.suggest(within, 3, goal) for goal in ("maximize", "minimize"))
    assert abs(high.heat.iloc[0] - np.pi / 2) < 0.3 and high.salt.iloc[0] == "b"
    assert abs(low.heat.iloc[0] - 3 * np.pi / 2) < 0.3 and low.salt.iloc[0] == "a"
    assert model.suggest(CANDIDATES, 1, "learn").heat.item() > 6.5
    assert high["rank"].tolist() == [1, 2, 3] and high[["heat", "salt"]].equals(
        within.loc[high.index]
    )
    assert_allclose(high["mean"], model.predict(high[["heat", "salt"]]))


@pytest.mark.parametrize("goal", ["maximize", "learn"])
@pytest.mark.parametrize("method", ["gp-ard", "boosting"])  # the second has only five draws
def test_a_batch_holds_no_near_copies(method, goal):
    crowded = pd.concat([CANDIDATES.assign(heat=CANDIDATES.heat + 1e-4 * i) for i in range(9)])
    chosen = bnnbench.Regressor(method).fit(KNOWN, YIELDS).suggest(crowded, 8, goal)
    assert len(chosen) == 8 and chosen.sort_values("heat").groupby("salt").heat.diff().min() > 0.1


def test_classes_need_the_label_whose_probability_counts():
    model = bnnbench.Classifier("laplace").fit(KNOWN, np.where(KNOWN.heat > 3, "good", "bad"))
    assert (model.suggest(CANDIDATES, 3, label="good").heat > 3).all()
    assert len(model.suggest(CANDIDATES, 3, "learn")) == 3
    with pytest.raises(UserError, match="Name the one whose probability"):
        model.suggest(CANDIDATES)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n": 0}, "whole number"),
        ({"n": 999}, "only 322 candidates"),
        ({"goal": "max"}, "maximize"),
    ],
)
def test_bad_arguments_are_named(model, arguments, message):
    with pytest.raises(UserError, match=message):
        model.suggest(CANDIDATES, **arguments)


def test_the_command_writes_what_python_gives_and_the_notices(model, tmp_path, capsys):
    model.save(tmp_path / "model.nc")
    CANDIDATES.assign(note="=1+1").to_csv(tmp_path / "next.csv", index=False)
    main(["suggest", str(tmp_path / "model.nc"), str(tmp_path / "next.csv"), "--learn", "-n", "4"])
    out, err = capsys.readouterr()
    written, given = pd.read_csv(io.StringIO(out)), model.suggest(CANDIDATES, 4, "learn")
    assert_allclose(
        written[["heat", "rank", "acquisition", "mean"]],
        given[["heat", "rank", "acquisition", "mean"]],
        rtol=1e-6,
    )
    assert set(written.note) == {"'=1+1"} and "outside the training range" in written.notice[0]
    assert "of 322 rows" in err
