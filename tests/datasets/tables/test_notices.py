from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bnnbench.datasets.tables.loading import load_table
from bnnbench.report.text.notices import notices
from tests.datasets.tables.samples import FAULTS, save, spec_of


def notices_of(path, **settings):
    spec = spec_of(path, "y", **settings)
    return notices(load_table(spec), spec)


def written(folder, frame, name="a.csv"):
    frame.to_csv(folder / name, index=False)
    return folder / name


def noisy(rows=100, seed=0):
    frame = pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, 4)), columns=list("abcy"))
    return frame.assign(y=frame.a + 0.1 * frame.y).round(4)


@pytest.mark.parametrize("name", ["plain.csv", "sites.csv", "digit_labels.csv"])
def test_an_ordinary_table_has_no_notice(name):
    assert notices_of(FAULTS / name) == []


@pytest.mark.parametrize("rows", [50, 3000])
def test_skewed_columns_have_no_notice(tmp_path, rows):
    random = np.random.default_rng(0)
    frame = noisy(rows).assign(
        income=random.lognormal(10, 1.5, rows),
        claims=random.pareto(2, rows) * (random.random(rows) < 0.3),
        visits=random.negative_binomial(1, 0.1, rows),
        dose=random.choice([0.1, 1, 10, 100], rows),
        rare=np.arange(rows) == 7,
    )
    assert notices_of(written(tmp_path, frame)) == []


def test_rows_that_are_equal_by_chance_have_no_notice(tmp_path):
    a, b, noise = np.random.default_rng(0).integers(0, 3, (3, 300))
    assert notices_of(written(tmp_path, pd.DataFrame({"a": a, "b": b, "y": a + noise / 2}))) == []


def test_repeated_rows_are_named():
    (notice,) = notices_of(FAULTS / "dup.csv")
    assert notice.startswith("The rows are split by group, as they include 80 copied rows")
    (notice,) = notices_of(FAULTS / "dup.csv", split="random")
    assert "rows 22, 23, 24, 25, 26 and 75 more of dup.csv" in notice and "`split`" in notice


def test_copies_within_a_group_are_never_tested(tmp_path):
    frame = pd.concat([noisy(20).assign(g=range(20))] * 2)
    assert notices_of(written(tmp_path, frame), group="g") == []
    frame.iloc[25, -1] = 6
    (notice,) = notices_of(written(tmp_path, frame), group="g")
    assert "another group" in notice and "row 27 of a.csv" in notice


def test_only_copies_in_the_test_file_matter_when_there_is_one(tmp_path):
    path = written(tmp_path, pd.concat([noisy()] * 2))
    assert notices_of(path, test_path=str(written(tmp_path, noisy(9, 1), "b.csv"))) == []
    test = written(tmp_path, pd.concat([noisy(9, 1), noisy(2)]), "b.csv")
    (notice,) = notices_of(path, test_path=str(test))
    assert "rows 11 and 12 of b.csv" in notice


def test_testing_on_the_training_file_is_said_plainly():
    (notice,) = notices_of(FAULTS / "plain.csv", test_path=str(FAULTS / "plain.csv"))
    assert notice.startswith("The test file has the same rows as the training file")


@pytest.mark.parametrize(
    ("columns", "names"),
    [
        ({"y": lambda f: (f.a / 3 - f.c).round(4)}, "'a' and 'c'"),
        ({"log_y": lambda f: np.exp(f.y)}, "'log_y'"),
        ({"kind": list("pqrs") * 25, "y": [4, 1, 7, 2.5] * 25}, "'kind'"),
    ],
)
def test_features_that_determine_the_target_are_named(tmp_path, columns, names):
    (notice,) = notices_of(written(tmp_path, noisy().assign(**columns)))
    assert f"'y' follows exactly from {names}, so" in notice


def test_a_fill_value_is_named_as_the_code_that_removes_it():
    (notice,) = notices_of(FAULTS / "fill.csv")
    assert notice.startswith("Column 'x2' has 9.96921e+36 in row 4 of fill.csv")
    assert notices_of(FAULTS / "fill.csv", missing_codes=("9.96921e+36",)) == []


def test_a_missing_code_is_named_in_features_and_the_target():
    found = notices_of(FAULTS / "missing_code.csv")
    assert [notice.split(" of ")[0] for notice in found] == [
        f"Column {name!r} has -200 in rows 5, 11 and 17" for name in "by"
    ]
    assert "`missing_codes`" in found[0]


def test_codes_at_both_ends_are_found(tmp_path):
    frame = noisy()
    frame.loc[[3, 4, 8], "b"] = [-9999, -99, 999]
    (notice,) = notices_of(written(tmp_path, frame))
    assert "-9999, -99 or 999 was taken for a missing value" in notice
    (notice,) = notices_of(written(tmp_path, frame), not_missing=("-9999", "-99", "999"))
    assert "-9999, -99 and 999 in rows 5, 6 and 10" in notice


@pytest.mark.parametrize(
    ("old", "new", "place"),
    [
        ("x0,", "Title\n\nx0,", "in row 6 of"),
        (",-0.2\n", ",\n", "in row 4 of"),
        (",-0.2\n", ",-0.2\n\n", "in data row 3 of"),
    ],
)
def test_rows_are_a_spreadsheets_or_are_called_data_rows(tmp_path, old, new, place):
    text = (FAULTS / "fill.csv").read_text().replace(old, new)
    assert place in notices_of(save(tmp_path / "a.csv", text))[0]


def test_a_table_without_positions_has_data_rows():
    spec = spec_of(FAULTS / "fill.csv", "y")
    assert "in data row 3 of" in notices(replace(load_table(spec), positions=None), spec)[0]
