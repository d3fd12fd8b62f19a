"""Sizes that can only be a mistake, refused before anything is allocated."""

from bnnbench.config.schema import MOST_RUNS
from bnnbench.config.specs import RunSpec
from bnnbench.errors import ConfigError
from bnnbench.planning.resources import dataset_numbers, step_activations

MOST_PARAMETERS = 200_000_000
MOST_SYNTHETIC_NUMBERS = 1_000_000_000
MOST_STEP_ACTIVATIONS = 10_000_000_000
MOST_STEPS = 2**32  # the random generator counts steps in 32 bits


def check_run_count(runs: int) -> None:
    if runs > MOST_RUNS:
        raise ConfigError(
            f"run: these studies have {runs:,} runs, and the limit is {MOST_RUNS:,}. "
            "Use fewer seeds or smaller grids, or run one study at a time."
        )


def check_model_size(key: str, dataset: str, spec: RunSpec) -> None:
    numbers = dataset_numbers(spec.dataset)
    if numbers > MOST_SYNTHETIC_NUMBERS:
        raise ConfigError(
            f"datasets.{dataset}: its rows hold {numbers:,} numbers ({8 * numbers / 1e9:,.0f} GB), "
            f"and the limit is {MOST_SYNTHETIC_NUMBERS:,}. Lower n_train, n_test or dimensions."
        )
    parameters = spec.architecture.parameter_count(spec.dataset.dimensions)
    if parameters > MOST_PARAMETERS:
        raise ConfigError(
            f"{key}.architectures = '{spec.architecture}': It has {parameters:,} parameters on "
            f"{dataset}, and the limit is {MOST_PARAMETERS:,}. Use a smaller network."
        )
    if (activations := step_activations(spec)) > MOST_STEP_ACTIVATIONS:
        raise ConfigError(
            f"{key}.training: one step of {spec.architecture} has {activations:,} activations, and "
            f"the limit is {MOST_STEP_ACTIVATIONS:,}. Lower particles or batch_size."
        )
    steps = spec.training.epochs * -(-spec.dataset.n_train // spec.training.batch_size)
    if steps > MOST_STEPS:
        raise ConfigError(
            f"{key}.training.epochs = {spec.training.epochs}: That is {steps:,} steps on "
            f"{dataset}, and the limit is {MOST_STEPS:,}. Use fewer epochs or larger batches."
        )
