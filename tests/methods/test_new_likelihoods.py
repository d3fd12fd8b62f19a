"""A likelihood that `mfvi` and the ensembles have never heard of is trained, or else refused."""

from dataclasses import dataclass

import numpy as np
import pytest

from bnnbench.core.splits import Split
from bnnbench.distributions.draws import Draws
from bnnbench.engines.choice import choose
from bnnbench.methods.registry import runner_for
from bnnbench.models.likelihoods import LIKELIHOODS, Likelihood
from bnnbench.models.likelihoods.base import Unknown
from tests.helpers import make_spec
from tests.methods.contract import fit, predict

TRAINING = {"epochs": 250, "learning_rate": 0.05, "batch_size": 400}
# Its median is log 2 and its mean 1. Its mean distance from the median is log 2, and its SD is 1.
SKEWED = Split(np.zeros((400, 1)), -np.log(np.linspace(0, 1, 402)[1:-1]))


@dataclass(frozen=True)
class UnitLaplace(Likelihood):
    outputs = 1

    def log_density(self, f, y, scale=1.0):
        scale = f.new_ones(()) * scale
        return -(f.squeeze(1) - y).abs() / scale - (2 * scale).log()

    def predictive(self, f, scale=1.0):
        return Draws(f[..., 0], 0.0, 2 * scale**2)


@dataclass(frozen=True)
class ScaledLaplace(UnitLaplace):
    @property
    def unknowns(self):
        return {"scale": Unknown("scale")}


@pytest.fixture(autouse=True)
def named(monkeypatch):
    monkeypatch.setitem(LIKELIHOODS, "unit", UnitLaplace)
    monkeypatch.setitem(LIKELIHOODS, "scaled", ScaledLaplace)


@pytest.mark.parametrize("method", ["mfvi", "regularized"])
def test_without_a_kernel_it_is_trained_by_the_torch_engine(method):
    spec = make_spec("linear", method=method, likelihood="unit", training=TRAINING)
    assert choose(runner_for(spec).engines, spec, "cpu").name == "torch"
    assert predict(fit(spec, SKEWED), SKEWED.x[:1])["mean"] == pytest.approx(np.log(2), abs=0.06)


def test_mfvi_infers_its_unknowns():
    runner = fit(make_spec("linear", likelihood="scaled", training=TRAINING), SKEWED)
    assert runner.summary()["scale"] == pytest.approx(np.log(2), rel=0.06)


@pytest.mark.parametrize(
    ("method", "engine"),
    [("mfvi", "native"), ("mfvi", "pyro"), ("mfvi", "fused"), ("anchored", "native")],
)
def test_an_engine_that_cannot_take_it_declines(method, engine):
    spec = make_spec(method=method, likelihood="unit", training={"engine": engine})
    assert runner_for(spec).objection(spec).endswith("Allowed: auto, torch.")


def test_an_ensemble_declines_unknowns_that_it_cannot_fit():
    spec = make_spec(method="anchored", likelihood="scaled")
    objection = runner_for(spec).objection(spec)
    assert "needs its scale inferred" in objection and objection.endswith("hurdle, unit.")
