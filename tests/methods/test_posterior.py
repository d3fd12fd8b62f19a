"""Likelihoods, priors and temperatures, under each method that takes them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats

from bnnbench.core.context import Context
from bnnbench.core.errors import ConfigError
from bnnbench.core.specs import Evaluation, LayerPrior, Prior, Sampling, SigmaPrior
from bnnbench.core.splits import Split
from bnnbench.engines.mean_field.problem import MeanFieldProblem
from bnnbench.engines.mean_field.torch_engine import TorchMeanField
from bnnbench.engines.posterior.torch_engine import TorchPotential
from bnnbench.models.likelihoods import Gaussian, Heteroscedastic, Student
from bnnbench.models.posterior import Posterior
from tests.helpers import exact_linear_posterior, linear_data, make_spec
from tests.methods import contract
from tests.methods.contract import fit, predict
from tests.stages import build_study, make_plan

FEW = Split(np.array([[0.5], [-1.0], [0.8]]), np.array([0.9, -0.2, 1.1]))
BUDGETS = {
    "mclmc": {"start_steps": 100, "tuning_steps": 1000},
    "metropolis": {"sampling": Sampling(2, 200, 800)},
}


@pytest.mark.parametrize("method", BUDGETS)
def test_a_sampler_matches_quadrature_under_a_tempered_student_t_and_other_priors(method):
    prior = Prior(output=LayerPrior(0.25, 0), family="laplace", sigma=SigmaPrior(4, 10))
    w, sigma, df = np.ix_(np.linspace(-3, 3, 121), np.linspace(0.01, 2, 60), np.arange(2.5, 99))
    fits = sum(stats.t.logpdf(y, df, w * x, sigma) for (x,), y in zip(*FEW, strict=True))
    density = np.exp(fits / 2) * stats.laplace.pdf(w, scale=0.5**1.5)
    density = density * stats.gamma.pdf(sigma, 4, scale=0.1) * stats.gamma.pdf(df - 2, 2, scale=10)
    settings = {"likelihood": "student-t", "temperature": 2, "evaluation": Evaluation(2000)}
    runner = fit(make_spec("linear", method=method, prior=prior, **settings | BUDGETS[method]), FEW)
    found = runner.summary() | {"w": runner.state()["weights"][..., 0].mean()}
    for name, values in (("w", w), ("sigma", sigma), ("df", df)):
        expected = (values * density).sum() / density.sum()
        assert found[name] == pytest.approx(expected, rel=0.2 if method == "metropolis" else 0.08)


def test_a_hierarchical_prior_switches_off_the_inputs_that_do_not_matter():
    x = np.random.default_rng(0).normal(size=(60, 12))
    train, budget = Split(x, np.sin(2 * x[:, 0])), {"tuning_steps": 2000, "sampling_steps": 500}
    spec = make_spec("1x8", method="mclmc", prior=Prior(family="hierarchical"), **budget)
    scales = fit(spec, train).state()["weights"][:, :96].reshape(-1, 12, 8).std(axis=(0, 2))
    assert scales[0] > 10 * scales[1:].max()


@pytest.mark.parametrize(
    ("likelihood", "estimator", "prior"),
    [
        (Student(None, 0.01), "lrt", Prior(family="laplace", sigma=SigmaPrior(3, 2))),
        (Student(0.7), "bbb", Prior()),
        (Heteroscedastic(0.01), "lrt", Prior()),
        (Gaussian(None), "lrt", Prior(family="laplace", sigma=SigmaPrior(3, 2))),
    ],
    ids=str,
)
def test_the_variational_loss_is_the_samplers_potential_less_the_entropy(
    likelihood, estimator, prior
):
    train, has_head = linear_data(rows=8), isinstance(likelihood, Heteroscedastic)
    training = {"learning_rate": 0.0, "particles": 200, "estimator": estimator}
    spec = make_spec("4-3", None if has_head else likelihood.sigma, prior=prior, training=training)
    problem = MeanFieldProblem(*train, spec, likelihood, temperature=2)
    state = problem.initial_state()
    state["parameters"][1] = np.log(0.3)
    losses = TorchMeanField(problem, state, Context()).run(range(20)) / 2

    target = Posterior(*train, spec, likelihood, temperature=2)
    columns = [
        *range(len(target.prior_sds)),
        *({"sigma": -1, "df": -2}[n] for n in likelihood.unknowns),
    ]
    noise = np.random.default_rng(0).normal(size=(8000, len(columns)))
    positions = state["parameters"][0, columns] + 0.3 * noise
    potential = TorchPotential(target, Context(), True)
    potentials = potential.numpy(potential.values(potential.array(positions)))
    left_out = len(target.prior_sds) * np.log(2 * np.pi) / 2
    left_out -= sum(stats.gamma.logpdf(1, a, scale=1 / b) + b for _, a, b in target.unknowns)
    expected = potentials.mean() + left_out - len(columns) * stats.norm(0, 0.3).entropy()
    assert abs(losses.mean() - expected) < 4 * np.hypot(stats.sem(losses), stats.sem(potentials))


def test_the_variational_bound_of_a_scale_mixture_is_its_best_independent_posterior():
    prior = Prior(output=LayerPrior(1, 0), family="student-t", df=5)
    spec = make_spec("linear", 1.0, prior=prior, training={"learning_rate": 0.0})
    problem = MeanFieldProblem(np.zeros((1, 1)), np.zeros(1), spec, Gaussian(1.0))
    state = problem.initial_state()
    state["parameters"][:, 0] = 0.8, np.log(0.5)
    loss = TorchMeanField(problem, state, Context()).run(range(1))[0] + stats.norm.logpdf(0)

    def joint(v):  # exp E_q[log p(w, v)]
        return (
            stats.invgamma.pdf(v, 2.5, scale=1.5) * np.exp(-0.89 / (2 * v)) / (2 * np.pi * v) ** 0.5
        )

    expected = -np.log(integrate.quad(joint, 0, np.inf)[0]) - stats.norm(0, 0.5).entropy()
    assert loss == pytest.approx(expected, abs=1e-4)


LONG = {"epochs": 1500, "learning_rate": 0.02, "batch_size": 150}


@pytest.mark.parametrize("method", ["mfvi", "regularized"])
def test_a_temperature_is_a_wider_noise_in_the_fit_alone(method):
    train = linear_data(rows=12)
    runner = fit(make_spec("linear", 0.5, method=method, temperature=36, training=LONG), train)
    mean, _ = exact_linear_posterior(train, 3.0)
    found = predict(runner, train.x)
    assert_allclose(found["mean"], train.x @ mean[:-1] + mean[-1], atol=0.02)
    assert_allclose(found["noise_sd"], 0.5, rtol=1e-5)


def test_mfvi_recovers_a_student_ts_scale():
    x, clean = linear_data(rows=1000, noise=0)
    train = Split(x, clean + 0.2 * np.random.default_rng(1).standard_t(3, len(x)))
    training = {"epochs": 400, "learning_rate": 0.05, "batch_size": 1000}
    runner = fit(make_spec("linear", likelihood="student-t", training=training), train)
    assert runner.summary()["sigma"] == pytest.approx(0.2, rel=0.15)
    assert runner.summary()["df"] == pytest.approx(3, abs=0.7)


@pytest.mark.parametrize(
    "settings", [{"method": "mfvi"}, {"method": "regularized", "beta": 0.5, "members": 2}]
)
def test_a_trained_head_follows_the_noise_and_keeps_to_the_targets_resolution(settings):
    random = np.random.default_rng(0)
    x = random.uniform(-1, 1, (600, 1))
    y = np.round(np.where(x[:, 0] > 0, 2, 0) * random.normal(size=600))
    training = {"epochs": 300, "learning_rate": 0.03, "batch_size": 600}
    spec = make_spec("1x8", likelihood="heteroscedastic", training=training, **settings)
    quiet, loud = predict(fit(spec, Split(x, y)), np.array([[-0.7], [0.6]]))["noise_sd"]
    assert 12**-0.5 <= quiet < 0.4 and loud == pytest.approx(2, rel=0.25)


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "mfvi", "likelihood": "student-t"},
        {"method": "mfvi", "likelihood": "heteroscedastic"},
        {"method": "anchored", "likelihood": "heteroscedastic"},
        {"method": "nuts", "likelihood": "student-t", "sampling": Sampling(2, 3, 4, 1, 2)},
        {"method": "metropolis", "likelihood": "heteroscedastic", "sampling": Sampling(2, 9, 9)},
    ],
    ids=str,
)
def test_a_fit_restores_with_its_floor(settings):
    x, y = linear_data(rows=20)
    contract.assert_restores_exactly(make_spec("1x3", **settings), Split(x, y.round()))


@pytest.mark.slow
def test_they_are_axes_of_a_study(tmp_path):
    prior = {"family": ["gaussian", "hierarchical"], "sigma": {"rate": [1, 5]}}
    grid = {"sigmas": "inferred", "seeds": 1, "prior": prior, "temperature": 0.5}
    metrics = build_study(make_plan(tmp_path, grid=grid)).metrics
    assert metrics["family"].values.tolist() == ["gaussian"] * 2 + ["hierarchical"] * 2
    assert metrics["rate"].values.tolist() == [1, 5] * 2
    assert len(np.unique(metrics["sigma"])) == 4


def test_stating_the_default_prior_makes_no_other_run(tmp_path):
    stated = {"family": "gaussian", "sigma": {"shape": 1, "rate": 1}}
    assert make_plan(tmp_path, grid={"prior": stated}).runs == make_plan(tmp_path).runs


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"methods": "anchored", "prior": {"family": "laplace"}}, "cannot take prior.family"),
        ({"methods": "gp", "prior": {"sigma": {"rate": 2}}}, "cannot take prior.sigma"),
        ({"methods": "anchored", "likelihood": "student-t"}, "Allowed: gaussian, hetero"),
        ({"methods": "anchored", "beta": 0.5}, "Add likelihood: heteroscedastic"),
        ({"prior": {"df": 4}}, "is for `family: student-t`"),
        ({"prior": {"family": "student-t", "df": 2}}, "greater than 2"),
        (
            {"prior": {"family": "laplace"}, "training": {"engine": "native"}},
            "Allowed: auto, torch",
        ),
        ({"likelihood": "student-t", "training": {"engine": "pyro"}}, "Allowed: auto, torch"),
    ],
)
def test_what_a_method_or_an_engine_cannot_take_is_refused(tmp_path, grid, message):
    with pytest.raises(ConfigError, match=message):
        make_plan(tmp_path, grid=grid)
