import bz2
import gzip
import io
import lzma
import tarfile
import zipfile

import pandas as pd
import pyarrow
import pytest

from bnnbench.core.errors import TableError
from bnnbench.datasets.tables import sheet
from bnnbench.datasets.tables.loading import load_table
from tests.datasets.tables.samples import (
    CLEAN,
    FAULTS,
    OUTPUT,
    SITE,
    TEMP,
    cells_of,
    csv_text,
    load,
    load_fault,
    spec_of,
    with_cell,
)

TEXT = csv_text()
BODY = TEXT.split("\n", 1)[1]


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def tarred(content):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz") as archive:
        member = tarfile.TarInfo("plant.csv")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return file.getvalue()


PACKERS = {
    "gzip": gzip.compress,
    "bzip2": bz2.compress,
    "xz": lzma.compress,
    "zstd": lambda content: pyarrow.compress(content, "zstd", asbytes=True),
    "zip": lambda content: zipped({"a/": "", "a/plant.csv": content, "__MACOSX/a/._plant.csv": ""}),
    "tar.gz": tarred,
}
SAVED_AS = {name: pack(TEXT.encode()) for name, pack in PACKERS.items()} | {
    "UTF-32": TEXT.encode("utf-32"),
    "comments": "# handmade\n# " + csv_text(" ").replace("\n8.0", "\n# 1 east 2\n8.0"),
    "row names": '"temp","site","output"\n'
    + "".join(f'"r{i}",{row}\n' for i, row in enumerate(BODY.split())),
    "trailing separators below the header": "temp;site;output\n"
    + BODY.replace(",", ";").replace("\n", ";\n"),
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


@pytest.mark.parametrize("first_row", ["2019,place,2020", "0.5,place,1.5"])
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
    "row 6: it has too many cells": "@relation r\n@attribute x real\n@attribute output real\n"
    "@data\n1,2\n1,5,3\n",
    "it holds 2 files": zipped({"a.csv": TEXT, "b.csv": TEXT}),
    r"NumPy archive of arrays \(X.npy and y.npy\)": (FAULTS / "arrays.npz").read_bytes(),
    "not a table in a known format": bytes(range(256)),
    "row 2: it has 3 cells, and the table has 2": "n,output\n"
    + "".join(f"{n},1,5\n" for n in range(12)),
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
    unparsable = b'"' + b"1,2\n" * (sheet.LIMITS["rows"] + 1)
    with pytest.raises(TableError, match="5,000,001 rows, and the limit is 5,000,000"):
        load(tmp_path, unparsable)


def test_too_many_bytes_are_refused(tmp_path, monkeypatch):
    monkeypatch.setitem(sheet.LIMITS, "bytes", 100)
    with pytest.raises(TableError, match="bytes, and the limit is 100"):
        load(tmp_path, TEXT)


@pytest.mark.parametrize("name", ["plain.csv.gz", "plain.csv.zip", "plain.xls", "plain.ods"])
def test_a_file_that_is_cut_short_is_called_damaged(tmp_path, name):
    content = (FAULTS / name).read_bytes()
    with pytest.raises(TableError, match=r"plant\.csv cannot be read .* damaged"):
        load(tmp_path, content[: len(content) // 2])


@pytest.mark.parametrize("form", PACKERS)
def test_the_size_limit_holds_for_unpacked_content(tmp_path, monkeypatch, form):
    monkeypatch.setitem(sheet.LIMITS, "bytes", 20_000)
    packed = PACKERS[form]((TEXT + BODY * 200).encode())
    assert len(packed) < 20_000
    with pytest.raises(TableError, match="bytes, and the limit is 20,000"):
        load(tmp_path, packed)


@pytest.mark.parametrize(
    "name",
    [
        *("plain.csv.gz", "plain.csv.zip", "plain.xls", "plain.ods"),
        *("row_names.txt", "savetxt_header.csv", "small.arff"),
    ],
)
def test_other_programs_files_give_the_plain_table(name):
    plain = pd.read_csv(FAULTS / "plain.csv").to_dict("list")
    assert cells_of(load_fault(name, "y")) == plain


def test_a_tab_may_follow_numbers_that_spaces_separate():
    y, a, b = (pd.read_csv(FAULTS / "plain.csv")[name].tolist() for name in "yab")
    table = load_fault("spaces_then_tab.data", "column 1")
    assert cells_of(table) == {"column 1": y, "column 2": a, "column 3": b}


def test_thousands_between_tabs_are_not_two_cells(tmp_path):
    text = "".join(f"{n} 250\t{y}\n" for n, y in enumerate(OUTPUT, 1))
    assert cells_of(load(tmp_path, text, target=None))["column 1"][:2] == [1250, 2250]


def test_arff_declares_its_categories(tmp_path):
    head = "@RELATION r\n@attribute zone {1,2}\n@attribute output real\n@data\n"
    rows = "".join(f"{zone},{y}\n" for zone, y in zip("12?" * 4, OUTPUT, strict=True))
    assert cells_of(load(tmp_path, head + rows)) == {"zone": ["1", "2", None] * 4, "output": OUTPUT}


def test_a_name_may_start_with_a_number_sign(tmp_path):
    assert "# of pumps" in cells_of(load(tmp_path, TEXT.replace("temp", "# of pumps")))


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("label", ["°C", "€", "é", "m²", "–"])
def test_a_rare_character_is_decoded(tmp_path, encoding, label):
    text = csv_text(site=["a", label] * 6).encode(encoding)
    assert cells_of(load(tmp_path, text))["site"][1] == label


@pytest.mark.parametrize(
    ("name", "names"), [("pandas_default_names.csv", "012"), ("pandas_two_columns.csv", "01")]
)
def test_the_names_that_pandas_gives_are_a_header(name, names):
    assert cells_of(load_fault(name)) == pd.read_csv(FAULTS / name)[list(names)].to_dict("list")


@pytest.mark.parametrize(
    ("names", "index"), [((0, 1), True), ((2019, 2020), True), ((0, 1, "y"), False)]
)
@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_numbers_beside_an_index_or_a_name_are_a_header(tmp_path, names, index, suffix):
    frame, path = pd.DataFrame(dict.fromkeys(names, TEMP)), tmp_path / f"a.{suffix}"
    (frame.to_csv if suffix == "csv" else frame.to_excel)(path, index=index)
    assert cells_of(load_table(spec_of(path, None))) == dict.fromkeys(map(str, names), TEMP)


@pytest.mark.parametrize("first_row", ["0,1", "2019,2020", "400.5,410.5"])
def test_numbers_that_could_be_names_need_the_header_setting(tmp_path, first_row):
    text = first_row + "\n" + "".join(f"{x},{-x}\n" for x in TEMP)
    with pytest.raises(TableError, match=r"row 1: .* Set `header`"):
        load(tmp_path, text, target=None)


@pytest.mark.parametrize("first_row", ["0,north,1", "0,NA,1"])
def test_a_first_row_with_a_usual_label_is_data(tmp_path, first_row):
    assert len(load(tmp_path, f"{first_row}\n{BODY}", target=None).y) == 13


@pytest.mark.parametrize("first_row", ["0,0", "1,2", "-500,-500", ",3", "500,1"])
def test_other_first_rows_of_numbers_are_data(tmp_path, first_row):
    text = first_row + "\n" + "".join(f"{x},{-x}\n" for x in TEMP)
    assert len(load(tmp_path, text, target=None).y) == 13
