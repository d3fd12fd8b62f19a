"""A small table that the tests save in many ways."""

from pathlib import Path

from bnnbench.core.specs import TableDataset
from bnnbench.datasets.inputs.encoding import Encoding
from bnnbench.datasets.inputs.splitting import prepare
from bnnbench.datasets.tables.loading import load_table

FAULTS = Path(__file__).parent / "faults"
TEMP = [3.5, -1.25, 8.0, 2.75, 0.5, 6.25, 4.0, -3.5, 7.75, 1.5, 5.25, 9.5]
SITE = ["north", "Tromsø", "south"] * 4
OUTPUT = [10.5, 12.0, 9.25, 14.5, 11.0, 13.75, 8.5, 15.0, 10.0, 12.5, 9.75, 16.25]


def csv_text(separator=",", **changes):
    """The table as text. A change adds or replaces a column, or removes it if None."""
    columns = {"temp": TEMP, "site": SITE, "output": OUTPUT} | changes
    columns = {name: cells for name, cells in columns.items() if cells is not None}
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def with_cell(cells, row, value):
    """`row` is the number that a spreadsheet shows, so the first row of data is 2."""
    return [value if i + 2 == row else cell for i, cell in enumerate(cells)]


def save(path, content):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def spec_of(path, target="output", **settings):
    return TableDataset(str(path), "digest", target, **settings)


def load(folder, content, **settings):
    return load_table(spec_of(save(folder / "plant.csv", content), **settings))


def load_fault(name, target=None, **settings):
    return load_table(spec_of(FAULTS / name, target, **settings))


def cells_of(table):
    """Each column as a plain list, with None for a missing value."""
    columns = {}
    for feature in table.features:
        values = feature.values.tolist()
        columns[feature.name] = [
            None if missing else feature.levels[value] if feature.levels else value
            for value, missing in zip(values, feature.missing, strict=True)
        ]
    return columns | {table.target: table.y.tolist()}


def note_on(table, name):
    note = next(note for note in table.notes["columns"] if note["name"] == name)
    return f"{note['role']}: {note['action']}"


CLEAN = {"temp": TEMP, "site": SITE, "output": OUTPUT}


def split_table(table, spec, seed):
    prepared = prepare(table, spec, seed)
    return prepared.splits, Encoding.restored(None, prepared.encoding)
