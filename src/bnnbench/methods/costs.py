"""What a method declares that a run will cost, from sizes alone.

Planning turns this into limits, a device, and generous requests to a scheduler. `bnnbench plan`
measures instead.
"""

import math
from typing import NamedTuple

from bnnbench.core.specs import RunSpec, Size
from bnnbench.models.networks import Network

_SECONDS_A_STEP = {"native": 1e-4, "auto": 2e-3, "torch": 2e-3, "pyro": 2e-2, "fused": 2e-3}
EAGER_SLOWDOWN = 5  # of an eager step on a GPU, against the graph's replay that planning assumes
_LARGEST_STEP_BYTES = 2**30  # beyond this, an ensemble's members take turns


class Cost(NamedTuple):
    seconds: float = 0  # that do not depend on the device
    bytes: float = 0  # beside the dataset
    flops: float = 0
    rows: float = math.inf  # the most training rows that it uses
    parameters: int = 0
    steps: int = 0
    step_activations: int = 0
    step_multiplications: int = 0  # forwards
    gains_from_threads: bool = False


UNKNOWN = Cost(seconds=3000, bytes=2e9)


def network_cost(spec: RunSpec, size: Size, networks: int = 1, outputs: int = 1) -> Cost:
    """Estimate the cost of training `networks` networks side by side, under `spec.training`."""
    network, training = Network.of(spec, size.inputs, outputs).for_estimates, spec.training
    batch = min(training.batch_size, size.train_rows) * training.particles * networks
    steps = training.epochs * math.ceil(size.train_rows / training.batch_size)
    parameters, activations = network.weight_count * networks, batch * max(network.unit_count, 1)
    # A pass multiplies by each mean and each variance: once forwards, twice backwards.
    passes = 3 * steps * batch + spec.evaluation.draws * size.rows * networks
    working = 250 * parameters + 64 * activations
    serial = training.particles if training.engine == "pyro" else 1
    return Cost(
        seconds=steps * serial * _SECONDS_A_STEP[training.engine],
        bytes=min(working, 40 * parameters + _LARGEST_STEP_BYTES) if networks > 1 else working,
        flops=4 * network.multiplication_count * passes,
        parameters=parameters,
        steps=steps,
        step_activations=activations,
        step_multiplications=batch * network.multiplication_count,
    )
