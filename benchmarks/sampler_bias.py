"""`mclmc` at its defaults on a few rows of a table, against a long run of an exact sampler.

python -m benchmarks.sampler_bias data/uci/concrete.txt

The reference shares only the integrator. It draws a new velocity for each trajectory, of a random
length and step size, and accepts or rejects the whole of it (Robnik et al. 2025).
"""

import sys
from dataclasses import replace

import numpy as np

from bnnbench.core.specs import Architecture, Evaluation, RunSpec, UciDataset
from bnnbench.engines.compiled.posterior.engine import NativePotential
from bnnbench.engines.compiled.posterior.microcanonical import advance
from bnnbench.engines.posterior.microcanonical import Chains, unit
from bnnbench.methods.context import FitContext
from bnnbench.methods.mclmc import Microcanonical

TEST_ROWS, DRAWS, WARM_SHARE = 500, 2000, 0.2
TRAJECTORIES = {30: 7000, 60: 6000, 300: 4000}  # by rows; each has about 70 steps


def reference(x: np.ndarray, y: np.ndarray, context: FitContext) -> Microcanonical:
    method = Microcanonical(
        energy_variance=5e-6, adjusted=False, tuning_steps=8000, sampling_steps=16
    )
    posterior, start = method.run(x, y, context)
    potential, random = NativePotential(posterior, context, True), np.random.default_rng(1)
    chains = Chains(*(start[name] for name in Chains._fields))
    chains.lengths[:], size, draws = np.inf, np.median(chains.step_sizes) / 2, []
    for number in range(TRAJECTORIES[len(y)]):
        before = [each.copy() for each in chains]
        chains.velocities[:] = unit(np, random.normal(size=chains.velocities.shape))
        chains.step_sizes[:] = size * np.exp(random.uniform(-1.2, 0.4, method.chains))
        errors = advance(potential, chains, range(random.integers(20, 120)), 1e6).sum(axis=1)
        is_refused = ~(errors < random.exponential(size=method.chains))
        for now, old in zip(chains, before, strict=True):
            now[is_refused] = old[is_refused]
        if number < WARM_SHARE * TRAJECTORIES[len(y)]:
            size *= np.exp(0.02 * (0.25 - is_refused.mean()))
        else:
            draws.append(chains.positions.astype(np.float32))
    every = np.concatenate(draws)
    method.restore(posterior.unpack(every[random.permutation(len(every))[:DRAWS]]), context)
    return method


def main(path: str) -> None:
    table = np.random.default_rng(0).permutation(np.loadtxt(path))
    print("| rows, network | σ: reference, default, unadjusted | NLL: likewise | drift |")
    for network in ("1x50", "2x32"):
        for rows in TRAJECTORIES:
            z, scale = (table - table[:rows].mean(0)) / table[:rows].std(0), table[:rows, -1].std()
            (x, y), test = (z[:rows, :-1], z[:rows, -1]), z[rows : rows + TEST_ROWS]
            spec = RunSpec(UciDataset("concrete"), Architecture.parse(network), method="mclmc")
            spec = replace(spec, evaluation=Evaluation(DRAWS))
            context = FitContext(spec=spec, inputs=x.shape[1])
            ours = [Microcanonical(), Microcanonical(4, 4000, 4000, 4000, adjusted=False)]
            for method in ours:
                method.fit(x, y, context)
            every = [reference(x, y, context), *ours]
            sigmas = [scale * each.summary()["sigma"] for each in every]
            logs = [each.predict(test[:, :-1]).log_density(test[:, -1]).mean() for each in every]
            groups = sigmas, np.log(scale) - logs, [each.summary()["drift"] for each in ours]
            cells = (", ".join(f"{value:.2f}" for value in group) for group in groups)
            print(f"| {rows}, {network} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
