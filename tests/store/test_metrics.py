import numpy as np
import pandas as pd

from bnnbench.store.metrics import as_csv


def test_the_csv_is_what_pandas_writes():
    table = pd.DataFrame(
        {
            "a, b": ["plain", 'a "quote"', "a, comma", "two\nlines", "", None, "σ"],
            "value": [0.1, 1e-7, 1e22, np.inf, np.nan, 1 / 3, 0.1],
            "seed": range(7),
            "flag": [True, False] * 3 + [True],
        }
    )
    assert as_csv(table) == table.to_csv(index=False, lineterminator="\n")
