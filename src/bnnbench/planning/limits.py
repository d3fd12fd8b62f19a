"""Sizes that can only be a mistake, refused before anything is allocated."""

from bnnbench.config.values import MOST_RUNS
from bnnbench.core.errors import ConfigError
from bnnbench.core.specs import RunSpec, SyntheticDataset
from bnnbench.planning.sizes import dataset_size, parameter_count, step_activations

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
    size = dataset_size(spec.dataset)
    numbers = size.numbers
    if isinstance(spec.dataset, SyntheticDataset) and numbers > MOST_SYNTHETIC_NUMBERS:
        raise ConfigError(
            f"datasets.{dataset}: its rows hold {numbers:,} numbers ({8 * numbers / 1e9:,.0f} GB), "
            f"and the limit is {MOST_SYNTHETIC_NUMBERS:,}. Lower n_train, n_test or dimensions."
        )
    parameters = parameter_count(spec)
    if parameters > MOST_PARAMETERS:
        raise ConfigError(
            f"{key}.architectures = '{spec.architecture}': It has {parameters:,} parameters on "
            f"{dataset}, and the limit is {MOST_PARAMETERS:,}. Use a smaller network."
        )
    if (activations := step_activations(spec)) > MOST_STEP_ACTIVATIONS:
        raise ConfigError(
            f"{key}.training: one step of {spec.architecture} has {activations:,} activations, and "
            f"the limit is {MOST_STEP_ACTIVATIONS:,}. Lower particles, members or batch_size."
        )
    steps = spec.training.epochs * -(-size.train_rows // spec.training.batch_size)
    if steps > MOST_STEPS:
        raise ConfigError(
            f"{key}.training.epochs = {spec.training.epochs}: That is {steps:,} steps on "
            f"{dataset}, and the limit is {MOST_STEPS:,}. Use fewer epochs or larger batches."
        )
