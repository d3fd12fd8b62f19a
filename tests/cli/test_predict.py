import csv
import io
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bnnbench import TrainedModel
from bnnbench.cli import predict
from bnnbench.core.errors import UserError
from bnnbench.store.runs import read_run
from tests.datasets.tables.samples import FAULTS, save
from tests.stages import make_plan, train_run

NEW = FAULTS / "sites-new.csv"


def train(folder, method, **dataset):
    grid = {"datasets": "t", "methods": method, "architectures": "1x8", "sigmas": "inferred"}
    plan = make_plan(folder, datasets={"t": dataset}, grid=grid)
    return train_run(plan, *plan.runs.values())


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sites")
    return train(folder, "anchored", path=str(FAULTS / "sites.csv"), categorical=["site"])


def call(run, rows=NEW, output=None, **keywords):
    predict.main(run, rows, output, None, None, None, **keywords)


def rows_of(text):
    return list(csv.reader(io.StringIO(text)))


def test_doubtful_rows_are_flagged_and_summarised(run, capsys):
    call(run)
    out, err = capsys.readouterr()
    unseen, filled = "unseen category '4' in 'site'", "missing 'x' with no such row in training"
    missing = "missing category in 'site'"
    assert [row[-1] for row in rows_of(out)] == ["notice", *[""] * 4, unseen, filled, missing, ""]
    assert "3 of 8 rows" in err
    assert err.splitlines()[1:] == [
        f"  {unseen}: row 6",
        f"  {missing}: row 8",
        f"  {filled}: row 7",
        "The column notice marks them.",
    ]


def test_the_files_own_cells_come_out_as_they_were_written(run, tmp_path, capsys):
    text = "site,x,y,code\n1,0,NA,007\n3.0,-.50,-,1e3\n"
    call(run, save(tmp_path / "new.csv", text))
    out, err = capsys.readouterr()
    assert [row[:4] for row in rows_of(out)] == rows_of(text)
    assert err == ""


@pytest.mark.parametrize("form", ["xlsx", "parquet"])
def test_stored_whole_numbers_stay_whole(run, tmp_path, capsys, form):
    frame = pd.DataFrame({"site": pd.array([1, None], "Int64"), "x": [0, 1]})
    (frame.to_excel if form == "xlsx" else frame.to_parquet)(tmp_path / f"a.{form}", index=False)
    call(run, tmp_path / f"a.{form}")
    assert [row[:2] for row in rows_of(capsys.readouterr().out)[1:]] == [["1", "0"], ["", "1"]]


def test_a_huge_input_is_refused_with_its_place(run, tmp_path):
    with pytest.raises(UserError, match=r"new\.csv, row 3, column 'x': '1e20' is too far"):
        call(run, save(tmp_path / "new.csv", "site,x\n1,0\n1,1e20\n"))


def test_a_model_without_an_encoding_writes_no_infinity(tmp_path):
    plan = make_plan(tmp_path, grid={"methods": "anchored", "architectures": "1x8"})
    run = train_run(plan, *plan.runs.values())
    with pytest.raises(UserError, match="row 2: the prediction is not finite"):
        call(run, save(tmp_path / "new.csv", "1,0,0,0\n1e30,0,0,0\n"))


def test_an_sd_that_a_method_lacks_is_left_empty(run, monkeypatch, capsys):
    whole = TrainedModel.predict
    monkeypatch.setattr(
        TrainedModel, "predict", lambda *a: whole(*a).assign(noise_sd=lambda r: r.noise_sd * np.nan)
    )
    call(run)
    assert rows_of(capsys.readouterr().out)[1][4] == ""


@pytest.mark.parametrize("method", ["mfvi", "anchored", "deep-ensemble"])
def test_a_fill_value_in_a_test_row_is_not_divergence(tmp_path, method):
    lines = (FAULTS / "fill.csv").read_text().splitlines(keepends=True)
    path = save(tmp_path / "train.csv", "".join(lines[:1] + lines[10:]))
    test = save(tmp_path / "test.csv", "".join(lines[:10]))
    found = read_run(train(tmp_path, method, path=str(path), test=str(test)))
    assert found.predictions["in_domain"]["epistemic_sd"].argmax() == 2


def test_output_goes_through_a_symlink(run, tmp_path):
    (tmp_path / "link.csv").symlink_to(save(tmp_path / "real.csv", "old"))
    call(run, output=tmp_path / "link.csv")
    assert (tmp_path / "link.csv").is_symlink()
    assert (tmp_path / "real.csv").read_text().startswith("site,x,mean,")


def test_output_goes_through_a_fifo(run, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        call(run, output=tmp_path / "pipe")
        assert reader.read().startswith("site,x,mean,")
    assert (tmp_path / "pipe").is_fifo()


def test_a_tsv_file_has_tabs(run, tmp_path):
    call(run, output=tmp_path / "out.tsv")
    assert (tmp_path / "out.tsv").read_text().startswith("site\tx\tmean\t")


@pytest.mark.parametrize(
    ("name", "message"),
    [(".", "is a folder"), ("out.XLSX", "writes CSV, not .XLSX"), ("out.csv.gz", "not .gz")],
)
def test_an_output_that_cannot_take_csv_is_refused(run, tmp_path, monkeypatch, name, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=message):
        call(run, output=Path(name))
    assert not list(tmp_path.iterdir())
