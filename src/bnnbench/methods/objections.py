"""Why a method cannot run some settings. These are asked when the config is read."""

from bnnbench.core.benchmarks import BENCHMARKS
from bnnbench.core.specs import LabelledDataset, RunSpec, SyntheticDataset

_FEWEST_ROWS_TO_HOLD_OUT = 10
_CLASSIFIERS = ("regularized", "unconstrained", "anchored")


def task(spec: RunSpec) -> str | None:
    """Whether the method and the network suit the kind of data."""
    network = spec.architecture.name
    if not isinstance(spec.dataset, LabelledDataset):
        advice = "Use one such as 1x50."
        return network and f"architectures = {network!r} is for classification. {advice}"
    benchmark = spec.dataset.benchmark
    if spec.method not in _CLASSIFIERS:
        return f"It cannot classify {benchmark}. Allowed: {', '.join(_CLASSIFIERS)}."
    if (network == "textnet") != (is_text := BENCHMARKS[benchmark].is_text):
        allowed = "textnet" if is_text else "convnet, linear, or such as 3x100"
        return f"architectures = '{spec.architecture}' cannot read {benchmark}. Allowed: {allowed}."
    if spec.training.engine == "native":
        return "training.engine = 'native' is for regression. Allowed: auto, torch."
    return None


def mean_field(spec: RunSpec) -> str | None:
    training = spec.training
    if training.engine == "native" and (spec.activation, training.estimator) != ("relu", "lrt"):
        return (
            "training.engine = 'native' runs only ReLU networks with estimator 'lrt', not "
            f"{spec.activation} with {training.estimator!r}. Allowed: auto, torch, pyro."
        )
    return None


def ensemble(spec: RunSpec) -> str | None:
    engine, depth = spec.training.engine, spec.architecture.depth
    if engine == "pyro":
        return "training.engine = 'pyro' is for mfvi alone. Allowed: auto, native, torch."
    if engine == "native" and (depth, spec.activation) != (1, "relu"):
        return "training.engine = 'native' needs one hidden layer of ReLUs. Allowed: auto, torch."
    if spec.method == "deep-ensemble":
        if spec.sigma.value is not None:
            return f"sigmas = {spec.sigma}, but it predicts a σ for each point. Allowed: inferred."
        return None
    if spec.method == "dropout" and not depth:
        return "architectures = 'linear' has no hidden units to drop. Use one such as 1x50."
    if spec.method == "anchored" and spec.members == 1:
        return "members = 1 has no spread to measure. Use at least 2, or the method regularized."
    holds_out = spec.sigma.value is None or (spec.method == "dropout" and not spec.dropout_rate)
    dataset = spec.dataset
    is_tiny = isinstance(dataset, SyntheticDataset) and dataset.n_train < _FEWEST_ROWS_TO_HOLD_OUT
    if holds_out and is_tiny:
        return (
            "An inferred σ or a tuned dropout_rate is fitted on held-out rows, which needs "
            f"{_FEWEST_ROWS_TO_HOLD_OUT} training rows. Give it a number, or raise n_train."
        )
    return None


def gaussian_process(spec: RunSpec) -> str | None:
    if spec.architecture.depth and spec.activation not in ("relu", "erf"):
        return f"activation = {spec.activation!r} has no kernel in closed form. Allowed: relu, erf."
    return None
