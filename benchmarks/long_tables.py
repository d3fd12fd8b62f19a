"""`bnnbench compare`, at its defaults, on a long table that has a column of 1,000 categories.

python -m benchmarks.long_tables 50000 500000
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.timing import measure_command, print_table

_SHOPS, _NUMBERS = 1000, 8


def write_sales(path: Path, rows: int) -> None:
    """Friedman's first function, an effect for each shop, and unit noise: at best, NLL 1.42."""
    random = np.random.default_rng(0)
    x, shop = random.random((_NUMBERS, rows)), random.integers(_SHOPS, size=rows)
    sales = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
    sales += 2 * random.normal(size=_SHOPS)[shop] + random.normal(size=rows)
    table = pd.DataFrame(x.T).add_prefix("x").assign(shop=np.char.mod("s%d", shop), sales=sales)
    table.to_csv(path, index=False, float_format="%.5f")


def main() -> None:
    found = {}
    for rows in map(int, sys.argv[1:]):
        with tempfile.TemporaryDirectory() as name:
            write_sales(Path(name, "sales.csv"), rows)
            command = [sys.executable, "-m", "bnnbench", "compare", "sales.csv"]
            found[f"{rows:,}"] = measure_command(command, Path(name))
            print(Path(name, "output.txt").read_text())
    print_table(["rows", "seconds", "peak MB"], found)


if __name__ == "__main__":
    main()
