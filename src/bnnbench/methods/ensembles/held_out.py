"""Fitting σ, and judging a model, on rows that it was not trained on."""

import math
from typing import NamedTuple

import numpy as np

from bnnbench.core.errors import ConfigError
from bnnbench.core.splits import Split
from bnnbench.engines.ensembles.problem import HELD_OUT_ROWS
from bnnbench.methods.interface import Posterior
from bnnbench.methods.prediction import predict

_SHARE = 0.2
_FEWEST_ROWS, _MOST_ROWS = 2, 5000  # 5,000 rows give σ to about 1%
_DRAWS = 30
# The σ that are tried, 1% apart, as multiples of the RMSE. A few members may agree by chance, so
# their spread is never trusted to cover the whole error.
_MULTIPLES = np.geomspace(0.1, 3, 340)
_SMALLEST_RMSE = 1e-12


class Assessment(NamedTuple):
    loss: float  # the mean negative log-likelihood, less its constant
    sigma: float
    rmse: float


def hold_out(split: Split, seed: int) -> tuple[Split, Split]:
    """The rows to train on, and the rows to judge on."""
    count = min(int(_SHARE * len(split.y)), _MOST_ROWS)
    if count < _FEWEST_ROWS:
        raise ConfigError(
            f"{len(split.y)} training rows are too few to hold some out. Give σ a value, and "
            "dropout a dropout_rate."
        )
    order = np.random.default_rng([seed, HELD_OUT_ROWS]).permutation(len(split.y))
    kept, held = order[count:], order[:count]
    return Split(split.x[kept], split.y[kept]), Split(split.x[held], split.y[held])


def assess(posterior: Posterior, held: Split, fixed_sigma: float | None) -> Assessment:
    """Unless it is fixed, σ maximises Π N(y | mean, epistemic variance + σ²)."""
    prediction = predict(posterior, held.x, _DRAWS)
    squares = (held.y - prediction["mean"]) ** 2
    rmse = max(math.sqrt(squares.mean()), _SMALLEST_RMSE)
    sigmas = rmse * _MULTIPLES if fixed_sigma is None else np.array([fixed_sigma])
    variances = prediction["epistemic_sd"] ** 2 + sigmas[:, None] ** 2
    losses = 0.5 * np.mean(squares / variances + np.log(variances), axis=1)
    return Assessment(losses.min(), sigmas[losses.argmin()], rmse)
