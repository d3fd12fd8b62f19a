import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bnnbench.metrics import significance
from bnnbench.metrics.significance import Noise, holm, margin, means_of, noise_of, p_values


def rejections(differences, *sources):
    return np.mean(p_values(means_of(differences), sources) <= 0.05)


def test_without_overlap_it_is_students_test_of_the_values_that_exist():
    values = np.random.default_rng(0).normal(0.5, 1, (4, 7))
    values[0, :3] = np.nan
    theirs = stats.ttest_1samp(values, 0, axis=1, nan_policy="omit")
    assert_allclose(p_values(means_of(values), [noise_of(values)]), theirs.pvalue)
    assert_allclose(means_of(values) + margin([noise_of(values)]), theirs.confidence_interval()[1])


def test_twenty_splits_of_nine_to_one_widen_the_error_by_four_fifths():
    values = np.random.default_rng(0).normal(size=20)
    error = significance.standard_error([noise_of(values, 1 / 9)])
    assert error / stats.sem(values) == pytest.approx(1.795, abs=1e-3)


def test_no_difference_a_constant_one_and_a_single_one():
    values = np.array([[0, 0, 0], [1, 1, 1], [1, np.nan, np.nan]])
    assert_allclose(p_values(means_of(values), [noise_of(values)]), [1, 0, np.nan], atol=1e-12)


def resampled_differences(slopes, tables=2000, rows=100, splits=20):
    """In test MSE, between a line through the first input and one through the second."""
    random = np.random.default_rng(0)
    x = random.normal(size=(2, tables, rows))
    y = np.tensordot(slopes, x, 1) + random.normal(size=(tables, rows))
    found = []
    for _ in range(splits):
        test, train = np.split(random.permutation(rows), [rows // 10])
        fitted = (x * y)[..., train].sum(-1) / (x * x)[..., train].sum(-1)
        errors = ((y[:, test] - fitted[..., None] * x[..., test]) ** 2).mean(-1)
        found.append(errors[0] - errors[1])
    return np.array(found).T


def test_on_resampled_splits_only_the_corrected_test_keeps_its_level():
    equal, unequal = resampled_differences([1, 1]), resampled_differences([1.5, 0.5])
    assert 0.02 < rejections(equal, noise_of(equal, 1 / 9)) < 0.06
    assert rejections(equal, noise_of(equal)) > 0.2
    assert rejections(unequal, noise_of(unequal, 1 / 9)) > 0.9


@pytest.mark.parametrize(("seeds", "seed_sd"), [(2, 0.3), (3, 0.2), (3, 2), (10, 0)])
def test_on_a_shared_split_the_rows_and_the_seeds_together_keep_the_level(seeds, seed_sd):
    random = np.random.default_rng(0)
    shapes = {(1, 50): 1, (seeds, 1): seed_sd, (seeds, 50): 0.3}
    terms = sum(random.normal(0, sd, (2000, *shape)) for shape, sd in shapes.items())
    by_seed, by_row = terms.mean(axis=2), terms.mean(axis=1)
    assert 0.005 < rejections(by_seed, noise_of(by_seed), noise_of(by_row)) < 0.06
    if not seed_sd:
        assert rejections(by_seed, noise_of(by_seed)) > 0.5


def test_with_two_sources_p_is_the_level_at_which_the_interval_reaches_zero():
    sources = [Noise(np.array([0.04]), np.array([2.0])), Noise(np.array([0.09]), np.array([99.0]))]
    reach = np.hypot(0.2 * stats.t(2).isf(0.005), 0.3 * stats.t(99).isf(0.005))
    assert_allclose(p_values(np.array([-reach]), sources), 0.01, rtol=1e-4)


def test_holms_adjustment():
    p = np.array([0.04, np.nan, 0.01, 0.03, 0.005, 0.6])
    assert_allclose(holm(p), [0.09, np.nan, 0.04, 0.09, 0.025, 0.6])
    assert_allclose(holm(p[[2, 5]], unmade=3), [0.05, 1])


def test_among_five_equal_methods_any_is_found_to_differ_one_time_in_twenty_at_most():
    scores = np.random.default_rng(0).normal(size=(2000, 5, 10))
    first, second = np.triu_indices(5, 1)
    differences = scores[:, first] - scores[:, second]
    p = p_values(means_of(differences), [noise_of(differences)])
    assert 0.02 < np.mean([holm(each).min() <= 0.05 for each in p]) < 0.06
    assert np.mean(p.min(axis=1) <= 0.05) > 0.2


@pytest.mark.parametrize("covered", [0, 45, 50])
def test_a_shares_interval_is_wilsons_unless_the_seeds_show_more_noise(covered):
    def interval(variance):
        noise = Noise(np.array([variance]), np.array([1e9]))
        return np.ravel(significance.share_interval(np.array([covered / 50]), [noise], 50))

    assert_allclose(
        interval(0), stats.binomtest(covered, 50).proportion_ci(method="wilson"), atol=1e-9
    )
    if covered == 45:
        assert_allclose(interval(0.009), stats.binomtest(9, 10).proportion_ci(method="wilson"))


def test_ranks_and_friedmans_test_with_ties():
    losses = np.random.default_rng(0).integers(0, 4, (9, 5)) + np.arange(5) // 2
    ranks = significance.ranks_of(losses)
    assert_allclose(ranks, stats.rankdata(losses, axis=1))
    assert_allclose(significance.friedman_p(ranks), stats.friedmanchisquare(*losses.T).pvalue)
    assert significance.friedman_p(significance.ranks_of(0 * losses)) == 1


def test_two_methods_get_the_sign_test():
    ranks = np.repeat([[1, 2], [2, 1], [1.5, 1.5]], [7, 1, 2], axis=0)
    assert_allclose(significance.friedman_p(ranks), stats.binomtest(7, 8).pvalue)


def test_the_critical_difference_is_the_tabulated_one():
    assert significance.critical_difference(10, 9) == pytest.approx(4.52, abs=0.005)
    assert significance.critical_difference(2, 16) == pytest.approx(1.96 / 4, abs=1e-4)


def test_cliques_are_the_longest_stretches():
    ranks = np.array([1, 1.5, 2, 2.8, 5, 7, 7.5])
    assert significance.cliques(ranks, 1) == [(0, 2), (2, 3), (5, 6)]
    assert significance.cliques(ranks, np.inf) == [(0, 6)]
