import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bnnbench.cli.predict import read_rows
from bnnbench.core.errors import TableError
from bnnbench.datasets.inputs.encoding import Encoding, OneHot, Scaler
from bnnbench.datasets.tables.layout import Hints
from bnnbench.datasets.tables.table import Feature
from tests.datasets.tables.samples import (
    TEMP,
    csv_text,
    load,
    load_fault,
    save,
    spec_of,
    split_table,
    with_cell,
)

ENCODING = Encoding(
    features=(
        Scaler("temp", "number", median=3.0, mean=4.0, scale=2.0, low=0.0, high=8.0),
        OneHot("site", ("7", "north"), (0.25, 0.75)),
    ),
)
NORTH, SEVEN, UNSEEN = [-0.25, 0.25], [0.75, -0.75], [0, 0]


def features_in(path, encoding):
    return read_rows(path, encoding, Hints())[1]


def test_a_scaler_is_fitted_after_the_median_is_filled_in():
    scaler = Scaler.fit(Feature("a", "number", np.array([1, 2, np.nan, 7])))
    assert (scaler.median, scaler.mean, scaler.scale) == (2, 3, pytest.approx(5.5**0.5))


def test_a_missing_category_is_a_level_and_an_absent_one_is_not():
    feature = Feature("a", "category", np.array([2, -1, 2, 0]), ("x", "y", "z"))
    assert OneHot.fit(feature) == OneHot("a", ("", "x", "z"), (0.25, 0.25, 0.5))


def test_an_encoding_survives_json():
    assert Encoding.restored(None, json.loads(json.dumps(ENCODING.to_dict()))) == ENCODING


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
    for rows in (
        features_in(tmp_path / "plant.csv", encoding),
        pd.read_csv(tmp_path / "plant.csv"),
    ):
        np.testing.assert_array_equal(encoding.transform(rows)[in_training], splits["train"].x)


def test_new_rows_keep_their_order_and_all_their_columns(tmp_path):
    text = "New rows\ncode;Site;temp;output\n007;7;1,5;\n\n008;north;;2,5\n"
    given, features = read_rows(save(tmp_path / "new.csv", text), ENCODING, Hints())
    assert given.cells.to_numpy().tolist() == [["007", "7", "1,5", ""], ["008", "north", "", "2,5"]]
    expected = pd.DataFrame({"temp": [1.5, np.nan], "site": ["7", "north"]}, [3, 5])
    pd.testing.assert_frame_equal(features, expected, check_dtype=False)


def test_one_new_row_needs_no_target(tmp_path):
    rows = features_in(save(tmp_path / "new.csv", "site,temp\nnorth,8\n"), ENCODING)
    assert ENCODING.transform(rows).tolist() == [[2, *NORTH]]


def test_new_rows_without_a_header_are_the_features_in_order(tmp_path):
    rows = features_in(save(tmp_path / "new.txt", "8 7\n"), ENCODING)
    assert ENCODING.transform(rows).tolist() == [[2, *SEVEN]]


@pytest.mark.parametrize("text", ["x\n1.5\n-2\n", "1.5\n-2\n"])
def test_without_an_encoding_every_column_is_numbers(tmp_path, text):
    assert features_in(save(tmp_path / "new.csv", text), None).to_numpy().tolist() == [[1.5], [-2]]
    with pytest.raises(TableError, match="'warm' is not a number"):
        features_in(save(tmp_path / "new.csv", text + "warm\n"), None)


def test_one_feature_may_come_as_a_vector():
    encoding = replace(ENCODING, features=ENCODING.features[:1])
    assert encoding.transform(np.array([8.0, 2.0])).tolist() == [[2], [-1]]


def test_flags_name_what_is_doubtful_in_each_row():
    frame = pd.DataFrame({"temp": [0, 8, 8.5, None, -1], "site": [7, "North", 7, "east", None]})
    outside = "outside the training range of 'temp' (0 to 8)"
    assert ENCODING.flags(frame).tolist() == [
        "",
        "",
        outside,
        "missing 'temp' filled with the median; unseen category 'east' in 'site'",
        f"{outside}; missing category in 'site'",
    ]


def test_an_encoding_stored_without_a_range_or_codes_opens():
    stored = json.loads(json.dumps(ENCODING.to_dict()))
    del stored["missing_codes"], stored["features"][0]["low"], stored["features"][0]["high"]
    encoding, rows = Encoding.restored(None, stored), np.array([[20.0, 7]])
    assert encoding.transform(rows).tolist() == [[8, *SEVEN]]
    assert encoding.flags(rows).tolist() == [""]


def test_an_encoding_remembers_the_missing_codes(tmp_path):
    table = load(tmp_path, csv_text(), missing_codes=("-999",))
    encoding = Encoding.restored(None, Encoding.fit(table, np.arange(12)).to_dict())
    coded, empty = (pd.DataFrame({"temp": [cell], "site": [cell]}) for cell in (-999.0, None))
    np.testing.assert_array_equal(encoding.transform(coded), encoding.transform(empty))
    assert encoding.flags(coded)[0].startswith("missing 'temp'")


def test_a_wild_held_out_value_is_capped():
    table = load_fault("fill.csv")
    inputs = Encoding.fit(table, np.arange(10, 100)).encode(table.features)
    assert inputs[2, 2] == 1e6


def test_a_wild_new_value_is_refused():
    with pytest.raises(TableError, match=r"row 1, column 'temp': '1e\+20' is too far"):
        ENCODING.transform(np.array([[1, 7], [1e20, 7]]))
