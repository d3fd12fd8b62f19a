import numpy as np
import pytest
from scipy import stats

from tests.engines.compiled.kernels import normals, permutation, threefry_words

COUNT = 4_000_000
LIMIT = 4.5  # standard errors


@pytest.fixture(scope="module")
def draws():
    return normals(COUNT, (7, 0, 3, 1)).astype(float)


def test_threefry_gives_the_known_answer_of_its_authors():
    words = threefry_words((0, 0, 0, 0), 0, 0)[:, 0]
    assert words.tolist() == [0x531C7E4F, 0x39491EE5, 0x2C855A92, 0x3D6ABF9A]


@pytest.mark.parametrize("power", range(1, 7))
def test_moments(draws, power):
    mean, square = stats.norm.moment(power), stats.norm.moment(2 * power)
    assert abs(np.mean(draws**power) - mean) < LIMIT * np.sqrt((square - mean**2) / COUNT)


@pytest.mark.parametrize("cut", [-4, -3, -2, 2, 3, 4])
def test_tails(draws, cut):
    expected = COUNT * stats.norm.sf(abs(cut))
    assert abs(np.sum(np.sign(cut) * draws > abs(cut)) - expected) < LIMIT * np.sqrt(expected)


def test_the_whole_distribution(draws):
    assert stats.kstest(draws[:500_000], "norm").pvalue > 1e-3


def assert_uncorrelated(a, b):
    for power in (1, 2):
        assert abs(np.corrcoef(a**power, b**power)[0, 1]) < LIMIT / np.sqrt(len(a))


@pytest.mark.parametrize("lag", [1, 2, 16, 32, 48, 64])  # 16 apart, numbers share their radius
def test_no_correlation_within_a_stream(draws, lag):
    assert_uncorrelated(draws[:-lag], draws[lag:])


@pytest.mark.parametrize("changed", range(5))
def test_no_correlation_between_neighbouring_streams(draws, changed):
    *stream, part = (np.array([7, 0, 3, 1, 0]) + (np.arange(5) == changed)).tolist()
    assert_uncorrelated(draws, normals(COUNT, tuple(stream), part).astype(float))


def test_every_order_is_as_likely():
    orders = [tuple(permutation(4, 1, epoch)) for epoch in range(12_000)]
    found, counts = np.unique(orders, axis=0, return_counts=True)
    assert (np.sort(found) == np.arange(4)).all() and len(found) == 24
    assert stats.chisquare(counts).pvalue > 1e-3
