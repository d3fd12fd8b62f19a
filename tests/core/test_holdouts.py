"""Hold-outs and folds, for any rows, groups, times and classes."""

import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st

from bnnbench.core.holdouts import Ties

codes = st.lists(st.integers(0, 12), min_size=2, max_size=60).map(np.array)
shares, seeds = st.floats(0.05, 0.95), st.integers(0, 1000).map(np.random.default_rng)


def ties_of(rows, **how):
    return Ties([np.arange(rows)], np.arange(rows), **how)


def assert_parted(rows, kept, held):
    assert len(kept) and len(held) and sorted([*kept, *held]) == list(range(rows))


@given(codes, shares, seeds)
def test_a_group_stays_on_one_side_and_the_share_is_met_within_a_group(groups, share, random):
    assume(len(set(groups)) > 1)
    kept, held = ties_of(len(groups), groups=groups).hold_out(share, random)
    assert_parted(len(groups), kept, held)
    assert not set(groups[kept]) & set(groups[held])
    assert abs(len(held) - share * len(groups)) <= np.bincount(groups).max()


@given(codes, shares, seeds)
def test_the_latest_rows_are_held_out(times, share, random):
    assume(len(set(times)) > 1)
    kept, held = ties_of(len(times), times=times).hold_out(share, random)
    assert_parted(len(times), kept, held)
    assert times[kept].max() < times[held].min()


@given(st.lists(st.integers(1, 40), min_size=2, max_size=4), shares, seeds)
def test_each_class_keeps_its_share(sizes, share, random):
    y = np.repeat(np.arange(len(sizes)), sizes)
    _, held = ties_of(len(y), strata=y).hold_out(share, random)
    expected = np.array(sizes) * len(held) / len(y)
    assert np.abs(np.bincount(y[held], minlength=len(sizes)) - expected).max() <= len(sizes) / 2


@given(st.integers(20, 60), st.integers(2, 4), shares, seeds)
def test_copies_of_a_row_stay_together(distinct, copies, share, random):
    source = random.permutation(np.repeat(np.arange(distinct), copies))
    *columns, y = random.normal(size=(4, distinct))[:, source]
    kept, held = Ties(columns, y).hold_out(share, random)
    assert not set(source[kept]) & set(source[held])


@given(seeds)
def test_repeated_measurements_are_no_copies(random):
    dose = np.repeat(np.arange(4.0), 10)
    assert Ties([dose], dose + random.normal(size=40)).unit_count == 40


@given(codes, st.sampled_from(["groups", "times", "strata"]), st.integers(2, 8), seeds)
def test_folds_hold_out_each_row_once(values, role, count, random):
    ties = ties_of(len(values), **{role: values})
    assume(ties.unit_count > 1)
    folds = ties.folds(count, random)
    assert len(folds) == min(count, ties.unit_count)
    assert sorted(np.concatenate([held for _, held in folds])) == list(range(len(values)))
    for kept, held in folds:
        assert_parted(len(values), kept, held)
        assert role == "strata" or not set(values[kept]) & set(values[held])
