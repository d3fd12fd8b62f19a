import math

import numpy as np
import pytest

from bnnbench.core.errors import ConfigError
from bnnbench.core.support import REAL, Support, parse_support, require_within

RANDOM = np.random.default_rng(0)
Z = RANDOM.normal(size=400)


@pytest.mark.parametrize(
    ("y", "expected"),
    [
        (Z, REAL),
        (Z.round(), REAL),
        (np.exp(Z), Support(0)),
        (np.exp(Z) * (Z > 0), Support(0)),
        (RANDOM.poisson(3, 400), Support(0, step=1)),
        (RANDOM.poisson(3, 12), Support(0, step=1)),
        (RANDOM.beta(2, 5, 400), Support(0, 1)),
        (100 * RANDOM.beta(9, 1, 400), Support(0, 100)),
        (np.minimum(np.exp(Z), 3.5), Support(0, 3.5)),
        (np.maximum(Z, -0.5), Support(-0.5)),
        (np.minimum(RANDOM.poisson(18, 400), 20), Support(0, 20, 1)),
        # Gifts heap on round numbers, so the largest of them is no cap.
        (np.repeat([0, 10, 25, 50, 60, 75, 100], [200, 90, 60, 30, 1, 2, 8]), Support(0, step=1)),
        (-np.exp(Z), Support(high=0)),
        (np.linspace(20, 99, 400) + Z / 4, Support(0)),
        (np.repeat([1, 2, 3, 4, 5], [20, 50, 120, 150, 60]), Support(1, 5, 1)),
        (np.repeat([12, 24, 36, 60], [30, 50, 120, 90]), Support(12, 60, 12)),
        (np.repeat([0, 500], [300, 20]), Support(0, 500, 500)),
        (np.repeat([-1, -0.5, 0, 1], 20), Support(-1, 1, 0.5)),
        (1e15 + 1e3 * np.arange(50), Support(0)),
    ],
)
def test_what_the_training_rows_suggest(y, expected):
    assert Support.detected(y.astype(float)) == expected


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("auto", None),
        (["Count"], "count"),
        ([0, 1], (0, 1)),
        (("5", "null"), (5, None)),
        ("[-2.5, 1e3]", (-2.5, 1000)),
        (["0,1"], (0, 1)),
        (np.array([-math.inf, 3]), (None, 3)),
    ],
)
def test_it_is_read_as_people_write_it(given, expected):
    assert parse_support(given) == expected


@pytest.mark.parametrize("given", ["counts", 3, [1], [0, 1, 2], [1, 1], [True, 2], ["a", 1], {}])
def test_anything_else_is_refused(given):
    with pytest.raises(ValueError, match=r"Allowed: auto|must be below"):
        parse_support(given)


def test_a_stated_support_must_hold_the_targets_values():
    require_within("count", np.array([0.0, 7]), "visits")
    with pytest.raises(ConfigError, match=r"whole numbers from 0, but 1 of .*'visits'.* 2\.5"):
        require_within("count", np.array([0, 2.5]), "visits")
