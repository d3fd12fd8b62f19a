import json
from pathlib import Path

import pandas as pd
import pytest

from bnnbench.core.errors import TableError
from bnnbench.datasets.tables.loading import load_table
from bnnbench.datasets.tables.notes import describe
from tests.datasets.tables.samples import (
    CLEAN,
    OUTPUT,
    SITE,
    TEMP,
    cells_of,
    csv_text,
    load,
    load_fault,
    note_on,
    save,
    spec_of,
    with_cell,
)

SAMPLES = Path(__file__).parents[3].parent / "shared" / "data" / "samples"
GAPPY = csv_text(temp=with_cell(TEMP, 3, ""), output=with_cell(OUTPUT, 5, "NA"))


def test_names_match_in_any_case_and_are_kept_as_typed(tmp_path):
    name = "yield_%  & $cost <b>"
    table = load(tmp_path, csv_text(**{name: TEMP}), target=name.upper(), drop=(" Site",))
    assert cells_of(table) == {"temp": TEMP, "output": OUTPUT, name: TEMP}


def test_an_exact_name_wins_over_another_case(tmp_path):
    assert load(tmp_path, csv_text(Output=TEMP), target="Output").y.tolist() == TEMP
    with pytest.raises(TableError, match="could be the column 'output' or 'Output'"):
        load(tmp_path, csv_text(Output=TEMP), target="OUTPUT")


def test_the_notes_account_for_every_row_and_column(tmp_path):
    notes = load(tmp_path, GAPPY, drop=("site",)).notes
    assert describe(json.loads(json.dumps(notes))) == [
        "plant.csv: UTF-8 text separated by commas; header in row 1; 11 of 12 rows used; "
        "1 dropped for a missing target",
        "  temp (feature): numbers from -3.5 to 9.5, standardised; "
        "1 missing, which a further input marks",
        "  site (dropped): listed under `drop`",
        "  output (target): numbers from 8.5 to 16.25; predictions are numbers from 0",
    ]


def test_rows_with_a_missing_feature_are_dropped_on_request(tmp_path):
    table = load(tmp_path, GAPPY, missing="drop")
    kept = {name: [cells[0], cells[2], *cells[4:]] for name, cells in CLEAN.items()}
    assert cells_of(table) == kept
    counts = {"read": 12, "missing_target": 1, "missing_feature": 1, "used": 10}
    assert table.notes["files"][0]["rows"] == counts


def test_a_group_column_is_not_a_feature(tmp_path):
    table = load(tmp_path, csv_text(), group="Site")
    assert table.groups.tolist() == [1, 0, 2] * 4
    assert list(cells_of(table)) == ["temp", "output"]
    assert note_on(table, "site").startswith("group")


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        (csv_text(), {"target": "outptu"}, "`target`: .* Did you mean 'output'"),
        (csv_text(), {"drop": ("tmp",)}, "`drop`: there is no column 'tmp'"),
        (csv_text(), {"target": "site"}, "row 2 .* 'north' is not a number.* set `target`"),
        (csv_text(), {"features": ("output",)}, "both `target` and `features`"),
        (csv_text(), {"drop": ("temp", "site")}, "no column is left"),
        (csv_text(), {"sheet": "data"}, "not a workbook"),
        (csv_text(), {"gap": "site"}, "categories have no middle third"),
        (csv_text(), {"gap": "temp", "features": ("site",)}, "add the column 'temp'"),
        (csv_text(temp=[0, 1] * 6), {"gap": "temp"}, "so many values are equal"),
        (GAPPY, {"gap": "temp"}, "row 3, column 'temp': the empty cell is neither"),
        (GAPPY, {"missing": "error"}, "row 3, column 'temp': the empty cell is a missing value"),
        (csv_text(site=with_cell(SITE, 4, "")), {"group": "site"}, "row 4, .* names no group"),
        (csv_text(site=["a"] * 12), {"group": "site"}, "all rows are in one group"),
        (csv_text(output=[2] * 12), {}, "column 'output': the target is 2 in every row"),
        (csv_text(output=[""] * 12), {}, "column 'output': the target is empty"),
        (csv_text(output=["", 1, 2] * 4), {}, "8 rows after 4 with missing values are dropped"),
    ],
)
def test_settings_that_do_not_fit_the_file_are_refused(tmp_path, text, settings, message):
    with pytest.raises(TableError, match=message):
        load(tmp_path, text, **settings)


def test_a_test_file_is_matched_by_name_in_its_own_dialect(tmp_path):
    test = save(tmp_path / "test.csv", "OUTPUT;site;Temp;extra\n1,5;east;2;a\n;east;3;b\n2;;4;c\n")
    table = load(tmp_path, csv_text(), test_path=str(test))
    assert cells_of(table) == {
        "temp": [*TEMP, 2, 4],
        "site": [*SITE, "east", None],
        "output": [*OUTPUT, 1.5, 2],
    }
    assert table.is_test.tolist() == [False] * 12 + [True] * 2
    assert table.notes["files"][1]["rows"]["missing_target"] == 1


def test_a_mistake_in_the_test_file_names_that_file(tmp_path):
    test = save(tmp_path / "test.csv", csv_text(temp=with_cell(TEMP, 3, "warm")))
    with pytest.raises(TableError, match=r"test\.csv, row 3, column 'temp'"):
        load(tmp_path, csv_text(), test_path=str(test))


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="the public samples in ../shared are absent")
@pytest.mark.parametrize(
    ("name", "settings", "shape", "first_target"),
    [
        ("winequality-red.csv", {"target": "quality"}, (1599, 11), 5),
        ("ENB2012_data.xlsx", {"target": "Y1", "drop": ("Y2",)}, (768, 8), 15.55),
        ("Concrete_Data.csv", {"target": None}, (1030, 8), 79.99),
    ],
)
def test_public_files_load_as_they_are(name, settings, shape, first_target):
    table = load_table(spec_of(SAMPLES / name, **settings))
    assert (len(table.y), len(table.features)) == shape
    assert table.y[0] == first_target


def test_a_missing_code_in_the_target_drops_the_row():
    table = load_fault("missing_code.csv", missing_codes=("-200",))
    assert (len(table.y), table.y.min()) == (21, -1.08)


@pytest.mark.parametrize("cell", ["-9999", "-9999.00", "-9.999E3", "-9,999.0", "lost"])
def test_missing_codes_hold_for_features_and_the_test_file(tmp_path, cell):
    text = csv_text(";", temp=with_cell(TEMP, 3, cell), site=with_cell(SITE, 2, "-9999.0"))
    test = save(tmp_path / "test.csv", f"temp;site;output\n{cell};lost;1.5\n2.5;north;{cell}\n")
    table = load(tmp_path, text, missing_codes=("-9999", "lost"), test_path=str(test))
    assert cells_of(table) == {
        "temp": [*with_cell(TEMP, 3, None), None],
        "site": [*with_cell(SITE, 2, None), None],
        "output": [*OUTPUT, 1.5],
    }


def test_a_missing_code_matches_single_precision(tmp_path):
    frame = pd.DataFrame(CLEAN | {"temp": with_cell(TEMP, 3, -999.9)})
    frame.astype({"temp": "float32"}).to_parquet(tmp_path / "a.parquet")
    table = load_table(spec_of(tmp_path / "a.parquet", missing_codes=("-999.9",)))
    assert cells_of(table)["temp"] == with_cell(TEMP, 3, None)
