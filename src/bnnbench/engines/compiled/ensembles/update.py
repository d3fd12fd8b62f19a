"""The part of a step that does not depend on the rows: the chain rule, the penalty and Adam."""

from bnnbench.engines.compiled.compiler import kernel
from bnnbench.engines.compiled.ensembles.layout import Networks
from bnnbench.engines.compiled.simd import LANES, load, splat, sqrt, store, total
from bnnbench.engines.ensembles.problem import ADAM_BETAS

_BETA_1, _BETA_2 = ADAM_BETAS


@kernel
def collect_gradients(nets: Networks, network: int) -> None:
    """Turn the sums S into ∂/∂w_ku = Σ_o v_ou S_oku and ∂/∂v_ou = Σ_k w_ku S_oku; clear them."""
    weights, gradients = nets.parameters[network], nets.gradients[network]
    for output in range(nets.outputs):
        sums, row = nets.sums[network, output], nets.inputs + 1 + output
        for unit in range(0, weights.shape[1], LANES):
            outgoing, d_outgoing = load(weights, (row, unit)), splat(0)
            for k in range(nets.inputs + 1):
                at = (k, unit)
                d_outgoing += load(weights, at) * load(sums, at)
                store(gradients, at, load(gradients, at) + outgoing * load(sums, at))
                store(sums, at, splat(0))
            store(gradients, (row, unit), d_outgoing)


@kernel
def update_weights(nets: Networks, rows: int, size: float, epsilon: float) -> float:
    """Take one step, and clear the gradients. Returns the batch's penalty before the step."""
    penalty = splat(0)
    for at in range(0, nets.parameters.size, LANES):
        value = load(nets.parameters, at)
        distance = value - load(nets.anchors, at)
        pull = rows * load(nets.penalties, at) * distance
        penalty += pull * distance
        gradient = load(nets.is_weight, at) * load(nets.gradients, at) + 2 * pull
        first = _BETA_1 * load(nets.first_moment, at) + (1 - _BETA_1) * gradient
        second = _BETA_2 * load(nets.second_moment, at) + (1 - _BETA_2) * gradient * gradient
        store(nets.first_moment, at, first)
        store(nets.second_moment, at, second)
        store(nets.parameters, at, value - size * first / (sqrt(second) + epsilon))
        store(nets.gradients, at, splat(0))
    return total(penalty)
