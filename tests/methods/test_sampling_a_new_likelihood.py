"""A likelihood that is only a class and its name: no kernel, and an unknown of its own."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

from bnnbench.core.specs import Evaluation, LayerPrior, Prior, Sampling
from bnnbench.core.splits import Split
from bnnbench.distributions.draws import Draws
from bnnbench.engines.choice import choose
from bnnbench.engines.posterior import ENGINES
from bnnbench.models.likelihoods import LIKELIHOODS, Gaussian, Likelihood
from bnnbench.models.likelihoods.base import Unknown
from tests.helpers import make_spec
from tests.methods.contract import fit, predict


@dataclass(frozen=True)
class DoubleExponential(Likelihood):
    outputs = 1

    @property
    def unknowns(self):
        return {"width": Unknown("width", shape=3, rate=2)}

    def log_density(self, f, y, width):
        return -(f.squeeze(1) - y).abs() / width - (2 * width).log()

    def predictive(self, f, width):
        return Draws(f[..., 0], 0.0, 2 * width**2)


@dataclass(frozen=True)
class Reweighted(Gaussian):
    def log_density(self, f, y, **unknowns):
        return 2 * super().log_density(f, y, **unknowns)


@pytest.fixture(autouse=True)
def named(monkeypatch):
    monkeypatch.setitem(LIKELIHOODS, "double-exponential", DoubleExponential)
    monkeypatch.setitem(LIKELIHOODS, "reweighted", Reweighted)


@pytest.mark.parametrize("name", ["double-exponential", "reweighted"])
def test_without_a_kernel_of_its_own_it_takes_the_torch_engine(name):
    assert choose(ENGINES, make_spec(method="mclmc", likelihood=name), "cpu").name == "torch"


BUDGETS = {
    "mclmc": {"chains": 16, "start_steps": 0, "tuning_steps": 200, "sampling_steps": 200},
    "metropolis": {"sampling": Sampling(2, 300, 3000)},
}


@pytest.mark.parametrize("method", BUDGETS)
def test_a_sampler_finds_its_posterior_and_not_a_gaussians(method):
    """The outlier would pull a Gaussian's slope down to about 0.3."""
    x, y = np.linspace(1, 2, 9), np.append(np.linspace(1, 2, 9)[:-1], -6)
    slope, width = np.ix_(np.linspace(-2, 3, 500), np.linspace(0.05, 5, 200))
    logs = sum(stats.laplace.logpdf(b, slope * a, width) for a, b in zip(x, y, strict=True))
    density = np.exp(logs) * stats.norm.pdf(slope) * stats.gamma.pdf(width, 3, scale=0.5)
    settings = {"prior": Prior(output=LayerPrior(1, 0)), "evaluation": Evaluation(1600)}
    settings |= BUDGETS[method] | {"method": method, "likelihood": "double-exponential"}
    runner = fit(make_spec("linear", **settings), Split(x[:, None], y))
    found = predict(runner, np.ones((1, 1)))["mean"][0], runner.summary()["width"]
    expected = [(values * density).sum() / density.sum() for values in (slope, width)]
    assert found == pytest.approx(expected, rel=0.08)
    assert "sigma" not in runner.summary()
