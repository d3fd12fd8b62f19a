"""The compiled sums over a large mixture, against SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from bnnbench import Mixture, Normal
from bnnbench.core.support import REAL, Support
from bnnbench.distributions.bounded import Bounded
from bnnbench.distributions.composite import blend
from bnnbench.distributions.patchwork import Patchwork
from bnnbench.distributions.warped import Warped
from bnnbench.distributions.warps import Warp

LEVELS = np.array([1e-7, 0.001, 0.025, 0.25, 0.5, 0.9, 0.999])
ROWS = 19  # more than a vector holds, and no whole number of them


def mixture(shift=0.0, scale=1.0, components=200):
    """Two modes, some far and wide components, and some spikes."""
    random, shape = np.random.default_rng(0), (components, ROWS)
    means = random.normal(0, 0.2, shape) + random.choice([-1, 1, 6], shape, p=[0.5, 0.49, 0.01])
    sds = random.choice([0.003, 0.3, 2], shape, p=[0.2, 0.75, 0.05])
    return Mixture(shift + scale * means, scale * sds, random.exponential(size=shape))


def exact_quantiles(cdf, levels, low, high):
    def one(level, row):
        return optimize.brentq(lambda y: cdf(y)[row] - level, low, high, xtol=1e-12 * (high - low))

    return np.array([[one(level, row) for row in range(0, ROWS, 6)] for level in levels])


@pytest.mark.parametrize(("shift", "scale"), [(0, 1), (1e9, 1), (0, 1e-30), (0, 1e30)])
@pytest.mark.parametrize("levels", [LEVELS, LEVELS[1:]], ids=["far tail", "usual"])
def test_quantiles_are_the_exact_ones_in_any_units(shift, scale, levels):
    found = mixture(shift, scale)

    def cdf(y):
        return (found.weights * stats.norm.cdf(y, found.means, found.scales)).sum(axis=0)

    exact = exact_quantiles(cdf, levels, shift - 30 * scale, shift + 30 * scale)
    assert_allclose((found.quantile(levels)[:, ::6] - exact) / found.sd[::6], 0, atol=1e-3)


def test_so_are_those_of_parts_on_several_scales_and_rows():
    logged = Warped(mixture(scale=0.4), Warp(True, 0, 0.1, 9))
    whole = blend([logged, mixture(2), Normal(np.ones(ROWS), 3)], np.array([0.6, 0.3, 0.1]))
    some, weights = np.arange(0, ROWS, 2), np.where(np.arange(ROWS) % 2, 1, 0.5)
    pieces = [(np.arange(ROWS), weights, whole), (some, weights[some], Normal(0.0 * some, 5))]
    for found in (whole, Patchwork(ROWS, pieces)):
        exact = exact_quantiles(
            lambda y, own=found: own.cdf(np.full(ROWS, y)), LEVELS[1:], -50, 500
        )
        assert_allclose((found.quantile(LEVELS[1:])[:, ::6] - exact) / found.sd[::6], 0, atol=1e-3)


@pytest.mark.parametrize("knee", [None, 1e9, 4.0, 0.2])
@pytest.mark.parametrize(
    "support", [REAL, Support(0.5, 3), Support(0, step=1), Support(9)], ids=str
)
def test_moments_on_a_support_are_those_of_many_samples(support, knee):
    random = np.random.default_rng(1)
    inner = Mixture(random.normal(0.5, 0.4, (60, 3)), random.uniform(0.2, 0.6, (60, 3)))
    found = Bounded(Warped(inner, Warp(True, 0, 0.3, knee)) if knee else inner, support)
    samples = found.sample(400_000)
    assert_allclose(found.mean, samples.mean(axis=0), atol=0.015 if support.step else 0.008)
    assert_allclose(found.sd, samples.std(axis=0), atol=0.025 if support.step else 0.012)


def test_a_narrow_lognormal_keeps_its_digits():
    found = Warped(Mixture(np.full((40, 1), 20.0), 1e-6), Warp(True, 0, 0, 1e12))
    theirs = stats.lognorm(1e-6, scale=np.exp(20))
    assert abs(found.mean[0] - theirs.mean()) < 1e-3 * np.exp(20) * 1e-6
    assert found.sd[0] == pytest.approx(np.exp(20) * 1e-6, rel=1e-3)
