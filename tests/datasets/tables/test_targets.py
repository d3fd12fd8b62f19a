"""Targets of labels, and splits by time."""

import numpy as np
import pytest

from bnnbench.config.load import load_settings
from bnnbench.core.errors import UserError
from bnnbench.datasets.inputs.splitting import prepare
from bnnbench.datasets.prepared import Withheld
from bnnbench.datasets.tables.loading import load_table
from bnnbench.report.text.notices import notices
from tests.datasets.tables.samples import SITE, csv_text, save, with_cell

DAYS = [f"2024-03-{day:02}" for day in (9, 2, 30, 4, 11, 30, 1, 7, 21, 5, 3, 14)]


def read(folder, content, **keys):
    entry = {"path": str(save(folder / "plant.csv", content))} | keys
    spec = load_settings({"datasets": {"t": entry}}).datasets["t"][0].value.resolve("t")
    return load_table(spec), spec


def labels_of(table):
    return [table.classes[index] for index in table.y]


@pytest.mark.parametrize("labels", [SITE, ["yes", "no"] * 6])
def test_text_is_taken_for_classes(tmp_path, labels):
    table, spec = read(tmp_path, csv_text(site=None, output=labels))
    assert labels_of(table) == labels and spec.classes == table.classes


def test_numbers_are_classes_only_when_asked_and_are_then_in_order_of_value(tmp_path):
    content = csv_text(output=[10, 9, 2, 2] * 3)
    table, spec = read(tmp_path, content)
    assert not spec.classes and "only ever 2, 9 or 10" in " ".join(notices(table, spec))
    table, _ = read(tmp_path, content, task="classes")
    assert table.classes == ("2", "9", "10") and table.y.tolist() == [2, 1, 0, 0] * 3


def test_a_class_in_another_letter_case_is_the_same_class(tmp_path):
    table, _ = read(tmp_path, csv_text(site=None, output=with_cell(SITE, 2, "North")))
    assert labels_of(table) == SITE


def test_a_row_without_a_label_is_dropped(tmp_path):
    table, _ = read(tmp_path, csv_text(site=None, output=with_cell(SITE, 2, "NA")))
    assert labels_of(table) == SITE[1:]


@pytest.mark.parametrize(
    ("labels", "keys", "message"),
    [
        (list("abcdefghijkl"), {}, "12 different labels in 12 rows"),
        (["same"] * 12, {}, "nothing to learn"),
        (SITE, {"task": "regression"}, "set `task` to classes"),
        (with_cell(list(range(12)), 5, "lost"), {}, "row 5, column 'output'"),
    ],
)
def test_a_doubtful_target_is_refused(tmp_path, labels, keys, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, csv_text(output=labels), **keys)


def test_a_test_file_keeps_the_training_files_classes(tmp_path):
    content, other = csv_text(site=None, output=SITE), tmp_path / "other.csv"
    save(other, "temp,output\n1,south\n2,north\n")
    assert labels_of(read(tmp_path, content, test=str(other))[0])[-2:] == ["south", "north"]
    save(other, "temp,output\n1,south\n2,east\n")
    with pytest.raises(UserError, match=r"row 3.*'east' is not a class"):
        read(tmp_path, content, test=str(other))


@pytest.mark.parametrize("times", [DAYS, [int(day[-2:]) for day in DAYS]])
def test_a_split_by_time_trains_on_the_past(tmp_path, times):
    table, spec = read(tmp_path, csv_text(day=times), target="output", time="day")
    assert [feature.name for feature in table.features] == ["temp", "site", "day"]
    for seed in (0, 1):
        assert prepare(table, spec, seed).rows["in_domain"].tolist() == [2, 5]
        trial = prepare(table, spec, seed, Withheld(validation=0.2)).rows
        assert trial["validation"].tolist() == [8, 11]
        assert not np.isin(trial["train"], [2, 5, 8, 11]).any()


@pytest.mark.parametrize(
    ("times", "keys", "message"),
    [
        (with_cell(DAYS, 4, ""), {}, "row 4.*gives no time"),
        (DAYS[:1] * 12, {}, "same time"),
        ([f"{day}/3/2024" for day in range(1, 13)], {}, "`date_order`"),
        (DAYS, {"group": "site"}, "Keep one"),
    ],
)
def test_doubtful_times_are_refused(tmp_path, times, keys, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, csv_text(day=times), target="output", time="day", **keys)
