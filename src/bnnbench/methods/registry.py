"""The built-in methods by name, and the way from a spec to its method."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

from bnnbench.core.errors import UserError
from bnnbench.core.specs import RunSpec
from bnnbench.core.usercode import load
from bnnbench.methods.combinations import Select, Stack
from bnnbench.methods.ensembles import Anchored, DeepEnsemble, Dropout, Regularized, Unconstrained
from bnnbench.methods.gp import GaussianProcess
from bnnbench.methods.interface import Method
from bnnbench.methods.mcmc import Metropolis, Nuts
from bnnbench.methods.mfvi import MeanField
from bnnbench.methods.runner import Runner

METHODS: dict[str, type] = {
    "mfvi": MeanField,
    "regularized": Regularized,
    "unconstrained": Unconstrained,
    "anchored": Anchored,
    "deep-ensemble": DeepEnsemble,
    "dropout": Dropout,
    "gp": GaussianProcess,
    "nuts": Nuts,
    "metropolis": Metropolis,
}
DEFAULT_METHOD = "mfvi"
COMBINATIONS: dict[str, type] = {"select": Select, "stack": Stack}


def load_method(reference: str) -> Callable[..., Any]:
    """What makes a user's method: a class or a function, or a module with `fit` and `restore`."""
    found = load(reference)
    return Method(reference) if isinstance(found, ModuleType) else found


def runner_for(spec: RunSpec) -> Runner:
    """A new instance of a spec's method. This imports the user's code that the spec names."""
    if spec.use:
        return Runner(load_method(spec.use.reference), spec.params, spec.use.reference)
    if spec.method not in (known := METHODS | COMBINATIONS):
        raise UserError(f"This bnnbench has no method {spec.method!r}. Upgrade bnnbench.")
    network = spec.architecture.use
    blame = f"{spec.method} with {network.reference}" if network else ""
    return Runner(known[spec.method], spec.params, blame)
