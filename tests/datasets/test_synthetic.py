import math

import numpy as np
import pytest

from bnnbench.core.specs import SyntheticDataset
from bnnbench.core.splits import Split
from bnnbench.datasets.synthetic import generate, multisin_printed, true_log_density


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (SyntheticDataset("sin10", 10, 10_000, 2, 0.3), [6.676, 5.409, 6.685, 5.461]),
        (SyntheticDataset("multisin", 10, 10_000, 3, 0.5), [6.733, 5.287, 6.797, 5.289]),
        (SyntheticDataset("multisin", 20, 20_000, 3, 0.5), [9.851, 7.796, 9.955, 7.856]),
    ],
)
def test_least_squares_errors_identify_the_thesis_data(spec, expected):
    splits = generate(spec)
    design = {name: np.column_stack([x, np.ones(len(x))]) for name, (x, _) in splits.items()}
    weights = np.linalg.lstsq(design["train"], splits["train"].y)[0]
    found = []
    for name in ("train", "in_domain"):
        errors = splits[name].y - design[name] @ weights
        found += [np.sqrt(np.mean(errors**2)), np.abs(errors).mean()]
    assert np.round(found, 3).tolist() == expected


def test_the_printed_function_skips_every_tenth_input():
    x = np.random.default_rng(0).normal(size=(1, 20))
    terms = [5 * math.sin(x[0, i - 1] + x[0, i]) for i in range(1, 20) if i % 10 and (i + 1) % 10]
    assert multisin_printed(x)[0] == pytest.approx(sum(terms))


def test_every_out_of_domain_input_is_beyond_the_bound_with_its_own_sign():
    x = generate(SyntheticDataset("multisin", 4, 10, 3, 0.5))["out_of_domain"].x
    assert 3 <= np.abs(x).min() < 3.01 and 5.99 < np.abs(x).max() <= 6
    assert len(np.unique(x > 0, axis=0)) == 2**4


@pytest.mark.parametrize("shape", [None, "heavy-tailed", "input-dependent", "contaminated"])
def test_each_shape_of_noise_has_the_stated_sd_and_follows_its_true_density(shape):
    spec = SyntheticDataset("wave", 1, 20_000, 2.0, 0.5, n_test=1, noise_shape=shape)
    x, y = generate(spec)["train"]
    assert (x == generate(SyntheticDataset("wave", 1, 20_000, 2.0, 0.5, 1))["train"].x).all()
    errors, step = y - (x[:, 0] + 2 * x[:, 0] * np.sin(3 * x[:, 0])), 0.02
    grid = np.arange(-200 + step / 2, 200, step)
    places = np.linspace(-2, 2, 41)[:-1] + 0.05
    rows = (Split(np.full((len(grid), 1), p), grid + p + 2 * p * np.sin(3 * p)) for p in places)
    masses = np.mean([np.exp(true_log_density(spec, each)) for each in rows], axis=0) * step
    assert masses @ grid**2 == pytest.approx(0.25, rel=0.01)
    for reach in (0.1, 0.5, 1.5):
        expected = masses[np.abs(grid) < reach].sum()
        assert (np.abs(errors) < reach).mean() == pytest.approx(expected, abs=0.01)
