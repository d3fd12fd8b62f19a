"""The Neural Testbed (Osband et al. 2022): how far joint predictions lie from a known truth."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from bnnbench.core.arrays import TINY, log_sum_exp
from bnnbench.core.context import Context
from bnnbench.core.specs import RunSpec, TestbedProblems
from bnnbench.core.splits import ReadySplits, Split
from bnnbench.datasets.problems import Function, true_classifier
from bnnbench.distributions.base import JOINT_BATCH
from bnnbench.fitting.fit import fit

COLUMNS = ("rows", "temperature", "marginal_kl", "joint_kl")
_BATCHES, _FEWEST_DRAWS = 1000, 200


def kl_to_truth(
    truth: np.ndarray, draws: np.ndarray, rows: np.ndarray, labels: np.ndarray
) -> float:
    """Return the mean over batches of log p(labels) under the truth, less that under the draws.

    `truth` is (rows, classes) and `draws` is (draws, rows, classes), both as logarithms. `rows` and
    `labels` are (batches, τ).
    """
    each = draws[:, rows, labels].sum(axis=2)
    return float(np.mean(truth[rows, labels].sum(axis=1) - log_sum_exp(each) + math.log(len(each))))


def _labels(truth: np.ndarray, random: np.random.Generator) -> np.ndarray:
    return (random.random(truth.shape[:-1]) < np.exp(truth[..., 1])).astype(int)


def _told(spec: RunSpec, temperature: float) -> RunSpec:
    """Widen the last layer of any stated prior as the temperature widens the truth's."""
    candidates = spec.candidates and tuple(_told(each, temperature) for each in spec.candidates)
    prior = spec.prior and replace(
        spec.prior,
        output=replace(spec.prior.output, weights=spec.prior.output.weights / temperature**2),
    )
    return replace(spec, prior=prior, candidates=candidates)


def _scores(
    spec: RunSpec, truth: Function, rows: int, random: np.random.Generator, context: Context
) -> list[float]:
    problems: TestbedProblems = spec.dataset  # type: ignore[assignment]
    x, each = (
        random.normal(size=(rows, problems.dimensions)),
        2 if problems.is_dyadic else JOINT_BATCH,
    )
    content = ReadySplits({"train": Split(x, _labels(truth(x), random))})
    new, shape = random.normal(size=(_BATCHES * each, problems.dimensions)), (_BATCHES, JOINT_BATCH)
    within = random.integers(2, size=shape) if problems.is_dyadic else np.arange(JOINT_BATCH)
    batches, logs = each * np.arange(_BATCHES)[:, None] + within, truth(new)
    labels, count = _labels(logs[batches], random), max(spec.evaluation.draws, _FEWEST_DRAWS)
    draws = fit(spec, content, context).functions_at(new, count, spec.seed)
    draws = np.log(np.maximum(draws, TINY))
    # The marginal score takes each label by itself, which is ten times as many batches of one.
    sizes = (1, JOINT_BATCH)
    return [kl_to_truth(logs, draws, batches.reshape(-1, n), labels.reshape(-1, n)) for n in sizes]


def steps(spec: RunSpec, content: object, done: np.ndarray, context: Context) -> Iterator[list]:
    """Yield `COLUMNS` for each problem that is not yet `done`. All methods get the same rows."""
    problems: TestbedProblems = spec.dataset  # type: ignore[assignment]
    for rows, temperature in list(product(problems.rows, problems.temperatures))[len(done) :]:
        random = np.random.default_rng(
            [spec.seed, problems.dimensions, rows, int(1e6 * temperature)]
        )
        truth = true_classifier(problems.dimensions, temperature, random)
        yield [rows, temperature, *_scores(_told(spec, temperature), truth, rows, random, context)]


def summary(found: dict[str, np.ndarray]) -> dict[str, float]:
    """Return the scores of a whole run."""
    return {name: float(found[name].mean()) for name in COLUMNS[2:]}
