"""The models that guide `auto`, against autograd, scikit-learn and refits."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.gaussian_process.kernels import Matern

import bnnbench
from bnnbench.core.holdouts import Ties
from bnnbench.engines.compiled.trees import sum_trees
from bnnbench.methods.auto import process
from bnnbench.methods.auto.guides import Guides
from bnnbench.methods.auto.inputs import Scaling
from bnnbench.methods.context import FitContext
from bnnbench.models.forests import Forest
from tests.helpers import make_spec

RANDOM = np.random.default_rng(0)
FEATURES, Y, LOGS = RANDOM.normal(size=(30, 5)), RANDOM.normal(size=(30, 2)), RANDOM.normal(size=11)
KERNEL = process.SumKernel.of(LOGS / 2)  # of three inputs, and two ramps


def context_for(x, y, groups=None):
    ties = Ties(list(x.T), y, groups)
    return FitContext(spec=make_spec(method="auto-guided"), inputs=x.shape[1], ties=ties)


def test_the_compiled_kernels_are_materns():
    z = KERNEL.scaled(FEATURES) * np.geomspace(0.01, 400, 30)[:, None]
    found = KERNEL.materns([process._squares(own, own) for own in z])
    rough = np.exp(-np.sqrt(((z[1][:, None] - z[1]) ** 2).sum(axis=2) + 1e-4))
    expected = KERNEL.variances[0] * Matern(nu=2.5)(z[0]) + KERNEL.variances[1] * rough
    assert_allclose(found, expected, rtol=1e-6, atol=1e-200)


def test_the_evidence_and_its_gradient_are_autograds():
    logs, features = torch.tensor(LOGS / 2, requires_grad=True), torch.tensor(FEATURES)
    smooth, rough = (features[:, :3] / own for own in logs[:6].exp().reshape(2, 3))
    r = (5 * (smooth[:, None] - smooth).square().sum(2) + 1e-30).sqrt()
    parts = [(1 + r + r * r / 3) * (-r).exp()]
    parts.append((-((rough[:, None] - rough).square().sum(2) + 1e-4).sqrt()).exp())
    parts += [own @ own.T / own.shape[1] for own in features.split(3, dim=1)] + [torch.eye(30)]
    matrix = sum(v * part for v, part in zip((2 * logs[6:]).exp(), parts, strict=True))
    normal = torch.distributions.MultivariateNormal(torch.zeros(30).double(), matrix)
    loss = -normal.log_prob(torch.tensor(Y.T)).mean() - 15 * np.log(2 * np.pi)
    ours, gradient = process.evidence_loss(LOGS / 2, FEATURES, Y)
    assert ours == pytest.approx(loss.item())
    assert_allclose(gradient, torch.autograd.grad(loss, logs)[0], atol=1e-6)


def test_leaving_a_fold_out_gives_what_a_refit_would():
    folds = np.arange(30) % 4
    squares = [process._squares(z, z) for z in KERNEL.scaled(FEATURES)]
    matrix = KERNEL.completed(KERNEL.materns(squares), FEATURES)
    held, kept = np.flatnonzero(folds == 2), np.flatnonzero(folds != 2)
    refit = matrix[np.ix_(held, kept)] @ np.linalg.solve(matrix[np.ix_(kept, kept)], Y[kept])
    assert_allclose(process._left_out(KERNEL, FEATURES, Y, folds)[1][held, :2], refit, atol=1e-9)


def test_a_long_table_is_solved_in_cells_that_predict_as_one_would(monkeypatch):
    x, new = RANDOM.uniform(-2, 2, (2, 500, 2))
    y, errors = np.sin(2 * x[:, 0]) * x[:, 1] + RANDOM.normal(0, 0.05, 500), []
    monkeypatch.setattr(process, "MOST_SEARCHED", 150)
    for most in (500, 150):
        monkeypatch.setattr(process, "MOST_SOLVED", most)
        monkeypatch.setattr(process, "_MOST_A_CELL", 2 * most // 3)
        fitted, _ = process.GuidingProcess.fitted(x, y, np.arange(500), context_for(x, y))
        truth = (np.sin(2 * new[:, 0]) * new[:, 1] - y.mean()) / y.std()
        errors.append(np.std(fitted(new)[:, 0] - truth))
    assert fitted.state["process.members"].shape == (8, 150)
    assert errors[0] < 0.05 and errors[1] < 1.25 * errors[0]


def test_averaged_trees_predict_as_scikit_learns_forest():
    theirs = ExtraTreesRegressor(5, random_state=0).fit(FEATURES, Y)
    arrays = Forest.averaging([each.tree_ for each in theirs.estimators_]).arrays("f")
    new = RANDOM.normal(size=(600, 5)).astype(np.float32)
    assert_allclose(sum_trees(Forest.from_arrays(arrays, "f", 5, 2), new, 2), theirs.predict(new))


def test_no_guide_has_seen_a_row_or_its_group():
    groups = np.arange(200) // 5
    x, y = (
        RANDOM.normal(size=(40, 3))[groups] + RANDOM.normal(0, 0.01, (200, 3)),
        RANDOM.normal(size=40)[groups],
    )
    leaky, apart = (Guides.fitted(x, y, context_for(x, y, g))[1][:, :3] for g in (None, groups))
    assert (np.corrcoef(y, leaky.T)[0, 1:] > 0.9).all()
    assert (np.corrcoef(y, apart.T)[0, 1:] < 0.45).all()


def test_each_row_of_classes_has_a_kernel_that_was_fitted_without_it(monkeypatch):
    def recorded(features, inputs, y):
        searched.append({row.tobytes() for row in features})
        return search(features, inputs, y)

    x, y, search, searched = FEATURES, (Y[:, 0] > 0).astype(int), process._likeliest, []
    monkeypatch.setattr(process, "_likeliest", recorded)
    model = bnnbench.Classifier("auto-guided", {"effort": 0.005}).fit(x, y)
    assert model.predict_proba(x).shape == (30, 2)
    everyone, *blind = searched[-5:]
    assert len(everyone) == 30
    assert all(sum(row not in own for own in blind) == 1 for row in everyone)


def test_the_process_takes_logarithms_only_where_they_fit_better():
    x = RANDOM.lognormal(size=(150, 2))
    for y, wants_logs in ((np.log(x[:, 0] / x[:, 1]), True), (x[:, 0] - x[:, 1], False)):
        y = y + RANDOM.normal(0, 0.05, 150)
        fitted, _ = process.GuidingProcess.fitted(x, y, np.arange(150), context_for(x, y))
        assert fitted.state["process.knees"].all() == wants_logs


def test_only_long_tailed_inputs_lose_their_skew():
    x = np.column_stack(
        [RANDOM.lognormal(size=500) - 7, RANDOM.uniform(size=500), np.arange(500) < 9, np.ones(500)]
    )
    plain = Scaling.even(x)
    logged = Scaling.from_arrays(plain.unskewed(x).arrays("a."), "a.")
    assert abs(stats.skew(logged(x)[:, 0])) < 0.3 < stats.skew(plain(x)[:, 0])
    assert_allclose(logged(x)[:, 1:], plain(x)[:, 1:], atol=1e-12)
    beyond = logged(np.outer([-1e9, -8, -7, 0, 1e9], np.ones(4)))[:, 0]
    assert np.isfinite(beyond).all() and (np.diff(beyond) > 0).all()


@pytest.mark.parametrize("settings", [{"activation": "silu", "family": "hierarchical"}, {}])
def test_a_mixture_of_few_rows_finds_noise_that_is_small_beside_the_signal(settings):
    random = np.random.default_rng(0)
    x, new = random.uniform(size=(2, 200, 8))
    y = np.sin(4 * x[:, 0]) + x[:, 1] * x[:, 2] + random.normal(0, 0.05, 200)
    model = bnnbench.Regressor("auto-network", {"params": settings | {"likelihood": "mixture"}})
    found = model.fit(x, y).predict_distribution(0.1 + 0.8 * new)
    assert np.median(found.noise_sd) == pytest.approx(0.05, rel=0.3)


def test_inputs_are_scaled_by_how_much_they_matter():
    x = RANDOM.normal(size=(400, 6))
    y = x[:, 4] ** 2 + 0.5 * x[:, 1]
    scaling = Scaling.by_importance(x, y, context_for(x, y), most=3)
    assert scaling.columns[:2].tolist() == [4, 1] and scaling.factors[0] > 2 * scaling.factors[2]
    assert scaling(x).var(axis=0).mean() == pytest.approx(1)


def test_the_guided_network_keeps_the_digits_of_a_target_without_noise():
    x, new = RANDOM.uniform(-1, 1, (2, 200, 2))
    truth = lambda x: 3 * x[:, 0] - x[:, 1] ** 2  # noqa: E731
    model = bnnbench.Regressor("auto-guided", {"likelihood": "mixture", "effort": 0.1})
    found = model.fit(x, truth(x)).predict_distribution(0.9 * new)
    assert np.abs(found.mean - truth(0.9 * new)).mean() < 1e-3 and np.median(found.sd) < 5e-3
