import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

from bnnbench.core.specs import RunSpec, Sigma, SyntheticDataset
from bnnbench.core.splits import Split
from bnnbench.methods.context import FitContext
from bnnbench.methods.gp_ard import ArdGaussianProcess, marginal_loss
from tests.helpers import make_spec
from tests.methods import contract

ORDERS = {"matern32": 1.5, "matern52": 2.5, "rbf": np.inf}


def rows(count, seed=0):
    """The last input is irrelevant, and the noise has an SD of 0.1."""
    random = np.random.default_rng(seed)
    x = random.normal(size=(count, 3))
    return Split(x, np.sin(2 * x[:, 0]) + 0.5 * x[:, 1] + 0.1 * random.normal(size=count))


def fitted(x, y, sigma=None, **params):
    spec = RunSpec(SyntheticDataset("multisin", x.shape[1], len(y), 1.0, 0.1), sigma=Sigma(sigma))
    method = ArdGaussianProcess(**params)
    method.fit(x, y, FitContext(spec=spec, inputs=x.shape[1]))
    return method


def scikit_learns(shape, logs, **options):
    *lengths, amplitude, sigma = np.exp(logs)
    signal = kernels.Matern(lengths, nu=ORDERS[shape]) * kernels.ConstantKernel(amplitude**2)
    return GaussianProcessRegressor(signal + kernels.WhiteKernel(sigma**2), **options)


@pytest.mark.parametrize("shape", ORDERS)
def test_the_loss_and_its_gradient_are_scikit_learns(shape):
    logs, data = np.log([0.7, 2, 5, 1.3, 0.2]), rows(60)
    theirs = scikit_learns(shape, logs, optimizer=None).fit(*data)
    value, gradient = theirs.log_marginal_likelihood(theirs.kernel_.theta, eval_gradient=True)
    loss, ours = marginal_loss(logs, shape, data)
    assert_allclose(loss, -value, rtol=1e-6)
    assert_allclose(ours, -gradient * [1, 1, 1, 2, 2], rtol=1e-6)  # theirs are by variances


@pytest.mark.parametrize("shape", ORDERS)
def test_it_predicts_as_scikit_learn_does_at_new_and_at_training_rows(shape):
    x, y = rows(300)
    method, asked = fitted(x, y + 5, kernel=shape, search_rows=80), np.vstack([x[:5], rows(9, 1).x])
    theirs = scikit_learns(shape, method.state()["logs"], optimizer=None).fit(x, y - y.mean())
    mean, sd = theirs.predict(asked, return_std=True)
    assert_allclose(method.predict(asked).mean, mean + y.mean() + 5, rtol=1e-5)
    assert_allclose(method.predict(asked).sd, sd, rtol=1e-4)


def test_it_finds_the_optimum_of_scikit_learns_evidence_under_its_prior():
    x, y = rows(150)
    logs, theirs = (
        fitted(x, y).state()["logs"],
        scikit_learns("matern52", np.zeros(5), optimizer=None),
    )
    theirs.fit(x, y - y.mean())
    centre = np.log([*x.std(axis=0) * 3**0.5, y.std(), 0.3 * y.std()])
    prior = stats.norm(centre, (150 / (10 * 3)) ** 0.5)

    def loss(at):
        return -theirs.log_marginal_likelihood(at * [1, 1, 1, 2, 2]) - prior.logpdf(at).sum()

    assert loss(logs) < optimize.minimize(loss, centre).fun + 0.05
    assert np.exp(logs[2] - logs[0]) > 30 and np.exp(logs[-1]) == pytest.approx(0.1, rel=0.2)


def test_its_intervals_hold_with_few_rows_and_many_inputs():
    """By the marginal likelihood alone, they cover under half."""
    covered = []
    for random in map(np.random.default_rng, range(6)):
        x = random.normal(size=(330, 20))
        y = np.sin(2 * x[:, 0]) + x[:, 1] + 0.5 * random.normal(size=len(x))
        found = fitted(x[:30], y[:30]).predict(x[30:])
        covered.append(np.abs(found.cdf(y[30:]) - 0.5) < 0.45)
    assert 0.84 < np.mean(covered) < 0.96


def test_the_units_of_inputs_and_target_change_nothing():
    (x, y), asked, units = rows(80), rows(9, 1).x, np.array([1e-3, 1, 1e4])
    plain = fitted(x, y).predict(asked)
    scaled = fitted(x * units + 7, 100 * y).predict(asked * units + 7)
    assert_allclose([scaled.mean, scaled.sd], [100 * plain.mean, 100 * plain.sd], rtol=1e-3)


def test_a_fit_resumes_and_restores_exactly():
    spec = make_spec(method="gp-ard")
    reports = contract.assert_resumes_exactly(spec, rows(20))
    assert reports == list(reversed(range(len(reports))))  # nothing is evaluated twice
    contract.assert_restores_exactly(spec, rows(20))


def test_copies_of_rows_do_not_pass_for_an_absence_of_noise():
    x, y = rows(100)
    twice = fitted(np.tile(x, (2, 1)), np.tile(y, 2))
    assert twice.summary()["sigma"] == pytest.approx(fitted(x, y).summary()["sigma"], rel=1e-3)


def test_rounded_replicates_all_count():
    dose = np.arange(400.0)[:, None] % 5
    y = np.round(np.sin(dose[:, 0]) + 0.3 * np.random.default_rng(0).normal(size=400), 1)
    assert fitted(dose, y).summary()["sigma"] == pytest.approx(0.3, rel=0.1)


def test_a_fixed_sigma_stays_and_one_without_noise_is_flagged():
    x, y = rows(40)
    assert fitted(x, y, sigma=0.7).summary()["sigma"] == pytest.approx(0.7)
    x = np.column_stack([rows(200).x, np.full(200, 0.1)])
    x = np.tile(x, (2, 1))  # repeated, with a constant input
    exact = fitted(x, x[:, 0] ** 2)
    assert exact.summary()["sigma_at_bound"]
    assert_allclose(exact.predict(x).mean, x[:, 0] ** 2, atol=1e-2)
