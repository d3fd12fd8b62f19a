"""What a training job asks a scheduler for, from the run's size alone.

These are generous bounds for a slow node. `bnnbench plan` measures instead.
"""

import math

from bnnbench.config.specs import RunSpec, SyntheticDataset

_BASE_MB = {False: 1000, True: 4000}  # by whether the job uses a GPU
_FLOPS = {False: 2e10, True: 1e12}
_SECONDS_A_STEP = {"native": 1e-4, "auto": 2e-3, "torch": 2e-3, "pyro": 2e-2}
_START_MINUTES = 10


def _rows(dataset: SyntheticDataset) -> int:
    return dataset.n_train + 3 * dataset.n_test


def dataset_numbers(dataset: SyntheticDataset) -> int:
    return _rows(dataset) * (dataset.dimensions + 1)


def step_activations(spec: RunSpec) -> int:
    rows = min(spec.training.batch_size, spec.dataset.n_train)
    return (
        rows * spec.training.particles * max(spec.architecture.depth * spec.architecture.width, 1)
    )


def dataset_memory_mb(dataset: SyntheticDataset, attempt: int) -> int:
    return math.ceil((_BASE_MB[False] + 40 * dataset_numbers(dataset) / 1e6) * attempt)


def memory_mb(spec: RunSpec, on_gpu: bool, attempt: int) -> int:
    parameters = spec.architecture.parameter_count(spec.dataset.dimensions)
    data = 24 * dataset_numbers(spec.dataset) + 200 * _rows(spec.dataset)
    working = 250 * parameters + 64 * step_activations(spec) + 20_000 * spec.evaluation.draws
    return math.ceil((_BASE_MB[on_gpu] + (data + working) / 1e6) * attempt)


def runtime_minutes(spec: RunSpec, on_gpu: bool, attempt: int) -> int:
    training, dataset = spec.training, spec.dataset
    # A pass multiplies by each mean and each variance: once forwards, twice backwards.
    forward_flops = 4 * spec.architecture.parameter_count(dataset.dimensions)
    passes = 3 * training.epochs * dataset.n_train * training.particles
    passes += spec.evaluation.draws * _rows(dataset)
    steps = training.epochs * math.ceil(dataset.n_train / training.batch_size)
    steps *= training.particles if training.engine == "pyro" else 1
    seconds = passes * forward_flops / _FLOPS[on_gpu] + steps * _SECONDS_A_STEP[training.engine]
    return math.ceil((_START_MINUTES + seconds / 60) * 2 ** (attempt - 1))
