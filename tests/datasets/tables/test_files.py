import gzip

import pandas as pd
import pytest

from bnnbench.datasets.tables import limits
from bnnbench.datasets.tables.loading import load_table
from bnnbench.datasets.tables.table import TableError
from tests.datasets.tables.samples import (
    CLEAN,
    OUTPUT,
    SITE,
    TEMP,
    cells_of,
    csv_text,
    load,
    spec_of,
    with_cell,
)

TEXT = csv_text()
BODY = TEXT.split("\n", 1)[1]

SAVED_AS = {
    "semicolons and decimal commas": csv_text(";").replace(".", ","),
    "aligned with spaces": csv_text("   ").replace("\n", " \n "),
    "header as a comment": "# " + csv_text(" "),
    "bars": csv_text("|"),
    "byte order mark": TEXT.encode("utf-8-sig"),
    "Windows-1252": TEXT.encode("cp1252"),
    "UTF-16": csv_text("\t").encode("utf-16"),
    "UTF-16 without a mark": TEXT.encode("utf-16-be"),
    "old Mac line ends": TEXT.replace("\n", "\r"),
    "title": "Plant 7, spring\n\n" + csv_text(";"),
    "padded title": "Plant 7,,\n,,\n" + TEXT,
    "export details": "Exported by,Ann\nRows,12\n" + TEXT,
    "group names above the header": "in,in,out\n" + TEXT,
    "separator hint": "sep=;\n" + csv_text(";"),
    "blank rows": TEXT.replace("\n", "\n\n  \n", 3) + ",,\n,,\n",
    "empty columns": "," + TEXT.replace("\n", ",,\n,"),
    "spaces around quotes": ' "temp" , "site" ,"output" \n' + BODY.replace(",", " , "),
    "NUL padding": TEXT.replace("north", "north\0\0"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_file_as_people_save_it_gives_the_clean_table(tmp_path, form):
    assert cells_of(load(tmp_path, SAVED_AS[form], target=None)) == CLEAN


def test_the_notes_tell_how_the_file_was_read(tmp_path):
    table = load(tmp_path, ("Plant 7\n\n" + csv_text(";")).encode("cp1252"))
    assert table.notes["files"][0]["reading"] == [
        "Windows-1252 text separated by semicolons",
        "header in row 3",
        "1 row above the table skipped",
    ]


def test_columns_without_a_header_are_numbered(tmp_path):
    table = load(tmp_path, BODY, target="column 1")
    assert cells_of(table) == {"column 1": TEMP, "column 2": SITE, "column 3": OUTPUT}


def test_a_first_column_may_have_no_name(tmp_path):
    table = load(tmp_path, csv_text(site=None).removeprefix("temp"), target=None)
    assert cells_of(table) == {"column 1": TEMP, "output": OUTPUT}


def test_a_header_of_numbers_is_found_by_the_target(tmp_path):
    text = csv_text(temp=None, site=None, **{"400": TEMP, "410": OUTPUT})
    assert cells_of(load(tmp_path, text)) == {"400": TEMP, "410": OUTPUT, "output": OUTPUT}


@pytest.mark.parametrize("first_row", ["2019,place,2020", "0,1,2"])
def test_a_doubtful_first_row_needs_the_header_setting(tmp_path, first_row):
    text = f"{first_row}\n{BODY}"
    with pytest.raises(TableError, match=r"row 1: .* Set `header`"):
        load(tmp_path, text, target=None)
    assert load(tmp_path, text, target=None, header=True).y.tolist() == OUTPUT
    assert load(tmp_path, text, target=None, header=False).y[1:].tolist() == OUTPUT


REFUSED = {
    "row 4: it has 2 cells, and the table has 3": TEXT.replace("8.0,south", "south"),
    "row 4: it has 4 cells, and the table has 3": TEXT.replace("8.0,", "8,0,"),
    "row 4: a quotation mark": TEXT.replace("south", '"south', 2),
    "row 1: 2 columns are named 'temp'": TEXT.replace("site", "temp"),
    "row 2 and 11 more, column 'column 2': 'north' has no column name": TEXT.replace("site", ""),
    "row 2, column 'output': 'MW' is not a number": TEXT.replace("\n", "\n°C,,MW\n", 1),
    "row 14, column 'output': 'output' is not a number": TEXT + TEXT,
    "row 14, column 'site': 'Total' looks like part of a summary": TEXT + ",Total,1\n",
    "row 14, column 'output': '143.0' looks like part of a summary": TEXT + f",,{sum(OUTPUT)}\n",
    "no rows of data below row 1": "temp,site,output\n",
    "it is empty": " \n",
    "Unpack it": gzip.compress(TEXT.encode(), mtime=0),
    "xls file": b"\xd0\xcf\x11\xe0 old",
    "not a sound xlsx file": b"PK\x03\x04 cut short",
    "not a sound Parquet file": b"PAR1 cut short",
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_malformed_file_is_refused_with_the_place(tmp_path, message):
    with pytest.raises(TableError, match=rf"plant\.csv.*{message}"):
        load(tmp_path, REFUSED[message])


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(TableError, match=r"gone\.csv does not exist"):
        load_table(spec_of(tmp_path / "gone.csv"))


def test_rows_are_numbered_as_a_spreadsheet_shows_them(tmp_path):
    text = csv_text(temp=with_cell(TEMP, 5, "warm"), site=with_cell(SITE, 2, '"far\nnorth"'))
    with pytest.raises(TableError, match="row 7, column 'temp': 'warm'"):
        load(tmp_path, "Title\n\n" + text)


def save_workbook(path, **sheets):
    with pd.ExcelWriter(path) as book:
        for name, columns in sheets.items():
            pd.DataFrame(columns).to_excel(book, sheet_name=name, index=False, startrow=1)
    return path


def test_the_only_sheet_with_a_table_is_chosen(tmp_path):
    path = save_workbook(tmp_path / "a.xlsx", about={"version": [2]}, data=CLEAN)
    assert cells_of(load_table(spec_of(path))) == CLEAN


def test_two_sheets_with_tables_need_the_sheet_setting(tmp_path):
    path = save_workbook(tmp_path / "a.xlsx", May=CLEAN | {"output": TEMP}, June=CLEAN)
    with pytest.raises(TableError, match=r"'May' or 'June'\. Set `sheet`"):
        load_table(spec_of(path))
    with pytest.raises(TableError, match=r"no sheet 'Jun'\. Did you mean 'June'"):
        load_table(spec_of(path, sheet="Jun"))
    assert cells_of(load_table(spec_of(path, sheet="june"))) == CLEAN


def test_the_decimal_mark_applies_only_to_numbers_stored_as_text(tmp_path):
    path = save_workbook(tmp_path / "a.xlsx", data=CLEAN | {"temp": [1.234, "1.234", "2,5"] * 4})
    assert cells_of(load_table(spec_of(path, decimal=",")))["temp"] == [1.234, 1234, 2.5] * 4


def test_a_wrong_cell_in_a_workbook_is_placed_on_its_sheet(tmp_path):
    path = save_workbook(tmp_path / "a.xlsx", data=CLEAN | {"temp": with_cell(TEMP, 4, "warm")})
    with pytest.raises(TableError, match="sheet 'data', row 5, column 'temp': 'warm'"):
        load_table(spec_of(path))


def test_parquet_keeps_its_types_and_a_named_index(tmp_path):
    frame = pd.DataFrame(CLEAN).astype({"site": "category"})
    frame["count"] = pd.array([7, None, 9] * 4, "Int64")
    frame["day"] = pd.Timestamp("1970-01-03 01:00", tz="Europe/Oslo")
    frame.set_index("temp").to_parquet(tmp_path / "a.parquet")
    table = load_table(spec_of(tmp_path / "a.parquet", features=("temp", "site", "count", "day")))
    assert cells_of(table) == CLEAN | {"count": [7, None, 9] * 4, "day": [2.0] * 12}


def test_too_many_rows_are_refused_before_they_are_parsed(tmp_path):
    unparsable = b'"' + b"1,2\n" * (limits.MOST_ROWS + 1)
    with pytest.raises(TableError, match="5,000,001 rows, and the limit is 5,000,000"):
        load(tmp_path, unparsable)


def test_too_many_bytes_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MOST_BYTES", 100)
    with pytest.raises(TableError, match="bytes, and the limit is 100"):
        load(tmp_path, TEXT)
