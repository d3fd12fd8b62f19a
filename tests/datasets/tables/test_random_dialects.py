"""Random tables, written in random dialects, must be read back exactly."""

import random

import pandas as pd
import pytest

from bnnbench.datasets.tables.loading import load_table
from tests.datasets.tables.samples import cells_of, load, spec_of

NAMES = ["mass", "Größe", "rate, %", 'pipe 5"', "a;b", "cost $", "x y"]
LABELS = ["red", "dark blue", "crème", "a,b;c", 'say "hi"']


def random_table(rng):
    rows = rng.randint(12, 40)

    def numbers():
        # At most the 15 significant digits that a workbook keeps.
        scale, digits = 10 ** rng.randint(0, 6), rng.choice([0, 1, 2, 3, 5, 7])
        return [round(rng.gauss(0, 3 * scale), digits) for _ in range(rows)]

    columns = {}
    for name in rng.sample(NAMES, rng.randint(1, 4)):
        cells = numbers() if not columns or rng.random() < 0.6 else rng.choices(LABELS, k=rows)
        columns[name] = [None if rng.random() < 0.05 else cell for cell in cells]
    # Eighths have three decimals, but those below 1 show which mark is the decimal one.
    return columns | {"output": [0.125, *(rng.randint(-9000, 9000) / 8 for _ in range(rows - 1))]}


def random_text(rng, columns):
    separator = rng.choice([",", ";", "\t", "|", " "])
    decimal = rng.choice(".,")
    thousands = rng.choice(["", "", "\u00a0", "," if decimal == "." else "."])
    quote_all = rng.random() < 0.3
    missing = rng.choice(["NA", "NaN"] if separator == " " else ["", "NA", "#N/A"])
    missing = "NaN" if quote_all and missing == "NA" else missing  # in quotes, it is a label

    def write(cell):
        if isinstance(cell, float):
            text = f"{cell:,}".removesuffix(".0").translate(
                {ord(","): thousands, ord("."): decimal}
            )
        else:
            text = missing if cell is None else cell
        if quote_all or separator in text or '"' in text:
            text = '"' + text.replace('"', '""') + '"'
        return " " * rng.randint(0, 1) + text + " " * rng.randint(0, 1)

    end = separator * rng.choice([0, 0, 2])
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    lines = [separator.join(map(write, row)) + end for row in rows]
    for _ in range(rng.randint(0, 2)):
        lines.insert(rng.randrange(len(lines)), rng.choice(["", "  ", separator * 2]))
    title = rng.choice([[], ["Measurements"], ["Measurements", ""]])
    text = rng.choice(["\n", "\r\n", "\r"]).join(title + lines + [""] * rng.randint(0, 2))
    return text.encode(rng.choice(["utf-8", "utf-8-sig", "cp1252", "utf-16", "utf-16-le"]))


@pytest.mark.parametrize("seed", range(60))
def test_text(tmp_path, seed):
    rng = random.Random(seed)
    columns = random_table(rng)
    table = load(tmp_path, random_text(rng, columns), target=rng.choice([None, "OUTPUT"]))
    assert cells_of(table) == columns


@pytest.mark.parametrize("seed", range(4))
def test_xlsx_and_parquet(tmp_path, seed):
    rng = random.Random(seed)
    columns = random_table(rng)
    frame = pd.DataFrame(columns)
    frame.to_parquet(tmp_path / "a.parquet")
    assert cells_of(load_table(spec_of(tmp_path / "a.parquet"))) == columns
    frame.to_excel(tmp_path / "a.xlsx", startrow=rng.randint(0, 3), startcol=rng.randint(0, 2))
    assert cells_of(load_table(spec_of(tmp_path / "a.xlsx"))) == columns
