"""A fit in one or two stages, as one trainer.

When σ or the dropout rate is left open, a *trial* stage trains without some rows and is judged on
them. The *final* stage then starts afresh on every row, so holding out costs time but no data.

The penalty depends on σ, so the trial revises it as it goes, to the held-out RMSE. That corrects
itself, since overfitting raises the RMSE and so the penalty. The likeliest σ would not: overfitting
spreads the members, which lowers that σ and weakens the penalty further.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.errors import ConfigError
from bnnbench.core.splits import Split
from bnnbench.distributions.storage import from_stored, join
from bnnbench.engines.ensembles.one_at_a_time import MakeEngine
from bnnbench.engines.ensembles.problem import EnsembleProblem
from bnnbench.engines.schedule import Trainer
from bnnbench.methods.context import FitContext
from bnnbench.methods.runner import Predictor, in_chunks

FEWEST_ROWS = 10  # of which a share can be held out
_SHARE, _MOST_HELD = 0.2, 5000  # 5,000 rows give σ to about 1%
_DRAWS = 30
# The σ that are tried, 1% apart, as multiples of the RMSE. A few members may agree by chance, so
# their spread is never trusted to cover the whole error.
_MULTIPLES = np.geomspace(0.1, 3, 340)
_SMALLEST_RMSE = 1e-12
_REVISIONS = 10
_BY_CANDIDATE = ("dropout_rates", "penalty_sigmas")


class Assessment(NamedTuple):
    loss: float  # the mean negative log-likelihood, less its constant
    sigma: float
    rmse: float


def hold_out(split: Split, context: FitContext) -> tuple[Split, Split]:
    """Return the rows that the trial trains on, and those that it is judged on."""
    if (rows := len(split.y)) < FEWEST_ROWS:
        raise ConfigError(
            f"{rows} training rows are too few to hold some out. Give σ a value, and dropout a "
            "dropout_rate."
        )
    kept, held = context.hold_out(min(int(_SHARE * rows), _MOST_HELD) / rows)
    return Split(split.x[kept], split.y[kept]), Split(split.x[held], split.y[held])


def assess(predict: Predictor, held: Split, fixed_sigma: float | None) -> Assessment:
    """Judge a model. Unless it is fixed, σ maximises Π N(y | mean, epistemic variance + σ²)."""
    prediction = join(chunk.moments() for _, chunk in in_chunks(predict, held.x))
    if fixed_sigma and "mean" not in prediction:  # classes, which have no σ to fit
        return Assessment(-from_stored(prediction).log_density(held.y).mean(), *[fixed_sigma] * 2)
    squares = (held.y - prediction["mean"]) ** 2
    rmse = max(math.sqrt(squares.mean()), _SMALLEST_RMSE)
    sigmas = rmse * _MULTIPLES if fixed_sigma is None else np.array([fixed_sigma])
    variances = prediction["epistemic_sd"] ** 2 + sigmas[:, None] ** 2
    losses = 0.5 * np.mean(squares / variances + np.log(variances), axis=1)
    return Assessment(losses.min(), sigmas[losses.argmin()], rmse)


def candidate(problem: EnsembleProblem, state: Arrays, index: int | None = None) -> Arrays:
    """Return what a method keeps of a candidate in a trainer's state, by default of the best."""
    index, members = int(state["best"]) if index is None else index, problem.recipe.members
    kept = {"parameters": state["parameters"][index * members :][:members]}
    if problem.likelihood.takes("sigma"):
        kept["sigma"] = state["sigma"]
    if rate := state["dropout_rates"][index]:
        kept["dropout_rate"] = np.array(rate)
    return kept


class StagedTrainer:
    """Epochs count on from the trial into the final stage. Losses are per row and network."""

    def __init__(
        self,
        problem: EnsembleProblem,
        parts: tuple[Split, Split] | None,  # from `hold_out`, if there is a trial
        make_engine: MakeEngine,
        make_predictor: Callable[[int, Arrays], Predictor],  # from draws and a `candidate`
        state: Arrays,
    ) -> None:
        self._problem, self._parts = problem, parts
        self._make_engine, self._make_predictor = make_engine, make_predictor
        self._trial_epochs = trial = problem.spec.training.epochs if parts else 0
        self._revisions = sorted({trial * (i + 1) // _REVISIONS for i in range(_REVISIONS)})
        self._engine: Trainer | None = None
        self._state = state or {
            "dropout_rates": problem.dropout_rates,
            "penalty_sigmas": problem.penalty_sigmas,
            "sigma": np.array(problem.penalty_sigmas[0]),
            "best": np.array(0),
        }

    def _revise(self, held: Split) -> None:
        self._state, self._engine = self.state(), None
        fixed, count = self._problem.likelihood.sigma, len(self._state["dropout_rates"])
        models = (candidate(self._problem, self._state, index) for index in range(count))
        results = [assess(self._make_predictor(_DRAWS, model), held, fixed) for model in models]
        best = np.argmin([result.loss for result in results])
        self._state |= {
            "penalty_sigmas": np.array([fixed or result.rmse for result in results]),
            "sigma": np.array(results[best].sigma),
            "best": np.array(best),
        }

    def _run_between_revisions(self, start: int, stop: int) -> np.ndarray:
        if start == self._trial_epochs:  # only the best candidate goes on
            best, self._state["best"] = [int(self._state["best"])], np.array(0)
            self._state |= {name: self._state[name][best] for name in _BY_CANDIDATE}
        settings: dict[str, Any] = {name: self._state[name] for name in _BY_CANDIDATE}
        trial = self._parts if start < self._trial_epochs else None
        problem = replace(self._problem, **settings, **(trial[0]._asdict() if trial else {}))
        first = 0 if trial else self._trial_epochs
        if start == first:
            self._state |= problem.initial_state()
        self._engine = self._engine or self._make_engine(problem, self._state)
        losses = self._engine.run(range(start - first, stop - first))
        if trial and stop in self._revisions:
            self._revise(trial[1])
        return losses / (len(problem.y) * len(problem.networks))

    def run(self, epochs: range) -> np.ndarray:
        within = [epoch for epoch in self._revisions if epoch in epochs[1:]]
        pieces = pairwise([epochs.start, *within, epochs.stop])
        return np.concatenate([self._run_between_revisions(*piece) for piece in pieces])

    def state(self) -> Arrays:
        return self._state | (self._engine.state() if self._engine else {})
