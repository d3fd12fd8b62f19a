"""The part of `against_release` that runs inside each version, and answers it in JSON."""

import json
import sys
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import numpy as np

from benchmarks.timing import Contestant, race, stepping

IS_RELEASED = find_spec("bnnbench.engines") is None
_INPUTS, _SIGMA = 10, 0.5
_GRADIENTS = 100  # between two readings of the clock


def _load(released: str, new: str) -> Any:
    return resolve_name(f"bnnbench.{released if IS_RELEASED else new}")


def _case(architecture: str, rows: int, training: dict[str, Any], **fields: Any) -> tuple[Any, Any]:
    """Training rows, and a spec."""
    specs = _load("config.specs", "core.specs")
    dataset = specs.SyntheticDataset("multisin", _INPUTS, rows, 3.0, _SIGMA, n_test=1)
    model = (specs.Architecture.parse(architecture), specs.Sigma(_SIGMA))
    spec = specs.RunSpec(
        dataset, *model, training=specs.Training(10_000, 1e-4, **training), **fields
    )
    return _load("data.synthetic", "datasets.synthetic").generate(dataset)["train"], spec


def _stepping(family: str, problem: Any) -> Contestant:
    if IS_RELEASED:
        make = resolve_name(f"bnnbench.methods.{family}.method:make_engine")
    else:
        engines = resolve_name(f"bnnbench.methods.{family}:ENGINES")
        choose = resolve_name("bnnbench.engines.choice:choose")
        make = choose(engines, problem.spec, "cpu").load("trainer")
    context = _load("methods.interface:Context", "core.context:Context")()
    return stepping(make(problem, problem.initial_state(), context), problem.schedule.batches)


def _mean_field(engine: str, estimator: str = "lrt") -> Contestant:
    split, spec = _case("3x64", 20 * 512, {"engine": engine, "estimator": estimator})
    kind = _load("methods.mfvi.problem:Problem", "engines.mean_field.problem:Problem")
    return _stepping("mfvi", kind(*split, spec))


def _ensemble(engine: str) -> Contestant:
    fields = {"method": "anchored"} | ({"members": 5} if IS_RELEASED else {})
    split, spec = _case("1x50", 20 * 64, {"engine": engine, "batch_size": 64}, **fields)
    kind = _load("methods.ensembles.problem:Problem", "engines.ensembles.problem:Problem")
    recipe = (
        [] if IS_RELEASED else [resolve_name("bnnbench.methods.ensembles:Anchored")(5).recipe(spec)]
    )
    return _stepping("ensembles", kind(*split, spec, *recipe, np.array([_SIGMA]), np.zeros(1)))


def _nuts_gradient() -> Contestant:
    kind = _load("methods.mcmc.potential:Potential", "engines.mcmc.potential:CompiledPotential")
    potential = kind(*_case("1x50", 512, {}, method="nuts"))
    energy = _load("methods.mcmc.native.energy:energy", "engines.compiled.mcmc.energy:energy")
    position = potential.start(np.random.default_rng(0))
    gradient = np.empty_like(position)

    def run() -> float:
        for _ in range(_GRADIENTS):
            energy(potential.model, position, gradient)
        return _GRADIENTS

    return run


def steps() -> dict[str, float]:
    """The seconds of one step of each engine."""
    contestants = {
        "mfvi 3x64, native": _mean_field("native"),
        "mfvi 3x64, torch lrt": _mean_field("torch"),
        "mfvi 3x64, torch bbb": _mean_field("torch", "bbb"),
        "mfvi 3x64, pyro": _mean_field("pyro"),
        "five 1x50 members, native": _ensemble("native"),
        "five 1x50 members, torch": _ensemble("torch"),
        "a NUTS gradient, 1x50": _nuts_gradient(),
    }
    return race(contestants, rounds=3)


def jobs(config: str) -> dict[str, list[str]]:
    """Build the dataset of a config with one run, and give the arguments of its next two jobs."""
    settings = resolve_name("bnnbench.config.load:load_settings")(json.loads(config))
    plan = _load("planning.plan:Plan", "planning.planner:make_plan")(settings)
    (run,), folder = plan.pending, plan.folder
    stored, source = folder.dataset(run.dataset), folder.run(run.stem)
    if IS_RELEASED:
        resolve_name("bnnbench.data.sources:build")(run.spec.dataset, Path("data"), stored)
        train = {"spec": json.dumps(run.spec.to_dict()), "dataset": stored, "stem": run.stem}
        train |= {"results": folder.root, "checkpoint-seconds": 120}
        score = {"source": source, "output": folder.scores(run.stem, plan.score_digest)}
    else:
        resolve_name("bnnbench.cli.jobs.dataset:dataset")(plan, run.dataset)
        plan.write(plan_file := Path("plan.jsonl"))
        train = {"plan": plan_file, "name": run.stem}
        score = train | {"source": source}
    train |= {"device": "cpu", "jobs-per-gpu": 1, "threads": 1}
    score |= {"members": 0}
    return {
        f"a {rule} job": [rule, *(f"--{name}={value}" for name, value in options.items())]
        for rule, options in (("train", train), ("score", score))
    }


if __name__ == "__main__":
    print(json.dumps({"steps": steps, "jobs": jobs}[sys.argv[1]](*sys.argv[2:])))
