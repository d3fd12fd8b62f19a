"""One step of every engine that runs on a GPU, beside JAX there and `native` on one core."""

import math
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Any

from benchmarks.pieces import Part, Paused, Row, Sitting, Stopwatch, fit
from benchmarks.problems import ARCHITECTURES, make_problem
from benchmarks.timing import Contestant, race, stepping
from bnnbench.core.context import Context
from bnnbench.core.specs import (
    Architecture,
    Evaluation,
    Params,
    RunSpec,
    Sigma,
    SyntheticDataset,
    Training,
)
from bnnbench.datasets import synthetic
from bnnbench.engines.choice import choose
from bnnbench.engines.mean_field import ENGINES
from bnnbench.methods.registry import runner_for

_BATCHES, _EPOCHS, _ROUNDS = 20, 5, 5
_SECONDS = 1.5  # of each timed fit
_NETWORKS = 4  # members, or chains
_PACKAGES = {"jax": "jax", "native": "numba"}


def _each(names: list[str], attempt: Callable[[str], Any]) -> dict[str, Any]:
    """A rival that is not installed is left out, and so is one that is broken on this machine."""
    found = {}
    for name in names:
        try:
            if name not in _PACKAGES or find_spec(_PACKAGES[name]):
                found[name] = attempt(name)
        except Exception:
            if name not in _PACKAGES:
                raise
            traceback.print_exc()
    return found


def _jax(device: str) -> Any:
    import jax

    from benchmarks import jax_engine

    jax.devices(device)  # raises if JAX could only use the CPU
    return jax_engine


def _row(spec: RunSpec, seconds: dict[str, float]) -> Row:
    cost = runner_for(spec).cost(spec, synthetic.size(spec.dataset))
    times = {f"{name}, ms": 1e3 * value for name, value in seconds.items()}
    return {"multiplications": cost.step_multiplications} | times


def mean_field(architecture: str, particles: int, sitting: Sitting) -> Row:
    """`run` ends by copying its losses to the host, so the times include all of the GPU's work."""

    def contestant(name: str) -> Contestant:
        problem = make_problem(architecture, name.replace("eager", "torch"), particles, _BATCHES)
        state, device = problem.initial_state(), "cpu" if name == "native" else sitting.device
        if name == "jax":
            trainer = _jax(device).JaxEngine(problem, state)
        else:
            kind = choose(ENGINES, problem.spec, device).load("trainer")
            trainer = kind(problem, state, Context(device))
        if name == "eager":
            trainer.compiled_step = lambda: trainer.step
        is_slow = name == "eager" or (name == "native" and problem.spec.architecture.width > 64)
        steps = stepping(trainer, _BATCHES, 1 if is_slow else _EPOCHS)
        steps()
        if name in ("fused", "torch") and device == "cuda" and not trainer.replay:
            raise AssertionError(f"{name} is not replayed as a graph")
        return steps

    spec = make_problem(architecture, "auto", particles, _BATCHES).spec
    # One core would take a minute over the largest, and is far behind by then.
    core = ["native"] if spec.architecture.width * particles <= 640 else []
    seconds = race(_each(["fused", "torch", "eager", "jax", *core], contestant), _ROUNDS)
    rivals = [name for name in ("torch", "jax") if name in seconds]
    return _row(spec, seconds) | {f"{n} / fused": seconds[n] / seconds["fused"] for n in rivals}


def other(method: str, rows: int, architecture: str, sitting: Sitting) -> Row:
    """JAX only takes Adam's steps on as many plain networks: two over all rows for `mclmc`."""
    dataset = SyntheticDataset("multisin", 8, rows, 3.0, 0.5, n_test=1)
    splits, is_chain = synthetic.generate(dataset), method == "mclmc"
    params = {"chains": _NETWORKS, "start_steps": 200} if is_chain else {"members": _NETWORKS}
    training = Training(10**6, 1e-3, False, rows if is_chain else 64)
    settings = {"training": training, "evaluation": Evaluation(curve_every=10**6)}
    network, params = Architecture.parse(architecture), Params(params)
    spec = RunSpec(dataset, network, Sigma(0.5), method=method, params=params, **settings)

    def seconds(name: str) -> float:
        if name == "jax":
            plain = _jax(sitting.device).plain_networks
            steps = plain(network, _NETWORKS, *splits["train"], training.batch_size)
            return race({name: steps}, _ROUNDS)[name] * (2 if is_chain else 1)
        watch, device = Stopwatch(_SECONDS), "cpu" if name == "native" else sitting.device
        with suppress(Paused):
            fit(replace(spec, training=replace(training, engine=name)), splits, device, watch)
        return watch.pace(min(watch.times)) / math.ceil(rows / training.batch_size)

    core = [e.name for e in runner_for(spec).engines if e.is_compiled and e.supports(spec)]
    return _row(spec, _each(["torch", "jax", *core], seconds))


def _break_even(rows: list[Row]) -> str:
    """Say up to what size one core wins, in the units of `planning.placement`'s limit."""
    timed, lines = [row for row in rows if "native, ms" in row], []
    for name in [name for name in ("torch", "fused") if timed and f"{name}, ms" in timed[0]]:
        wins = [row["multiplications"] for row in timed if row["native, ms"] < row[f"{name}, ms"]]
        most = f"up to {max(wins):,} multiplications" if wins else "at no size"
        lines.append(f"One core is faster than {name} {most}.")
    return " ".join(lines)


MEAN_FIELD = Part(
    {
        f"{architecture} ×{particles}": partial(mean_field, architecture, particles)
        for architecture in ARCHITECTURES
        for particles in (1, 10)
    },
    _break_even,
)
OTHERS = Part(
    {
        f"{method}, {rows:,} rows, {architecture}": partial(other, method, rows, architecture)
        for method in ("anchored", "mclmc")
        for rows, architecture in ((927, "1x50"), (7372, "2x32"), (7372, "3x64"))
    },
    _break_even,
)
