import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bnnbench.datasets.tables.encoding import Encoding, OneHot, Scaler
from bnnbench.datasets.tables.rows import read_rows
from bnnbench.datasets.tables.splitting import split_table
from bnnbench.datasets.tables.table import Feature, TableError
from tests.datasets.tables.samples import TEMP, csv_text, load, save, spec_of, with_cell

ENCODING = Encoding(
    target="output",
    target_mean=12.0,
    target_scale=2.0,
    features=(
        Scaler("temp", "number", median=3.0, mean=4.0, scale=2.0),
        OneHot("site", ("7", "north"), (0.25, 0.75)),
    ),
)
NORTH, SEVEN, UNSEEN = [-0.25, 0.25], [0.75, -0.75], [0, 0]


def test_a_scaler_is_fitted_after_the_median_is_filled_in():
    scaler = Scaler.fit(Feature("a", "number", np.array([1, 2, np.nan, 7])))
    assert (scaler.median, scaler.mean, scaler.scale) == (2, 3, pytest.approx(5.5**0.5))


def test_a_missing_category_is_a_level_and_an_absent_one_is_not():
    feature = Feature("a", "category", np.array([2, -1, 2, 0]), ("x", "y", "z"))
    assert OneHot.fit(feature) == OneHot("a", ("", "x", "z"), (0.25, 0.25, 0.5))


def test_an_encoding_survives_json():
    assert Encoding.from_dict(json.loads(json.dumps(ENCODING.to_dict()))) == ENCODING


def test_a_frame_is_matched_by_name():
    site = ["north", 7.0, " North", "007", "east", None]
    frame = pd.DataFrame({"other": 0, "SITE": site, "Temp": [8, np.nan, 4, 4, 4, 4]})
    expected = [[2, *NORTH], [-0.5, *SEVEN], [0, *NORTH], [0, *SEVEN], [0, *UNSEEN], [0, *UNSEEN]]
    assert ENCODING.transform(frame).tolist() == expected


def test_an_array_is_matched_by_position():
    assert ENCODING.transform(np.array([[8.0, 7.0]])).tolist() == [[2, *SEVEN]]
    assert ENCODING.transform(np.array([[8, "north"]], object)).tolist() == [[2, *NORTH]]
    assert ENCODING.transform(np.empty((0, 2))).shape == (0, 3)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (np.zeros(2), r"shape \(2,\), .* 2 columns: 'temp' and 'site'"),
        (np.zeros((1, 3)), r"shape \(1, 3\)"),
        (np.array([[1, 7], [np.inf, 7]]), "row 1, column 'temp': 'inf' is infinite"),
        (pd.DataFrame({"temp": [1]}), "no column 'site'"),
        (pd.DataFrame({"temp": ["warm"], "site": 7}, index=["b"]), "row b, column 'temp': 'warm'"),
        (pd.DataFrame([[1, 2, 7]], columns=["temp", "temp", "site"]), "2 columns are named"),
    ],
)
def test_wrong_rows_are_refused(rows, message):
    with pytest.raises(TableError, match=message):
        ENCODING.transform(rows)


def test_missing_values_are_filled_only_if_training_filled_them():
    with pytest.raises(TableError, match=r"row 0, column 'temp': .* does not fill in"):
        replace(ENCODING, fills_missing=False).transform(np.array([[np.nan, 7]]))


def test_reading_the_training_file_again_gives_the_training_inputs(tmp_path):
    days = [f"2024-03-{day:02} 06:30:15" for day in range(1, 13)]
    text = csv_text(temp=with_cell(TEMP, 4, ""), day=with_cell(days, 3, ""), zone=["01", "2"] * 6)
    settings = {"features": ("day", "zone", "site", "temp"), "categorical": ("zone",)}
    table = load(tmp_path, text, **settings)
    splits, encoding = split_table(table, spec_of("plant.csv", **settings), 0)
    in_training = np.isin(table.y, splits["train"].y)
    for rows in (read_rows(tmp_path / "plant.csv", encoding), pd.read_csv(tmp_path / "plant.csv")):
        np.testing.assert_array_equal(encoding.transform(rows)[in_training], splits["train"].x)


def test_new_rows_keep_their_order_and_all_their_columns(tmp_path):
    text = "New rows\ncode;Site;temp;output\n007;7;1,5;\n\n008;north;;2,5\n"
    expected = pd.DataFrame(
        {
            "code": ["007", "008"],
            "Site": ["7", "north"],
            "temp": [1.5, np.nan],
            "output": [np.nan, 2.5],
        }
    )
    rows = read_rows(save(tmp_path / "new.csv", text), ENCODING)
    pd.testing.assert_frame_equal(rows, expected, check_dtype=False)


def test_one_new_row_needs_no_target(tmp_path):
    rows = read_rows(save(tmp_path / "new.csv", "site,temp\nnorth,8\n"), ENCODING)
    assert ENCODING.transform(rows).tolist() == [[2, *NORTH]]


def test_new_rows_without_a_header_are_the_features_in_order(tmp_path):
    rows = read_rows(save(tmp_path / "new.txt", "8 7\n"), ENCODING)
    assert ENCODING.transform(rows).tolist() == [[2, *SEVEN]]


@pytest.mark.parametrize("text", ["x\n1.5\n-2\n", "1.5\n-2\n"])
def test_without_an_encoding_every_column_is_numbers(tmp_path, text):
    assert read_rows(save(tmp_path / "new.csv", text), None).to_numpy().tolist() == [[1.5], [-2]]
    with pytest.raises(TableError, match="'warm' is not a number"):
        read_rows(save(tmp_path / "new.csv", text + "warm\n"), None)
