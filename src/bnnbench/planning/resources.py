"""What a training job asks a scheduler for, from the run's size alone.

These are generous bounds for a slow node. `bnnbench plan` measures instead.
"""

import math

from bnnbench.core.specs import Dataset, LabelledDataset, RunSpec
from bnnbench.planning.sizes import (
    dataset_size,
    parameter_count,
    row_multiplications,
    step_activations,
)

_BASE_MB = {False: 1000, True: 4000}  # by whether the job uses a GPU
_FLOPS = {False: 2e10, True: 1e12}
_SECONDS_A_STEP = {"native": 1e-4, "auto": 2e-3, "torch": 2e-3, "pyro": 2e-2}
_START_MINUTES = 10
_CLASSIFIER_STEP_BYTES = 2**30


def dataset_memory_mb(dataset: Dataset, attempt: int) -> int:
    each = 8 if isinstance(dataset, LabelledDataset) else 100  # bytes; a table's cell is text
    return math.ceil((_BASE_MB[False] + each * dataset_size(dataset).numbers / 1e6) * attempt)


def _kernel_rows(spec: RunSpec) -> int:
    return min(spec.max_rows or 0, dataset_size(spec.dataset).train_rows)


def memory_mb(spec: RunSpec, on_gpu: bool, attempt: int) -> int:
    size = dataset_size(spec.dataset)
    if spec.classifies:  # float32 throughout, and large ensembles train one member at a time
        total = 12 * size.numbers + 40 * parameter_count(spec) + _CLASSIFIER_STEP_BYTES
        return math.ceil((_BASE_MB[on_gpu] + total / 1e6) * attempt)
    kept = spec.sampling.chains * spec.sampling.samples if spec.sampling else 0
    data = 24 * size.numbers + 200 * size.rows + 32 * _kernel_rows(spec) ** 2
    working = (250 + 32 * kept) * parameter_count(spec) + 64 * step_activations(spec)
    total = data + working + 20_000 * spec.evaluation.draws
    return math.ceil((_BASE_MB[on_gpu] + total / 1e6) * attempt)


def runtime_minutes(spec: RunSpec, on_gpu: bool, attempt: int) -> int:
    training, size = spec.training, dataset_size(spec.dataset)
    sweeps = training.epochs * training.particles
    steps = training.epochs * math.ceil(size.train_rows / training.batch_size)
    steps *= training.particles if training.engine == "pyro" else 1
    if sampling := spec.sampling:
        transitions = sampling.chains * (sampling.warmup + sampling.samples * sampling.thinning)
        sweeps = steps = transitions * (2**sampling.max_tree_depth if spec.method == "nuts" else 1)
    # A pass multiplies by each mean and each variance: once forwards, twice backwards.
    passes = 3 * sweeps * size.train_rows + spec.evaluation.draws * size.rows
    flops = 4 * row_multiplications(spec) * passes + 10 * _kernel_rows(spec) ** 3
    seconds = flops / _FLOPS[on_gpu] + steps * _SECONDS_A_STEP[training.engine]
    return math.ceil((_START_MINUTES + seconds / 60) * 2 ** (attempt - 1))
