"""Rows that a model could be wrong about: with a missing cell, a new label, a far value, a date."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import bnnbench
from bnnbench.api.served import UnusualRowsWarning
from bnnbench.cli import predict
from bnnbench.datasets.tables.loading import load_table
from bnnbench.distributions.patchwork import Patchwork
from bnnbench.distributions.storage import from_stored
from bnnbench.fitting.fit import fit
from bnnbench.planning.single import single_run
from tests.datasets.tables.samples import spec_of

pytestmark = pytest.mark.filterwarnings("ignore::bnnbench.api.served.UnusualRowsWarning")
HERE = Path(__file__).parent
QUICK = {"folds": 3, "trees": 80, "learning_rate": 0.2}
LINE = {"architectures": "linear", "steps": 300}


def fitted(frame, method="boosting", params=QUICK, kind=bnnbench.Regressor):
    frame = pd.read_csv(HERE / frame) if isinstance(frame, str) else frame
    return kind(method, params).fit(frame.drop(columns="y"), frame.y)


def command(model, rows, folder, capsys):
    model.save(folder / "model.nc")
    predict.main(folder / "model.nc", rows, None, None, None, None)
    written = capsys.readouterr()
    return pd.read_csv(io.StringIO(written.out)), written.err


@pytest.mark.parametrize(("name", "truth"), [("miss", [10, 0, 0, 0]), ("miss_int", [0, 0, 0, 10])])
def test_a_missing_number_is_not_taken_for_the_median(name, truth):
    new = pd.read_csv(HERE / f"modelling/{name}_new.csv")
    assert_allclose(fitted(f"modelling/{name}.csv").predict(new), truth, atol=1)


@pytest.fixture(scope="module")
def sites():
    return fitted("modelling/sites.csv", "laplace", LINE)


def test_an_unknown_cell_is_a_mixture_over_what_it_might_have_been(sites, tmp_path, capsys):
    found, said = command(sites, HERE / "modelling/sites_new.csv", tmp_path, capsys)
    known, _, new, unnamed, _, no_x = (found.upper_95 - found.lower_95) / 2
    assert known < 0.8 and 14 < new < 21 and unnamed == pytest.approx(new) and 1.7 < no_x < 2.6
    assert "unseen category 'NEW' in 'site': row 4" in said
    lower, upper = sites.predict_interval(pd.DataFrame({"x": [0], "site": "NEW"}), 0.9)[0]
    assert np.diff(stats.norm(found["mean"][2], 8.9).cdf([lower, upper])) > 0.85


def test_python_gives_the_commands_notices(sites):
    rows = pd.DataFrame({"x": [0, 0], "site": ["s1", "NEW"]}, index=[7, 8])
    for call in (sites.predict, sites.model_.predict):
        with pytest.warns(UnusualRowsWarning, match="unseen category 'NEW' in 'site': row 8"):
            found = call(rows)
    assert found["notice"].values.tolist() == ["", "unseen category 'NEW' in 'site'"]


def test_a_rows_prediction_does_not_depend_on_its_neighbours_doubts(sites):
    rows = pd.DataFrame({"x": [0.0, 1, 50], "site": ["s1", "NEW", "s2"]})
    alone = [sites.predict_interval(rows[at : at + 1])[0] for at in range(3)]
    assert_allclose(sites.predict_interval(rows), alone, rtol=1e-4)


class Slope:
    """Each draw is the first input."""

    def fit(self, x, y):
        pass

    def predict(self, x):
        return bnnbench.Normal(x[:, 0], 1)

    def sample_functions(self, x, n, seed):
        return np.tile(x[:, 0], (n, 1))


def test_each_joint_draw_fills_an_unknown_cell_in_its_own_way():
    x = np.linspace(-1, 1, 200)
    model = fitted(pd.DataFrame({"a": np.random.default_rng(0).permutation(x), "y": x}), Slope, {})
    known, unknown = model.sample_functions(pd.DataFrame({"a": [0.5, np.nan]}), 48).T
    assert known == pytest.approx(0.5) and unknown.std() == pytest.approx(x.std(), rel=0.02)


def test_no_interval_stays_narrow_far_outside_the_data():
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    frame, far = pd.DataFrame({"x": x, "y": x + noise / 4}), pd.DataFrame({"x": [0, 100, 10_000]})
    lower, upper = fitted(frame).predict_interval(far).T
    assert upper[0] - lower[0] < 1.5 and (lower < far.x).all() and (far.x < upper).all()
    classes = fitted(frame.assign(y=x > 0), kind=bnnbench.Classifier)
    near, *beyond = classes.predict_proba(far + 2)[:, 1]
    assert near > 0.9 and beyond == pytest.approx([0.5, 0.5], abs=0.01)


def test_test_rows_are_scored_as_they_would_be_predicted(tmp_path):
    frame = pd.read_csv(HERE / "modelling/sites.csv").assign(y=lambda f: f.y.clip(lower=0))
    test = pd.concat([frame, frame[:2].assign(site="NEW", x=[0, 40])])  # in the second chunk
    for name, rows in (("a.csv", frame), ("b.csv", test)):
        rows.to_csv(tmp_path / name, index=False)
    dataset = spec_of(tmp_path / "a.csv", "y", test_path=str(tmp_path / "b.csv"))
    spec = single_run("boosting", QUICK, dataset, 600)
    model = fit(type(spec)(**vars(spec) | {"final": None}), load_table(dataset))
    stored, served = from_stored(model.run.predictions["in_domain"]), model.distribution(test)
    y = test.y.to_numpy()
    assert_allclose(stored.log_density(y), served.log_density(y))
    assert_allclose([stored.mean, stored.sd], [served.mean, served.sd])
    assert_allclose(stored.crps(y).mean(), served.crps(y).mean(), rtol=0.02)


class Drawn(Slope):
    def predict(self, x):
        return bnnbench.Samples(x[:, 0] + np.linspace(-2, 2, 50)[:, None])


def test_samples_gain_no_density_from_an_unknown_cell():
    model = fitted("modelling/sites.csv", Drawn, {})
    found = model.predict_distribution(pd.DataFrame({"x": [np.nan], "site": "s1"}))
    assert (
        found.quantile(0.05) < model.predict_interval(pd.DataFrame({"x": [0], "site": "s1"}))[0, 0]
    )
    with pytest.raises(bnnbench.UserError, match="no density"):
        found.log_density(found.mean)


def test_a_stack_with_conformal_intervals_meets_new_categories_in_every_split():
    frame = pd.read_csv(HERE / "modelling/sites.csv")[:200]
    frame.loc[::4, "site"] = [f"once {n}" for n in range(50)]
    stack = {"stack": [{"methods": "boosting"} | QUICK, "mean"]}
    for kind, y, params in (
        (bnnbench.Regressor, frame.y, {"conformal": "scaled"}),
        (bnnbench.Classifier, frame.y > 0, {}),
    ):
        model = fitted(frame.assign(y=y), stack, params, kind)
        known, new = model.predict_distribution(pd.DataFrame({"x": 0, "site": ["s5", "NEW"]})).doubt
        assert known < new


def test_a_patchwork_is_each_rows_own_mixture():
    means, shares = np.array([[0.0, 1, 2], [0, 5, -3]]), np.array([[1, 0.3, 0.6], [0, 0.7, 0.4]])
    exact, y = bnnbench.Mixture(means, 1, shares), np.array([0.5, 4, -1])
    at = [np.array([0]), np.array([1, 2]), np.array([1, 2])]
    pieces = zip(at, (0, 0, 1), strict=True)
    found = Patchwork(3, [(r, shares[k, r], bnnbench.Normal(means[k, r], 1)) for r, k in pieces])
    for function, argument in (
        ("cdf", y),
        ("log_density", y),
        ("quantile", [0.05, 0.9]),
        ("crps", y),
    ):
        assert_allclose(
            getattr(found, function)(argument), getattr(exact, function)(argument), atol=5e-3
        )
    draws = found.sample(20_000)
    assert_allclose(
        [found.mean, found.sd, draws.mean(0), draws.std(0)], [exact.mean, exact.sd] * 2, atol=0.06
    )


def test_a_date_gives_its_trend_weekday_and_season():
    days = pd.date_range("2020-01-01", periods=900)
    truth = np.arange(900) / 200 - 3 * (days.weekday > 4) + np.sin(2 * np.pi * days.dayofyear / 365)
    frame = pd.DataFrame({"date": days, "y": truth + np.random.default_rng(0).normal(size=900) / 4})
    found = fitted(frame[:800], "laplace", LINE).predict(frame[800:])
    assert_allclose(found, truth[800:], atol=0.2)


def test_one_and_zero_stand_for_true_and_false_and_the_reverse(tmp_path, capsys):
    frame = pd.read_csv(HERE / "reading/flag-train.csv")
    found, said = command(
        fitted(frame, "laplace", LINE), HERE / "reading/flag-new.csv", tmp_path, capsys
    )
    assert_allclose(found["mean"], [4.01, 0.01], atol=0.1)
    numeric = fitted(frame.astype({"member": int}), "laplace", LINE)
    assert_allclose(
        numeric.predict(pd.DataFrame({"x": 0, "member": [True, False]})), [4.01, 0.01], atol=0.1
    )
    assert not said


def test_an_empty_row_keeps_its_place(tmp_path, capsys):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["x1", "x2"])
    model = fitted(frame.assign(y=frame.x1), "mean", {})
    found, _ = command(model, HERE / "reading/blank-row-new.csv", tmp_path, capsys)
    assert found.x2.isna().tolist() == [False, True, False, False] and found["mean"].notna().all()


def test_one_level_needs_no_list(sites):
    row = pd.DataFrame({"x": [0], "site": "s1"})
    assert sites.model_.predict(row, levels=0.8).equals(sites.model_.predict(row, levels=[0.8]))
