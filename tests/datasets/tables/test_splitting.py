from dataclasses import replace

import numpy as np
import pytest

from bnnbench.core.errors import TableError
from bnnbench.datasets.inputs.splitting import prepare
from bnnbench.datasets.tables.table import Feature, Table
from tests.datasets.tables.samples import spec_of, split_table

ROWS = 60
SPEC = spec_of("plant.csv")


def make_table(seed=0, **fields):
    """The target is the row's position, which shows where each row went."""
    rng = np.random.default_rng(seed)
    features = (
        Feature("temp", "number", rng.normal(20, 5, ROWS)),
        Feature("load", "number", np.where(rng.random(ROWS) < 0.2, np.nan, rng.random(ROWS))),
        Feature("site", "category", rng.integers(-1, 3, ROWS), ("a", "b", "c", "d")),
    )
    table = Table("output", np.arange(ROWS, dtype=float), features, {"files": [], "columns": []})
    return replace(table, **fields)


def rows_of(splits):
    return {name: split.y.astype(int).tolist() for name, split in splits.items()}


def test_a_random_split_is_a_partition_that_the_seed_picks():
    first, again, other = (rows_of(split_table(make_table(), SPEC, s)[0]) for s in (0, 0, 1))
    assert list(first) == ["train", "in_domain"]
    assert len(first["in_domain"]) == 12
    assert sorted(first["train"] + first["in_domain"]) == list(range(ROWS))
    assert first == again != other


@pytest.mark.parametrize(("fraction", "test_rows"), [(0.001, 1), (0.5, 30)])
def test_the_test_fraction_sets_the_size(fraction, test_rows):
    splits, _ = split_table(make_table(), replace(SPEC, test_fraction=fraction), 0)
    assert len(splits["in_domain"].y) == test_rows


def test_inputs_are_standardised_and_the_target_is_not():
    table = make_table()
    splits, _ = split_table(table, SPEC, 0)
    rows, temp = rows_of(splits), table.features[0].values
    train = temp[rows["train"]]
    expected = (temp[rows["in_domain"]] - train.mean()) / train.std()
    np.testing.assert_allclose(splits["in_domain"].x[:, 0], expected)
    np.testing.assert_allclose(splits["train"].x.mean(axis=0), 0, atol=1e-12)
    scaling = prepare(table, SPEC, 0).target.scaling
    assert scaling == pytest.approx((np.mean(rows["train"]), np.std(rows["train"])))


@pytest.mark.parametrize("seed", range(10))
def test_changing_test_rows_changes_no_scaler_or_encoding(seed):
    table = make_table(seed)
    spec = replace(SPEC, split="random")  # the changed rows are copies of each other
    splits, encoding = split_table(table, spec, seed)
    held_out = np.isin(np.arange(ROWS), splits["in_domain"].y)
    changed = replace(
        table,
        y=np.where(held_out, -1e6, table.y),
        features=tuple(
            replace(feature, values=np.where(held_out, value, feature.values))
            for feature, value in zip(table.features, (np.nan, 1e6, 3), strict=True)
        ),
    )
    changed_splits, changed_encoding = split_table(changed, spec, seed)
    assert changed_encoding == encoding
    np.testing.assert_array_equal(changed_splits["train"].x, splits["train"].x)
    assert not np.allclose(changed_splits["in_domain"].x, splits["in_domain"].x)


def test_a_test_file_is_the_same_split_for_every_seed():
    table = make_table(is_test=np.arange(ROWS) >= 55)
    for seed in (0, 1):
        assert rows_of(split_table(table, SPEC, seed)[0])["in_domain"] == [55, 56, 57, 58, 59]


@pytest.mark.parametrize("seed", range(3))
def test_a_group_stays_in_one_split(seed):
    groups = np.arange(ROWS) % 10
    rows = rows_of(split_table(make_table(groups=groups), SPEC, seed)[0])
    assert len(rows["in_domain"]) == 12
    assert not set(groups[rows["train"]]) & set(groups[rows["in_domain"]])


def test_a_gap_is_the_middle_third_of_a_feature():
    table = make_table()
    rows = rows_of(split_table(table, replace(SPEC, gap="Temp"), 0)[0])
    assert rows["out_of_domain"] == sorted(np.argsort(table.features[0].values)[20:40])
    assert len(rows["in_domain"]) == 8
    assert sorted(row for split in rows.values() for row in split) == list(range(ROWS))


def test_a_gap_does_not_divide_equal_values():
    table = make_table(features=(Feature("dose", "number", np.arange(ROWS) // 12.0),))
    rows = rows_of(split_table(table, replace(SPEC, gap="dose"), 0)[0])
    assert rows["out_of_domain"] == list(range(12, 48))


@pytest.mark.parametrize("in_training", [0.998, np.nan, [0.3, 0.1 + 0.2] * 30])
def test_a_feature_that_is_constant_in_training_has_no_effect(in_training):
    is_test = np.arange(ROWS) >= 50
    feature = Feature("flat", "number", np.where(is_test, 1e6, in_training))
    splits, _ = split_table(make_table(features=(feature,), is_test=is_test), SPEC, 0)
    assert not splits["train"].x.any()
    assert not splits["in_domain"].x.any()


def test_a_target_that_is_constant_in_training_is_refused():
    is_test = np.arange(ROWS) >= 50
    with pytest.raises(TableError, match="the same in all training rows"):
        split_table(make_table(y=is_test * 1.0, is_test=is_test), SPEC, 0)
