"""Rows that depend on each other are split by that, and noise gets no winner."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.false_verdicts import beats_the_mean, compared, noise
from bnnbench.datasets.inputs.splitting import prepare
from bnnbench.datasets.tables.loading import load_table
from bnnbench.datasets.tables.notes import describe
from bnnbench.metrics.significance import independent_blocks
from bnnbench.report.text.verdicts import verdict_on
from tests.datasets.tables.samples import spec_of

HERE = Path(__file__).parent / "modelling"


def saved(folder, frame):
    frame.to_csv(folder / "t.csv", index=False)
    return folder / "t.csv"


def rows_tested(path, seeds=5, target="y", **keys):
    table = load_table(spec := spec_of(path, target, **keys))
    return table, [prepare(table, spec, seed).rows for seed in range(seeds)]


@pytest.mark.parametrize(
    ("name", "keys"), [("visits", {}), ("walk", {}), ("dups", {}), ("ar", {"time": "day"})]
)
def test_noise_has_no_winner(name, keys, tmp_path):
    models = compared(Path(shutil.copy(HERE / f"{name}.csv", tmp_path)), **keys)
    assert not beats_the_mean(models)
    assert "did not help" in (said := verdict_on(models)) or "whether the inputs help" in said
    assert name == "walk" or models[0].mean("mixture_coverage_90") > 0.8


def test_a_random_split_can_be_asked_for_and_then_leaks(tmp_path):
    assert beats_the_mean(compared(Path(shutil.copy(HERE / "walk.csv", tmp_path)), split="random"))


@pytest.mark.parametrize("kind", ["grouped", "walk"])
def test_a_real_signal_is_still_found(kind, tmp_path):
    frame = noise(kind, random := np.random.default_rng(1), 400)
    frame["y"] = frame.a + random.normal(size=400) * 0.3
    models = compared(saved(tmp_path, frame))
    assert beats_the_mean(models) and "inputs" not in verdict_on(models)


def test_a_dozen_rows_are_too_few_to_tell(tmp_path):
    said = verdict_on(compared(saved(tmp_path, noise("independent", np.random.default_rng(0), 12))))
    assert "too few rows to tell whether they hold" in said and "about right" not in said


def _tables():
    random = np.random.default_rng(0)
    grouped, series, plain = (noise(k, random) for k in ("grouped", "ar", "independent"))
    named = grouped.assign(patient_id=[f"P{n}" for n in grouped.patient_id])
    shops = pd.concat([noise("ar", random, 50).assign(shop=name) for name in "pqrs"])
    return {
        "text identifier": (named, "group"),
        "bare noun": (grouped.rename(columns={"patient_id": "Subject"}), "group"),
        "any name, with a fixed height": (named.rename(columns={"patient_id": "who"}), "group"),
        "copies with row numbers": (noise("copied", random).reset_index(), "group"),
        "shuffled days": (series.sample(frac=1, random_state=0), "time"),
        "numbered days": (series.assign(day=range(200)), "time"),
        "no column of time": (series.drop(columns="day"), "time"),
        "shuffled panel": (shops.sample(frac=1, random_state=0), "time"),
        "independent": (plain, None),
        "dates of birth": (plain.assign(born=random.permutation(series.day)), None),
        "sorted by the target": (plain.assign(y=plain.a + plain.y / 9).sort_values("y"), None),
        "sorted by an input": (
            plain.assign(y=plain.a**2, b=plain.a + plain.b / 9).sort_values("a"),
            None,
        ),
        "a sorted curve": (
            plain.assign(y=plain.a**2 + plain.y / 9).sort_values("a")[["a", "y"]],
            None,
        ),
        "a duration": (plain.assign(time=plain.y.abs().round(2)), None),
    }


@pytest.mark.parametrize("name", TABLES := _tables())
def test_how_rows_depend_on_each_other_is_found_and_said(name, tmp_path):
    frame, role = TABLES[name]
    table, _ = rows_tested(saved(tmp_path, frame), 0)
    assert (table.groups is not None, table.times is not None) == (role == "group", role == "time")
    assert (f"are split by {role}" in describe(table.notes)[-1]) == bool(role)


@pytest.mark.parametrize("keys", [{}, {"drop": ("patient_id",)}, {"features": ("age", "pulse")}])
def test_a_patient_stays_on_one_side_even_if_the_column_is_dropped(keys):
    patients = pd.read_csv(HERE / "visits.csv").patient_id.to_numpy()
    for rows in rows_tested(HERE / "visits.csv", **keys)[1]:
        assert not set(patients[rows["train"]]) & set(patients[rows["in_domain"]])


def test_five_seeds_test_every_row_once_and_share_out_a_rare_class():
    table, seeds = rows_tested(HERE / "multi.csv", 6, "fraud", classes=("no", "yes"))
    *folds, again = (rows["in_domain"] for rows in seeds)
    assert sorted(np.concatenate(folds)) == list(range(600)) and set(again) != set(folds[0])
    frauds = [table.y[fold].sum() for fold in folds]
    assert min(frauds) >= 1 and np.ptp(frauds) <= 1


def test_a_long_series_is_tested_from_three_origins():
    _, seeds = rows_tested(HERE / "walk.csv", 4)
    ends = [(r["train"].max(), r["in_domain"].min(), r["in_domain"].max()) for r in seeds]
    assert ends == [(399, 400, 499), (299, 300, 399), (199, 200, 299), (399, 400, 499)]


def test_errors_that_persist_make_few_blocks():
    white = np.random.default_rng(0).normal(size=400)
    smooth = noise("ar", np.random.default_rng(0), 400).y.to_numpy()
    assert independent_blocks(white, 0 * white) == 30
    assert 6 <= independent_blocks(smooth, 0 * white) <= 18  # they are worth 400 / 19, two a block
    assert independent_blocks(white, 0 * white + 3) == 1
    assert independent_blocks(white, white + 3) == 4
