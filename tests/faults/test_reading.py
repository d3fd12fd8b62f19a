"""Made-up files of the kinds that people have, each with what it means."""

import gzip
import json
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bnnbench.config.load import load_settings
from bnnbench.core.errors import TableError
from bnnbench.datasets.inputs.encoding import Encoding
from bnnbench.datasets.inputs.splitting import prepare
from bnnbench.datasets.tables import sheet
from bnnbench.datasets.tables.loading import load_table
from bnnbench.report.text.notices import notices
from tests.datasets.tables.samples import cells_of, csv_text, load, note_on, with_cell

HERE = Path(__file__).parent / "reading"
REAL = Path(__file__).parents[3] / "shared" / "data" / "real"


def spec_of(path, target="y", **keys):
    entry = {"path": str(HERE / path), "target": target} | keys
    settings = load_settings({"datasets": {"t": entry}}, with_studies=False)
    return settings.datasets["t"][0].value.resolve("t")


def read(path, target="y", **keys):
    return load_table(spec_of(path, target, **keys))


def column(tmp_path, cells, name="c", **keys):
    """Return the feature that these cells make, or None if they are left out."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {name: cells} | dict(zip("xy", random.normal(size=(2, len(cells))), strict=True))
    )
    frame.to_csv(tmp_path / "t.csv", index=False)
    return next((f for f in read(tmp_path / "t.csv", **keys).features if f.name == name), None)


@pytest.mark.parametrize(
    ("file", "name", "levels"),
    [
        ("labels-with-decimal.csv", "layout", 5),
        ("labels-3-plus.csv", "pets", 4),
        ("labels-over-12.csv", "model", 13),
        ("store-id.csv", "store_id", 3),
        ("postcodes.csv", "postcode", 4),
        ("clock-and-codes.xlsx", "code", 3),
        ("one-misspelt-label.csv", "remark", 3),
        ("spaces-in-labels.arff", "tone", 3),
    ],
)
def test_labels_are_categories(file, name, levels):
    table = read(file, "c" if file.endswith("arff") else "y")
    assert [len(f.levels) for f in table.features if f.name == name] == [levels]
    rows = table.notes["files"][0]["rows"]
    assert rows["used"] == rows["read"] >= 48


@pytest.mark.parametrize(
    ("file", "target", "first"),
    [
        ("year-to-date.csv", "y", {"sales_year_to_date": 15000.5}),
        ("rupee-target.csv", "fee", {"fee": 3000}),
        ("rupee-feature.csv", "y", {"cost": 1000, "reais": 10.5}),
        ("units-and-currency.csv", "pay", {"mass": 50, "share": 40, "pay": 39430}),
        ("indian-grouping.csv", "y", {"km": 110500}),
        ("durations.parquet", "wait", {"trip": 494, "wait": 7200}),
        ("clock-and-codes.xlsx", "y", {"clock": 1800, "elapsed": 1200, "code": "0042"}),
    ],
)
def test_quantities_are_numbers(file, target, first):
    cells = cells_of(table := read(file, target))
    assert {name: cells[name][0] for name in first} == first and not table.classes


@pytest.mark.parametrize("file", ["id-mostly-digits.csv", "id-starts-with-digits.csv"])
def test_an_identifier_is_dropped(file):
    assert list(cells_of(table := read(file, "left"))) == ["x", "left"] and len(table.y) == 48


@pytest.mark.parametrize(
    ("file", "target", "classes"),
    [
        ("target-greater-than.csv", "band", ("<=20K", ">20K")),
        ("classes-differ-in-case.csv", "genotype", ("BB", "Bb", "bb")),
        ("text-no-header.csv", None, ("no", "yes")),
        ("text-no-header-rows-skipped.csv", None, ("no", "yes")),
    ],
)
def test_classes_keep_all_their_rows(file, target, classes):
    table = read(file, target)
    assert (table.classes, len(table.y)) == (classes, 48)


def test_a_class_named_na_needs_quotes_a_type_or_the_setting_that_the_notice_names(tmp_path):
    spec = spec_of("class-named-NA.csv", "region")
    assert "NA was taken for a missing value" in (notice := notices(load_table(spec), spec)[0])
    assert "`not_missing`" in notice
    frame = pd.read_csv(spec.path, keep_default_na=False)
    frame.to_parquet(tmp_path / "a.parquet")
    text = frame.to_csv(index=False, quoting=2) + "0.5,NA\n"  # as R writes a missing value
    (tmp_path / "a.csv").write_text(text)
    for table in (
        read(spec.path, "region", not_missing="NA"),
        *(read(tmp_path / name, "region") for name in ("a.parquet", "a.csv")),
    ):
        assert (table.classes, len(table.y)) == (("AS", "EU", "NA"), 48)


def test_a_misspelt_label_has_a_notice():
    spec = spec_of("one-misspelt-label.csv")
    assert "'No Note' as 'No note'" in notices(load_table(spec), spec)[0]


def test_over_a_thousand_categories_are_encoded_by_effect():
    spec = spec_of("many-item-codes.csv")
    assert prepare(load_table(spec), spec, 0).splits["train"].x.shape == (1664, 2)


@pytest.mark.parametrize("form", ["day-first", "month-first", "month-name", "year-month"])
def test_the_latest_dates_are_held_out(form):
    spec = spec_of(f"dates-{form}.csv", time="when")
    assert prepare(load_table(spec), spec, 0).rows["in_domain"].tolist() == list(range(38, 48))


DAYS = pd.date_range("1999-11-20", periods=30, freq="5D")
MONTHS = pd.date_range("1998-01-01", periods=30, freq="3MS")


@pytest.mark.parametrize(
    ("moments", "form"),
    [
        *((DAYS, form) for form in ("%d/%m/%y", "%m-%d-%Y", "%d.%m.%Y", "%Y/%m/%d", "%Y%m%d")),
        *((DAYS, form) for form in ("%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y", "%d%b%Y")),
        (DAYS, "%y-%m-%d"),
        (DAYS + pd.Timedelta("15h"), "%d/%m/%Y %I:%M %p"),
        (DAYS + pd.Timedelta("15h"), "%a %m/%d/%Y %H:%M"),
        *((MONTHS, form) for form in ("%m/%Y", "%b-%y", "%B %Y", "%Y %b", "%YM%m", "%Y Q%q")),
    ],
)
def test_dates_are_read_in_any_order_that_their_column_settles(tmp_path, moments, form):
    found = column(tmp_path, moments.to_period("s").strftime(form), "date")
    days = (moments - pd.Timestamp(0)) / pd.Timedelta("1D")
    assert found.kind == "date" and found.values.tolist() == days.tolist()


@pytest.mark.parametrize(
    ("name", "first", "step"), [("Date", 45322, 1), ("timestamp", 1706659200, 86400)]
)
def test_counted_days_and_seconds_are_dates_under_such_a_name(tmp_path, name, first, step):
    cells = first + step * np.arange(12)
    assert column(tmp_path, cells, name).values[0] == np.datetime64("2024-01-31").astype(int)
    assert column(tmp_path, cells, "price").kind == "number"


def test_an_order_that_nothing_settles_needs_its_setting_and_new_rows_follow_training(tmp_path):
    text = csv_text(day=[f"{n}/2/2024" for n in range(1, 13)])
    assert "`date_order`" in note_on(load(tmp_path, text), "day")
    with pytest.raises(TableError, match=r"'1/2/2024' could have .* `date_order`"):
        load(tmp_path, text, time="day")
    for order, step in (("dmy", 1), ("mdy", 31)):
        table = load(tmp_path, text, date_order=order, features=("day",))
        assert np.diff(table.features[0].values)[0] == step
        (new,) = Encoding.fit(table, np.arange(12)).typed(pd.DataFrame({"day": ["3/2/2024"]}))
        assert new.values[0] == table.features[0].values[2]


@pytest.mark.parametrize(
    ("form", "factor"),
    [
        ("{} €", 1),
        ("-${}", -1),
        ("(£{})", -1),
        ("USD {}", 1),
        ("{}°C", 1),
        ("{} m/s", 1),
        ("{} m2", 1),
        ("{} %", 1),
        ("{} ± 0.2", 1),
    ],
)
def test_one_shared_unit_is_left_out(tmp_path, form, factor):
    values = np.arange(30) * 1.5 + 1
    assert column(tmp_path, [*map(form.format, values)]).values.tolist() == list(factor * values)


@pytest.mark.parametrize("units", [("kg", "lb"), ("$", "€"), ("K", "M"), ("%", "")])
def test_two_units_stop(tmp_path, units):
    with pytest.raises(TableError, match=r"row \d+ and 9 more, column 'c': .* other numbers"):
        column(tmp_path, [f"{n * 1.5} {units[n % 3 == 0]}" for n in range(1, 31)])


def test_new_rows_may_leave_out_the_unit_but_not_change_it():
    table = read("units-and-currency.csv", "pay")
    encoding, rows = Encoding.fit(table, np.arange(48)), {"share": ["40%", "40"]}
    inputs = encoding.transform(pd.DataFrame(rows | {"mass": ["50", "50 kg"]}).iloc[[0]])
    np.testing.assert_array_equal(inputs[0], encoding.encode(table.features)[0])
    assert encoding.typed(pd.DataFrame(rows | {"mass": ["50", "50 kg"]}))[0].values.tolist() == [
        50,
        50,
    ]
    with pytest.raises(TableError, match=r"'110 lb' .* the unit 'kg'"):
        encoding.transform(pd.DataFrame(rows | {"mass": ["110 lb", "111 lb"]}))


@pytest.mark.parametrize(
    "labels",
    [
        ["< 0 DM", "1 - 200 DM", "> 200 DM", "unknown"],
        ["1Story", "2Story", "1.5Fin", "SLvl"],
        ["1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "refused"],
        [*map(str, range(60, 90)), "90+"],
        [f"{row}{seat}" for row in range(1, 11) for seat in "AB"],
        ["1.2.0", "1.10.0", "2.0.1"],
        ["0-4", "5-9", "10-14"],
        ["A", *(f"0{n // 4 + 1}.{n % 4 + 1}" for n in range(30))],
    ],
)
def test_labels_with_digits_are_categories(tmp_path, labels):
    assert column(tmp_path, labels * 12).levels == tuple(sorted(labels))


@pytest.mark.parametrize(
    ("labels", "levels"),
    [
        (["Yes", "yes", "YES", "no", "No"], 2),
        ([">50K", ">50K.", "<=50K"], 2),
        (["AaBb", "aabb", "AABB"], 3),
        (["mW", "MW"], 2),
    ],
)
def test_letter_case_parts_labels_only_where_it_may_have_a_meaning(tmp_path, labels, levels):
    assert len(column(tmp_path, labels * 6).levels) == levels


@pytest.mark.parametrize(
    ("usual", "cell", "is_code"),
    [
        (range(-5, 5), -999, True),
        (range(0, 90_000, 3000), -999, True),
        (range(1, 6), 99, True),
        (range(20, 80, 2), 999.9, True),
        (range(0, 90, 3), 99, False),
        (range(-3000, 3000, 200), -999, False),
        (range(1, 6), 250, False),
    ],
)
def test_a_code_far_outside_its_column_is_missing(tmp_path, usual, cell, is_code):
    cells = [cell, *usual, *usual, cell]
    assert column(tmp_path, cells).missing.sum() == 2 * is_code
    assert not column(tmp_path, cells, not_missing=[cell]).missing.any()


def test_a_code_in_new_rows_is_missing_too(tmp_path):
    encoding = Encoding.fit(load(tmp_path, csv_text()), np.arange(12))
    assert encoding.flags(pd.DataFrame({"temp": [-999], "site": "north"}))[0].startswith("missing")


@pytest.mark.parametrize("file", ["records.json", "records.jsonl", "table.dta", "table.feather"])
def test_other_formats_give_one_table(file):
    expected = pd.DataFrame(json.loads((HERE / "records.json").read_text())).to_dict("list")
    assert cells_of(read(file)) == expected and len(expected["y"]) == 48


@pytest.mark.parametrize("form", ["columns", "split", "table", "write_sav", "write_xport"])
def test_frames_as_pandas_spss_and_sas_write_them(tmp_path, form):
    frame, path = pd.read_feather(HERE / "table.feather"), tmp_path / "table"
    if form.startswith("write"):
        keys = {"file_format_version": 5} if form == "write_xport" else {}
        getattr(pytest.importorskip("pyreadstat"), form)(frame, str(path), **keys)
    else:
        frame.to_json(path, orient=form)
    cells = cells_of(read(path))
    assert cells.pop("kind") == frame.pop("kind").tolist()
    np.testing.assert_allclose(pd.DataFrame(cells), frame, atol=1e-12)


def test_a_table_of_only_an_index_and_a_target_is_a_series(tmp_path):
    table = load(tmp_path, csv_text(temp=None, site=None, n=range(12)))
    assert list(cells_of(table)) == ["n", "output"]


def test_a_stray_word_is_named_with_the_setting_that_makes_it_missing(tmp_path):
    cells = with_cell(list(np.arange(30) / 4), 7, "<0.1")
    with pytest.raises(TableError, match=r"row 7, column 'c': '<0.1' .* `missing_codes`"):
        column(tmp_path, cells)


def test_a_packed_file_past_the_limit_is_refused_without_being_kept(tmp_path, monkeypatch):
    monkeypatch.setitem(sheet.LIMITS, "bytes", 200_000_000)
    packed = gzip.compress(bytes(10_000_000)) * 21
    tracemalloc.start()
    with pytest.raises(TableError, match="the limit is 200,000,000"):
        load(tmp_path, packed)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 80_000_000


@pytest.mark.skipif(not REAL.is_dir(), reason="the public files in ../shared are absent")
@pytest.mark.parametrize(
    ("file", "target", "shape"),
    [("AmesHousing.csv", "SalePrice", (2930, 79)), ("credit.csv", "amount", (1000, 20))],
)
def test_well_known_tables_load_as_they_are(file, target, shape):
    table = read(REAL / file, target)
    assert (len(table.y), len(table.features)) == shape
