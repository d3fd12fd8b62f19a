"""One step of one `mclmc` chain on one CPU thread: `native` against BlackJAX and `torch`.

python -m benchmarks.microcanonical [--rounds 5] [ROWS:ARCHITECTURE ...]
"""

import argparse
import os

# XLA has no setting for its threads, so the process is held to one core before anything loads.
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "JAX_PLATFORMS": "cpu"}

import math

import blackjax
import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.timing import Contestant, print_table, race, three_digits
from bnnbench.core.context import Context
from bnnbench.core.specs import Architecture, RunSpec, SyntheticDataset
from bnnbench.datasets.synthetic import generate
from bnnbench.engines.posterior import ENGINES
from bnnbench.engines.posterior.microcanonical import Chains
from bnnbench.methods.context import FitContext
from bnnbench.methods.mclmc import Microcanonical
from bnnbench.models.likelihoods import Gaussian
from bnnbench.models.posterior import Posterior

CASES = ["927:2x16", "7372:2x32", "7372:3x64"]  # the rows of UCI's concrete and kin8nm
INPUTS = 8  # likewise


def make_posterior(rows: int, architecture: str) -> Posterior:
    """Return a posterior with σ inferred, whose rows are standardised as a table's are."""
    dataset = SyntheticDataset("multisin", INPUTS, rows, 3.0, 0.5, n_test=1)
    x, y = ((v - v.mean(axis=0)) / v.std(axis=0) for v in generate(dataset)["train"])
    return Posterior(x, y, RunSpec(dataset, Architecture.parse(architecture)), Gaussian(None))


def _chain(posterior: Posterior, **params: int) -> Chains:
    method = Microcanonical(chains=1, sampling_steps=1, **params)
    _, state = method.run(posterior.x, posterior.y, FitContext(spec=posterior.spec, inputs=INPUTS))
    return Chains(*(state[name] for name in Chains._fields))


def _ours(name: str, posterior: Posterior, start: Chains, steps: int) -> Contestant:
    """The chain goes on from turn to turn, so that no branch can be learned by heart."""
    (engine,) = (engine for engine in ENGINES if engine.name == name)
    potential = engine.load("potential")(posterior, Context(), is_precise=True)
    advance, chain, done = engine.load("microcanonical"), Chains(*map(potential.array, start)), 0

    def run() -> float:
        nonlocal done
        advance(potential, chain, range(done, done := done + steps), math.inf)
        return steps

    return run


def _blackjax(posterior: Posterior, start: Chains, steps: int, rows_last: bool) -> Contestant:
    """Run many steps in one `scan`, in float32. XLA's speed depends much on the layout."""
    x = jnp.asarray(posterior.x.T if rows_last else posterior.x, jnp.float32)
    y, shapes = jnp.asarray(posterior.y, jnp.float32), posterior.network.shapes

    def log_density(position: jax.Array) -> jax.Array:
        h, at, t = x, 0, position[-1]
        for n, m in shapes:
            weights = position[at : at + (n - 1) * m].reshape(n - 1, m)
            biases = position[at + (n - 1) * m : at + n * m]
            h = jax.nn.relu(h) if at else h
            h = weights.T @ h + biases[:, None] if rows_last else h @ weights + biases
            at += n * m
        misfit = jnp.sum((h.ravel() - y) ** 2) * jnp.exp(-2 * t) + jnp.sum(position[:-1] ** 2)
        return -0.5 * misfit - len(y) * (t + 0.5 * math.log(2 * math.pi)) - jnp.exp(t) + t

    sampler = blackjax.mclmc(log_density, float(start.lengths[0]), float(start.step_sizes[0]))
    key = jax.random.key(0)
    state = sampler.init(jnp.asarray(start.positions[0], jnp.float32), key)
    np.testing.assert_allclose(-state.logdensity, start.potentials[0], rtol=1e-4, atol=0.1)

    @jax.jit
    def advance(state: object, key: jax.Array) -> tuple[object, jax.Array]:
        keys = jax.random.split(key, steps + 1)
        return jax.lax.scan(lambda s, k: (sampler.step(k, s)[0], None), state, keys[1:])[0], keys[0]

    def run() -> float:
        nonlocal state, key
        state, key = jax.block_until_ready(advance(state, key))
        return steps

    return run


def measure(case: str, rounds: int) -> dict[str, str]:
    """`native` skips units that do not fire, so it is timed both before and after tuning."""
    rows, architecture = case.split(":")
    posterior = make_posterior(int(rows), architecture)
    tuned, untuned = _chain(posterior), _chain(posterior, tuning_steps=20)
    steps = 200 if int(rows) < 2000 else 20
    contestants = {
        "native": _ours("native", posterior, tuned, steps),
        "native before tuning": _ours("native", posterior, untuned, steps),
        "BlackJAX, rows first": _blackjax(posterior, tuned, steps, rows_last=False),
        "BlackJAX, rows last": _blackjax(posterior, tuned, steps, rows_last=True),
        "torch": _ours("torch", posterior, tuned, steps // 4),
    }
    seconds = race(contestants, rounds)
    results = {f"{name}, ms": 1e3 * value for name, value in seconds.items()}
    rival = min(value for name, value in seconds.items() if name.startswith("BlackJAX"))
    for name in ("native", "native before tuning"):
        results[f"the faster BlackJAX / {name}"] = rival / seconds[name]
    return {name: three_digits(value) for name, value in results.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    columns = [measure(case, options.rounds) for case in options.cases]
    rows = {name: [column[name] for column in columns] for name in columns[0]}
    print_table(["one step", *options.cases], rows)


if __name__ == "__main__":
    main()
