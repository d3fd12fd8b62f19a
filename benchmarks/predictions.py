"""The time that a fitted model takes to predict means and three intervals, on one core.

python -m benchmarks.predictions

The methods are fitted to 750 rows of a made-up table with a positive, skewed target.
"""

import time
import warnings
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

import bnnbench
from benchmarks.timing import counting, print_table, race, three_digits

METHODS = ("auto", "mclmc", "boosting")
TRAINING_ROWS, INPUTS, ROUNDS = 750, 8, 5
CALLS = (1, 10_000)  # rows


def main() -> None:
    warnings.simplefilter("ignore", bnnbench.UnusualRowsWarning)
    random = np.random.default_rng(0)
    x, new = (random.uniform(size=(rows, INPUTS)) for rows in (TRAINING_ROWS, max(CALLS)))
    y = np.exp(np.sin(4 * x[:, 0]) + x[:, 1] * x[:, 2] + random.normal(0, 0.2, len(x)))
    models = {method: bnnbench.Regressor(method).fit(x, y).model_ for method in METHODS}
    contestants = {
        f"{method} {rows}": counting(partial(model.predict, new[:rows]), rows)
        for method, model in models.items()
        for rows in CALLS
    }
    with threadpool_limits(1):
        seconds = race(contestants, ROUNDS, time.process_time)
    print_table(
        ["ms a row", *(f"in a call of {rows:,}" for rows in CALLS)],
        {m: [three_digits(1e3 * seconds[f"{m} {rows}"]) for rows in CALLS] for m in METHODS},
    )


if __name__ == "__main__":
    main()
