import os
import subprocess
import sys
from dataclasses import replace

import numpy as np

from bnnbench.core.splits import ReadySplits
from bnnbench.datasets.synthetic import generate
from bnnbench.store import netcdf
from bnnbench.store.datasets import read_dataset, write_dataset
from bnnbench.store.formats import DATASET
from tests.datasets.tables.samples import TEMP, cells_of, csv_text, load, with_cell
from tests.helpers import SMALL


def test_a_table_is_read_back_as_it_was_written(tmp_path):
    table = load(tmp_path, csv_text(**{"kg/m³ <b>": with_cell(TEMP, 3, "")}))
    write_dataset(tmp_path / "a.nc", SMALL, table)
    stored = read_dataset(tmp_path / "a.nc")
    assert cells_of(stored) == cells_of(table)
    assert (stored.notes, stored.groups, stored.is_test) == (table.notes, None, None)
    attributes = netcdf.read(tmp_path / "a.nc", DATASET, only=()).attributes
    assert (attributes["kind"], attributes["settings"]["n_train"]) == ("table", 150)


def test_groups_test_rows_and_many_levels_are_stored(tmp_path):
    table = load(tmp_path, csv_text(), features=("site",))
    site = replace(table.features[0], levels=tuple(f"{n:0100}" for n in range(1000)))
    table = replace(table, features=(site,), groups=np.arange(12) // 3, is_test=np.arange(12) > 9)
    write_dataset(tmp_path / "a.nc", SMALL, table)
    stored = read_dataset(tmp_path / "a.nc")
    assert stored.features[0].levels == site.levels
    np.testing.assert_array_equal(stored.groups, table.groups)
    np.testing.assert_array_equal(stored.is_test, table.is_test, strict=True)


def test_a_file_of_splits_is_not_taken_for_a_table(tmp_path):
    write_dataset(tmp_path / "a.nc", SMALL, ReadySplits(generate(SMALL)))
    np.testing.assert_equal(read_dataset(tmp_path / "a.nc").splits, generate(SMALL))


def test_what_training_needs_does_not_import_pandas():
    code = (
        "import sys, bnnbench.store.datasets, bnnbench.datasets.uci; print('pandas' in sys.modules)"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=environment).strip() == b"False"
    )
