"""A column of many categories, encoded by their effects."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal

from bnnbench.datasets.tables.loading import load_table
from tests.datasets.tables.samples import spec_of, split_table

SHOPS, ROWS = 200, 2000


def shops(signal):
    """With each row's true effect."""
    random = np.random.default_rng(0)
    shop, x = random.permutation(ROWS) % SHOPS, random.normal(size=ROWS)
    effects = random.normal(size=SHOPS)[shop]
    y = signal * effects + 3 * x + random.normal(size=ROWS)
    return pd.DataFrame({"shop": [f"s{n}" for n in shop], "x": x, "output": y}), effects


def encoded(folder, frame, **settings):
    frame.to_csv(folder / "t.csv", index=False)
    spec = spec_of(folder / "t.csv", one_hot_up_to=50, **settings)
    return split_table(load_table(spec), spec, 0)


def test_the_effects_are_nearly_as_good_as_the_true_models_posterior_means(tmp_path):
    frame, truth = shops(1)
    _, encoding = encoded(tmp_path, frame)
    inputs = encoding.transform(frame)
    assert inputs.shape == (ROWS, 3)
    # Eight training rows a shop, with unit noise and signal, allow √(8/9) = 0.943.
    assert np.corrcoef(inputs[:, 0], truth)[0, 1] > 0.92


def test_a_training_rows_input_does_not_give_away_its_target(tmp_path):
    frame, _ = shops(0.5)
    before = encoded(tmp_path, frame, test_fraction=0)[0]["train"].x
    frame.loc[7, "output"] += 10
    after = encoded(tmp_path, frame, test_fraction=0)[0]["train"].x
    moved = (after - before)[:, 0]
    assert abs(moved[7]) < 0.01 and moved[frame.shop == frame.shop[7]].max() > 0.2


def test_test_targets_play_no_part(tmp_path):
    frame, _ = shops(1)
    before, _ = encoded(tmp_path, frame)
    frame.loc[np.isin(frame.output.round(9), before["in_domain"].y.round(9)), "output"] = 0.5
    after, _ = encoded(tmp_path, frame)
    assert set(after["in_domain"].y) == {0.5}
    assert_equal([split.x for split in after.values()], [split.x for split in before.values()])


def test_a_stored_encoding_gives_the_test_rows_inputs_and_does_not_know_a_new_category(tmp_path):
    frame, _ = shops(1)
    splits, encoding = encoded(tmp_path, frame)
    is_test = np.isin(frame.output.round(9), splits["in_domain"].y.round(9))
    assert_allclose(encoding.transform(frame[is_test]), splits["in_domain"].x, atol=1e-6)
    inputs = encoding.transform(pd.DataFrame({"shop": ["new"], "x": [0]}))
    assert np.isnan(inputs).tolist() == [[True, True, False]]
    effects = encoding.features[0].stand_ins()[:, 0]
    assert effects.std() == pytest.approx(splits["in_domain"].x[:, 0].std(), rel=0.15)
