"""Which engine runs a spec, and what it loads."""

import pytest

from bnnbench.engines import ensembles, mean_field, posterior
from bnnbench.engines.choice import choose
from tests.helpers import make_spec
from tests.methods.contract import heavy_imports
from tests.models.modules import own


@pytest.mark.parametrize(
    ("family", "spec", "device", "name"),
    [
        (mean_field, make_spec("5-70-3"), "cpu", "native"),
        (mean_field, make_spec(), "cuda", "torch"),
        (mean_field, make_spec(activation="gelu"), "cpu", "torch"),
        (mean_field, make_spec(training={"estimator": "bbb"}), "cpu", "torch"),
        (mean_field, make_spec(training={"engine": "pyro"}), "cpu", "pyro"),
        (mean_field, make_spec(training={"engine": "fused"}), "cuda", "fused"),
        (mean_field, make_spec(own("perceptron")), "cpu", "torch"),
        (ensembles, make_spec(own("perceptron")), "cpu", "torch"),
        (posterior, make_spec("5-70-3", activation="silu"), "cpu", "native"),
        (posterior, make_spec(own("perceptron")), "cpu", "torch"),
    ],
)
def test_the_first_engine_that_can_run_a_spec_does_unless_one_is_named(family, spec, device, name):
    assert choose(family.ENGINES, spec, device).name == name


def test_methods_and_the_lists_of_engines_load_nothing_heavy():
    code = """
import importlib, pkgutil
import bnnbench.methods as package
for module in pkgutil.iter_modules(package.__path__, "bnnbench.methods."):
    importlib.import_module(module.name)
"""
    assert not heavy_imports(code)


@pytest.mark.parametrize(
    ("families", "name", "needs"),
    [
        ("mean_field, ensembles", "native", {"numba"}),
        ("mean_field, ensembles", "torch", {"torch"}),
        ("mean_field,", "pyro", {"torch", "pyro"}),
    ],
)
@pytest.mark.slow
def test_an_engine_loads_only_what_it_needs(families, name, needs):
    code = f"""
import bnnbench.methods.registry
from bnnbench.engines import ensembles, mean_field
for family in ({families}):
    (engine,) = (engine for engine in family.ENGINES if engine.name == {name!r})
    for role in engine.parts:
        engine.load(role)
"""
    assert heavy_imports(code) == needs


@pytest.mark.slow
def test_sampling_loads_nothing_of_the_pipeline():
    assert heavy_imports("import bnnbench.engines.posterior.nuts") == {"torch", "pyro", "numba"}
