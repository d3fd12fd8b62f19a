"""The built-in methods by name, and the way from a spec to its method."""

import pkgutil
from typing import Any

from bnnbench.core.errors import UserError
from bnnbench.core.specs import RunSpec
from bnnbench.core.usercode import load
from bnnbench.methods.runner import Runner

# Each class is named and not imported, since a job needs only its own.
METHODS: dict[str, str | type] = {
    "mfvi": "mfvi:MeanField",
    "regularized": "ensembles:Regularized",
    "unconstrained": "ensembles:Unconstrained",
    "anchored": "ensembles:Anchored",
    "deep-ensemble": "ensembles:DeepEnsemble",
    "dropout": "ensembles:Dropout",
    "gp": "gp:GaussianProcess",
    "gp-ard": "gp_ard:ArdGaussianProcess",
    "nuts": "mcmc:Nuts",
    "metropolis": "mcmc:Metropolis",
    "mclmc": "mclmc:Microcanonical",
    "laplace": "laplace:Laplace",
    "sghmc": "sghmc:CyclicalSampler",
    "swag": "swag:GaussianOfIterates",
    "ivon": "ivon:VariationalNewton",
    "boosting": "boosting:Boosting",
    "mean": "baseline:Mean",
    "auto-network": "auto.network:SizedNetwork",
    "auto-guided": "auto.guided:GuidedNetwork",
    "auto-gp": "auto.few_rows:SizedGaussianProcess",
    "catboost": "peers:CatBoost",
    "tabicl": "pretrained:TabICL",
    "tabpfn": "pretrained:TabPFN",
}
DEFAULT_METHOD = "mfvi"


def built_in(name: str) -> Any:
    """Return the class of a built-in method."""
    if not (found := METHODS.get(name)):
        raise UserError(f"This bnnbench has no method {name!r}. Upgrade bnnbench.")
    return pkgutil.resolve_name(f"bnnbench.methods.{found}") if isinstance(found, str) else found


def runner_for(spec: RunSpec) -> Runner:
    """Make a new instance of a spec's method. This imports the user's code that the spec names."""
    if (
        use := spec.use
    ):  # `use.params` are those that an instance was made with, before it was saved
        params = spec.params if use.factory else use.params | spec.params
        return Runner(use.factory or load(use.reference), params, use.reference)
    network = spec.architecture.use
    blame = f"{spec.method} with {network.reference}" if network else ""
    return Runner(built_in(spec.method), spec.params, blame)
