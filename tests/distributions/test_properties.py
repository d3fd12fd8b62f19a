"""What holds for every kind of distribution, whatever its numbers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import special, stats

import bnnbench
from bnnbench.core.errors import UndefinedError
from bnnbench.distributions.composite import Chunked, blend
from bnnbench.distributions.draws import StudentDraws
from bnnbench.distributions.storage import from_stored, join

ROWS = 3


class Logistic(bnnbench.Predictive):
    """A user's own kind, with no quantile function."""

    def __init__(self, mean, scale):
        self.mean, self.sd, self._scale = mean, scale * np.pi / 3**0.5, scale

    def log_density(self, y):
        return stats.logistic.logpdf(y, self.mean, self._scale)

    def cdf(self, y):
        return special.expit((y - self.mean) / self._scale)


KINDS = {
    "normal": lambda m, s: bnnbench.Normal(m[0], s[0], s[0] / 2),
    "student": lambda m, s: bnnbench.StudentT(m[0], s[0], 7),
    "mixture": lambda m, s: bnnbench.Mixture(m, s, s[::-1]),
    "student mixture": lambda m, s: bnnbench.Mixture(m, s, df=6 + s / s.max()),
    "draws": lambda m, s: bnnbench.Draws(m, s**2 / 2, s**2 / 2),
    "student draws": lambda m, s: StudentDraws(m, s[:, :1], np.full((len(m), 1), 8.0)),
    "quantiles": lambda m, s: bnnbench.Quantiles([0.1, 0.3, 0.6, 0.9], m[0] + s.cumsum(axis=0)),
    "own": lambda m, s: Logistic(m[0], s[0]),
}
each_kind = pytest.mark.parametrize("kind", KINDS)
seeds, shares = st.integers(0, 2**32 - 1), st.floats(0.001, 0.999)
scales = st.floats(-6, 6).map(lambda power: 10**power)
few = settings(max_examples=20)


def made(kind, seed, scale=1.0):
    random = np.random.default_rng(seed)
    means, sds = random.normal(0, 2, (4, ROWS)), random.uniform(0.3, 2, (4, ROWS))
    return KINDS[kind](scale * means, scale * sds)


@each_kind
@few
@given(seeds, scales, shares)
def test_a_quantile_inverts_the_cdf_whose_slope_is_the_density(kind, seed, scale, share):
    found = made(kind, seed, scale)
    y, step = found.quantile(share), 1e-6 * scale
    assert_allclose(found.cdf(y), share, atol=1e-8)
    slopes = [(found.cdf(y + side) - found.cdf(y)) / side for side in (step, -step)]
    assert np.isclose(np.exp(found.log_density(y)), slopes, rtol=1e-3, atol=0).any(axis=0).all()


@each_kind
@settings(max_examples=3)
@given(seeds)
def test_the_mean_and_the_crps_are_integrals_of_the_cdf(kind, seed):
    found, grid = made(kind, seed), np.sinh(np.linspace(-7, 7, 1401))[:, None]
    y = found.quantile(0.3)
    under, over = (np.array([found.cdf(y + side * t) for t in grid[700:]]) for side in (-1, 1))
    reach = grid[700:]
    mean = y + np.trapezoid(1 - over - under, reach, axis=0)
    assert_allclose(found.mean, mean, atol=2e-3)
    crps = np.trapezoid(under**2 + (1 - over) ** 2, reach, axis=0)
    assert_allclose(from_stored(found.stored(y)).crps(y), crps, rtol=5e-3)


@each_kind
@few
@given(seeds, st.floats(-1e3, 1e3), scales, shares)
def test_rescaling_changes_the_units_and_nothing_else(kind, seed, shift, scale, share):
    found = made(kind, seed)
    moved, y = found.rescaled(shift * scale, scale), found.quantile(share)
    assert_allclose(
        [moved.mean / scale - shift, moved.sd / scale], [found.mean, found.sd], atol=1e-8
    )
    assert_allclose(moved.cdf(scale * (shift + y)), share, atol=1e-7)
    y += 0.001  # away from a knot of the quantiles
    log_density = moved.log_density(scale * (shift + y)) + np.log(scale)
    assert_allclose(log_density, found.log_density(y), atol=1e-7)


@each_kind
@few
@given(seeds, scales, shares)
def test_a_stored_distribution_keeps_its_moments_density_and_quantiles(kind, seed, scale, share):
    found = made(kind, seed, scale)
    y = found.quantile(share)
    again = from_stored(join([found.stored(y, ROWS)]))
    assert_allclose([again.mean, again.sd], [found.mean, found.sd], rtol=1e-12)
    assert_allclose(again.log_density(y), found.log_density(y), rtol=1e-9)
    assert_allclose(found.cdf(again.quantile(share)), share, atol=1e-3 if kind == "own" else 1e-8)


@few
@given(st.lists(st.sampled_from(list(KINDS)), min_size=2, max_size=3), seeds, shares)
def test_any_kinds_blend_into_their_weighted_mixture(kinds, seed, share):
    parts = [made(kind, [seed, index]) for index, kind in enumerate(kinds)]
    weights = np.random.default_rng(seed).dirichlet(np.ones(len(parts)))
    whole = blend(parts, weights)
    y = whole.quantile(share)
    assert_allclose(weights @ [part.cdf(y) for part in parts], share, atol=1e-8)
    densities = weights @ np.exp([part.log_density(y) for part in parts])
    assert_allclose(np.exp(whole.log_density(y)), densities, rtol=1e-9)
    squares = weights @ [part.sd**2 + part.mean**2 for part in parts]
    assert_allclose(whole.sd**2 + whole.mean**2, squares, rtol=1e-9)


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "own"])
def test_samples_of_chunks_follow_each_rows_own_distribution(kind):
    whole = Chunked([made(kind, 0), made(kind, 1, scale=10.0)])
    levels = np.array([whole.cdf(sample) for sample in whole.sample(400)])
    assert stats.kstest(levels.ravel(), "uniform").pvalue > 0.001


def test_a_subclass_of_a_built_in_kind_does_not_keep_its_closed_forms():
    class Shifted(bnnbench.Normal):
        def cdf(self, y):
            return super().cdf(np.asarray(y) - 1)

    found = Shifted(np.zeros(1), 1.0)
    assert found.rescaled(0, 2).cdf(2.0) == pytest.approx(0.5)
    with pytest.raises(UndefinedError):
        found.crps(np.zeros(1))
