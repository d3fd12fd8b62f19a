"""A fitted model: a run, with the methods that predict from its state."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from bnnbench.core.context import Context
from bnnbench.core.errors import UserError
from bnnbench.core.specs import RunSpec
from bnnbench.datasets.kinds import Encoder, encoder_of
from bnnbench.distributions.base import Predictive
from bnnbench.distributions.composite import blend
from bnnbench.fitting.conformal import conformal_scores
from bnnbench.fitting.doubts import Doubts
from bnnbench.fitting.run import Run
from bnnbench.fitting.training import as_modelled
from bnnbench.methods.context import FitContext
from bnnbench.methods.registry import runner_for
from bnnbench.methods.runner import Runner, in_chunks

_MOST_FILLED = 6000  # versions of the rows that have unknown cells, in all


class Model:
    """Predicts raw rows in the target's own units, and can be pickled.

    `runners` are the fitted methods of `run.parts`. Without them, each is restored from the run's
    state when it is first needed.
    """

    def __init__(self, run: Run, runners: Sequence[Runner] = ()) -> None:
        self.run, self.runners = run, runners

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the methods' state where they have one, as they may hold compiled code."""
        is_restorable = all(runner.keeps_state for runner in self.runners)
        return type(self), (self.run, () if is_restorable else self.runners)

    @cached_property
    def encoding(self) -> Encoder:
        """What turns raw rows into a method's inputs, as it was fitted to the training rows."""
        return encoder_of(self.run.spec.dataset, self.run.encoding)

    @cached_property
    def _doubts(self) -> Doubts:
        return Doubts(self.encoding)

    def restore(
        self, context: Context | None = None, refit: "Callable[[RunSpec], Model] | None" = None
    ) -> None:
        """Make each method ready to predict. One that keeps no state needs `refit`."""
        y, runners = self.run.predictions.get("train", {}).get("y", np.zeros(0)), list[Runner]()
        for (spec, _, state), target in zip(self.run.parts, self.run.part_targets, strict=True):
            runner = runner_for(spec)
            if refit and not runner.keeps_state:
                runners += refit(spec).runners
                continue
            full = FitContext(
                **vars(context or Context()),
                spec=as_modelled(spec, target, y),
                inputs=self.encoding.width,
                columns=self.encoding.columns,
                seen=target.as_seen,
            )
            runner.restore(state, full)
            runners.append(runner)
        self.runners = runners

    def _weighted(self) -> tuple[Sequence[Runner], np.ndarray]:
        if not self.runners:
            self.restore()
        return self.runners, np.array([weight for _, weight, _ in self.run.parts])

    def inputs(self, x: Any) -> np.ndarray:
        """Encode raw rows: a frame's columns by name, or an array's in order."""
        if not len(inputs := self.encoding.transform(x)):
            raise UserError("The input has no rows. Give at least one.")
        return inputs

    def chunks(self, inputs: np.ndarray, conformal: str | None = None) -> Iterator[Predictive]:
        """Predict encoded rows a few at a time, with `conformal` intervals of that kind if any."""
        target, (runners, weights) = self.run.target, self._weighted()
        scores = conformal_scores(self.run, conformal) if conformal else None
        doubts, sd = self._doubts, target.scaling[1]

        def predict(x: np.ndarray, first_row: int) -> Predictive:
            parts = zip(self.run.part_targets, runners, strict=True)
            each = [doubts.decoded(runner, own, x, first_row, sd) for own, runner in parts]
            return target.constrained(blend(each, weights))

        for _, chunk in in_chunks(predict, inputs):
            yield chunk if scores is None else target.conformalised(chunk, scores, conformal or "")

    def distribution(self, x: Any) -> Predictive:
        """Return each row's distribution, with `mean`, `sd`, `cdf`, `quantile` and `sample`."""
        return self.run.target.joined(list(self.chunks(self.inputs(x), self.run.spec.conformal)))

    def sample_functions(self, x: Any, n: int, seed: int = 0) -> np.ndarray:
        """Draw n functions from the posterior, and return each one's value at all the rows.

        The values are means without noise, as (n, rows), or probabilities, as (n, rows, classes).
        A stack takes each draw whole from one of its parts.
        """
        if not isinstance(n, int | np.integer) or n < 1:
            raise UserError(f"n = {n!r}: Give a whole number of draws, from 1.")
        return self.functions_at(self.inputs(x), int(n), seed)

    def functions_at(self, inputs: np.ndarray, n: int, seed: int) -> np.ndarray:
        """Return `sample_functions` at encoded rows."""
        (runners, weights), random = self._weighted(), np.random.default_rng(seed)
        owners = random.choice(len(runners), n, p=weights)
        seeds = random.integers(2**31, size=len(runners)).tolist()
        # Each draw fills the unknown cells in one of their ways, and equal rows are asked for once.
        unknown = int(np.isnan(inputs).any(axis=1).sum())
        versions = self._doubts.filled(inputs)[: 1 + _MOST_FILLED // max(unknown, 1)]
        distinct, places = np.unique(np.vstack(versions), axis=0, return_inverse=True)
        places = places.reshape(len(versions), len(inputs))
        found = np.empty((n, *self.run.target.mean_shape(len(inputs))))
        for index, (target, runner) in enumerate(zip(self.run.part_targets, runners, strict=True)):
            own = np.flatnonzero(owners == index)
            draws = runner.draws(distinct, max(len(own), 1), seeds[index])
            means = [self.run.target.constrained(target.decode(draw)).mean for draw in draws]
            for turn, draw in enumerate(own):  # a method may have fewer draws than are asked for
                found[draw] = means[turn % len(means)][places[draw % len(places)]]
        return found
