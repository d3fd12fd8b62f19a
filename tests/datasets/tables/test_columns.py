import pytest

from bnnbench.core.errors import TableError
from tests.datasets.tables.samples import (
    CLEAN,
    SITE,
    TEMP,
    cells_of,
    csv_text,
    load,
    load_fault,
    note_on,
    with_cell,
)

WHOLE = [5, 3, 8, 1, 9, 4, 7, 2, 6, 12, 11, 10]


@pytest.mark.parametrize(
    ("written", "values"),
    [
        (["1,234.5", "1,234", "12"], [1234.5, 1234, 12]),
        (["1.234,5", "1.234", "-,5"], [1234.5, 1234, -0.5]),
        (["1\u00a0234,5", "−2,5", "1,5E3"], [1234.5, -2.5, 1500]),
        (["1'234.5", "+2.", "1e-3"], [1234.5, 2, 0.001]),
        (["1,234,567", "1,234", "7"], [1234567, 1234, 7]),
        (["0,125", "1,125", "7"], [0.125, 1.125, 7]),
        (["n/a", "-", "7"], [None, None, 7]),
        (["#DIV/0!", "", "7"], [None, None, 7]),
    ],
)
def test_numbers_are_read_as_they_are_meant(tmp_path, written, values):
    assert cells_of(load(tmp_path, csv_text(";", temp=written * 4)))["temp"] == values * 4


def test_other_columns_settle_whether_a_mark_is_decimal(tmp_path):
    text = csv_text(";", temp=["1.234", "56.789"] * 6)
    assert cells_of(load(tmp_path, text))["temp"][:2] == [1.234, 56.789]
    text = csv_text(";", temp=["1.234", "56.789"] * 6, output=["0,5", "2"] * 6)
    assert cells_of(load(tmp_path, text))["temp"][:2] == [1234, 56789]


def test_a_mark_that_nothing_settles_needs_the_decimal_setting(tmp_path):
    text = csv_text(";", temp=["12", "1,234"] * 6, output=WHOLE)
    with pytest.raises(TableError, match=r"row 3 and 5 more, column 'temp': '1,234' .* `decimal`"):
        load(tmp_path, text)
    assert cells_of(load(tmp_path, text, decimal=","))["temp"][1] == 1.234
    assert cells_of(load(tmp_path, text, decimal="."))["temp"][1] == 1234


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (with_cell(TEMP, 6, "warm"), "row 6, column 'temp': 'warm' is not a number"),
        (with_cell(TEMP, 6, "-Inf"), "row 6, column 'temp': '-Inf' is infinite"),
        (with_cell(TEMP, 6, "1e999"), "row 6, column 'temp': '1e999' is infinite"),
        (with_cell(TEMP, 6, "2,5"), "row 6, column 'temp': '2,5' does not have the decimal mark"),
        (with_cell(TEMP, 6, "3 °C"), "row 6, column 'temp': '3 °C' .* which have no unit"),
        ([*TEMP[:10], *["low"] * 2], "row 12 and 1 more, .* 'low' is not a number"),
    ],
)
def test_a_wrong_cell_in_a_column_of_numbers_is_refused(tmp_path, cells, message):
    with pytest.raises(TableError, match=message):
        load(tmp_path, csv_text(";", temp=cells))


@pytest.mark.parametrize(
    ("name", "cells", "reason"),
    [
        ("n", range(1, 13), "row numbers"),
        ("patientId", WHOLE, "identifiers"),
        ("Unnamed: 0", WHOLE, "row numbers"),
        ("sample", [f"S{n}" for n in WHOLE], "identifiers or free text"),
        ("when", [f"{n}/1/2024" for n in WHOLE], "dates, but '5/1/2024' could have"),
        ("spare", ["", "NA"] * 6, "empty"),
    ],
)
def test_a_column_that_measures_nothing_is_dropped_with_the_reason(tmp_path, name, cells, reason):
    table = load(tmp_path, csv_text(**{name: cells}))
    assert cells_of(table) == CLEAN
    assert note_on(table, name).startswith(f"dropped: {reason}")


@pytest.mark.parametrize(("name", "cells"), [("acid", WHOLE), ("year", list(range(2000, 2012)))])
def test_whole_numbers_are_otherwise_kept(tmp_path, name, cells):
    assert cells_of(load(tmp_path, csv_text(**{name: cells})))[name] == cells


def test_listed_features_are_used_whatever_they_look_like(tmp_path):
    text = csv_text(n=range(12), day=["1970-01-11", "1970/01/02 12:00", ""] * 4)
    cells = cells_of(load(tmp_path, text, features=("day", "n")))
    assert list(cells) == ["day", "n", "output"]
    assert cells["day"] == [10, 1.5, None] * 4
    assert cells["n"] == list(range(12))


def test_labels_do_not_depend_on_the_program_that_saved_them(tmp_path):
    text = csv_text(site=["é", "e\u0301", "NA"] * 4, ok=["TRUE", "True", "false"] * 4)
    cells = cells_of(load(tmp_path, text))
    assert cells["site"] == ["é", "é", None] * 4
    assert cells["ok"] == ["true", "true", "false"] * 4


def test_nearly_equal_labels_are_kept_apart_only_on_request(tmp_path):
    site = with_cell(SITE, 5, "North")
    assert cells_of(load(tmp_path, csv_text(site=site)))["site"] == SITE
    assert cells_of(load(tmp_path, csv_text(site=site), categorical=("site",)))["site"] == site


def test_numbers_become_labels_on_request(tmp_path):
    table = load(tmp_path, csv_text(zone=["3", "3.0", "007"] * 4), categorical=("zone",))
    assert cells_of(table)["zone"] == ["3", "3", "007"] * 4


def test_labels_may_start_with_a_digit():
    cells = cells_of(load_fault("digit_labels.csv"))
    assert cells["kind"][:3] == ["1Bed", "2Bed", "Loft"]
    assert cells["grade"][:2] == ["1. Low", "2. High"]


def test_one_message_has_every_column_that_needs_a_decision(tmp_path):
    text = csv_text(
        temp=with_cell(TEMP, 6, "warm"),
        site=with_cell(WHOLE, 5, "2 kg"),
        output=with_cell(TEMP, 3, "off"),
    )
    with pytest.raises(TableError) as raised:
        load(tmp_path, text)
    places = [line.split(", ", 1)[1].split(":")[0] for line in str(raised.value).splitlines()]
    assert places == ["row 3, column 'output'", "row 6, column 'temp'", "row 5, column 'site'"]
