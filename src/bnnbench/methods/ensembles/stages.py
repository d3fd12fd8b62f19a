"""A fit in one or two stages, as one trainer.

When σ or the dropout rate is left open, a *trial* stage trains without some rows and is judged on
them. The *final* stage then starts afresh on every row, so holding out costs time but no data.

The penalty depends on σ, so the trial revises it as it goes, to the held-out RMSE. That corrects
itself, since overfitting raises the RMSE and so the penalty. The likeliest σ would not: overfitting
spreads the members, which lowers that σ and weakens the penalty further.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from bnnbench.core.specs import RunSpec
from bnnbench.core.splits import Split
from bnnbench.engines.ensembles.problem import Problem, member_count, predicts_variance
from bnnbench.methods.ensembles.held_out import assess, hold_out
from bnnbench.methods.ensembles.posterior import EnsemblePosterior, make_posterior
from bnnbench.methods.epochs import Trainer
from bnnbench.methods.interface import Arrays

DROPOUT_RATES = (0.005, 0.01, 0.05, 0.1, 0.2)
_REVISIONS = 10
_FIRST_SIGMA = 0.1  # of the targets' SD: low, since units that a strong penalty kills stay dead


def _candidate_rates(spec: RunSpec) -> np.ndarray:
    if spec.method != "dropout":
        return np.zeros(1)
    return np.array(DROPOUT_RATES if spec.dropout_rate is None else [spec.dropout_rate])


def trial_epochs(spec: RunSpec) -> int:
    open_sigma = spec.sigma.value is None and not predicts_variance(spec)
    return spec.training.epochs if open_sigma or len(_candidate_rates(spec)) > 1 else 0


def _candidate(spec: RunSpec, state: Arrays, index: int) -> EnsemblePosterior:
    members = member_count(spec)
    parameters = state["parameters"][index * members : (index + 1) * members]
    rate = float(state["dropout_rates"][index])
    return make_posterior(spec, parameters, float(state["sigma"]), rate)


def best_posterior(spec: RunSpec, state: Arrays) -> EnsemblePosterior:
    return _candidate(spec, state, int(state["best"]))


class StagedTrainer:
    """Epochs count on from the trial into the final stage. Losses are per row and network."""

    def __init__(
        self,
        split: Split,
        spec: RunSpec,
        make_engine: Callable[[Problem, Arrays], Trainer],
        state: Arrays | None,
    ) -> None:
        self._split, self._spec, self._make_engine = split, spec, make_engine
        self._trial_epochs = trial = trial_epochs(spec)
        self._kept, self._held = hold_out(split, spec.seed) if trial else (split, split)
        self._revisions = sorted({trial * (i + 1) // _REVISIONS for i in range(_REVISIONS)})
        self._engine: Trainer | None = None
        rates = _candidate_rates(spec)
        sigma = spec.sigma.value or _FIRST_SIGMA * float(split.y.std()) or _FIRST_SIGMA
        self._state = state or {
            "dropout_rates": rates,
            "penalty_sigmas": np.full(len(rates), sigma),
            "sigma": np.array(sigma),
            "best": np.array(0),
        }

    def _problem(self, split: Split) -> Problem:
        state = self._state
        return Problem(*split, self._spec, state["penalty_sigmas"], state["dropout_rates"])

    def _keep_the_best(self) -> None:
        best = [int(self._state["best"])]
        self._state |= {key: self._state[key][best] for key in ("dropout_rates", "penalty_sigmas")}
        self._state["best"] = np.array(0)

    def _revise(self) -> None:
        self._state, self._engine = self.state(), None
        fixed = self._spec.sigma.value
        results = [
            assess(_candidate(self._spec, self._state, index), self._held, fixed)
            for index in range(len(self._state["dropout_rates"]))
        ]
        best = np.argmin([result.loss for result in results])
        self._state |= {
            "penalty_sigmas": np.array([fixed or result.rmse for result in results]),
            "sigma": np.array(results[best].sigma),
            "best": np.array(best),
        }

    def _run_between_revisions(self, start: int, stop: int) -> np.ndarray:
        in_trial = start < self._trial_epochs
        split, first = (self._kept, 0) if in_trial else (self._split, self._trial_epochs)
        if start == self._trial_epochs:
            self._keep_the_best()
        if start == first:
            self._state |= self._problem(split).initial_state()
        self._engine = self._engine or self._make_engine(self._problem(split), self._state)
        losses = self._engine.run(range(start - first, stop - first))
        if stop in self._revisions:
            self._revise()
        return losses / (len(split.y) * len(self._state["parameters"]))

    def run(self, epochs: range) -> np.ndarray:
        within = [epoch for epoch in self._revisions if epoch in epochs[1:]]
        pieces = pairwise([epochs.start, *within, epochs.stop])
        return np.concatenate([self._run_between_revisions(*piece) for piece in pieces])

    def state(self) -> Arrays:
        return self._state | (self._engine.state() if self._engine else {})
