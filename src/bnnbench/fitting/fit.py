"""Fitting any method in one process: stacks, selections and conformal intervals included."""

import logging
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType

from bnnbench.core.context import Context
from bnnbench.core.errors import DivergedError
from bnnbench.core.specs import OwnMetric, RunSpec
from bnnbench.core.support import REAL
from bnnbench.datasets.kinds import Content, rows_of
from bnnbench.fitting.conformal import calibrated
from bnnbench.fitting.model import Model
from bnnbench.fitting.run import Run
from bnnbench.fitting.training import provenance, train_and_predict
from bnnbench.methods.registry import runner_for

logger = logging.getLogger(__name__)

# Named and not imported, so that a change to the metrics trains only combinations again.
COMBINING = "bnnbench.fitting.combining:combine"


def _fit_one(spec: RunSpec, content: Content, context: Context) -> Model:
    runner, data = runner_for(spec), rows_of(spec, content)
    if data.target.support != REAL:
        logger.info("predictions of %r are %s", data.target.name, data.target.support.described())
    try:
        return Model(train_and_predict(runner, spec, data, context), [runner])
    except DivergedError as error:
        if not spec.held_out:
            raise
        logger.warning("A candidate diverged, and will not be chosen: %s", error)
        return Model(Run(spec, data.target, provenance=provenance(context, 0, 0)))


def fit(
    spec: RunSpec,
    content: Content,
    context: Context | None = None,
    fit_candidates: Callable[[Sequence[RunSpec]], Sequence[Model]] | None = None,
    metrics: Mapping[str, OwnMetric] = MappingProxyType({}),
) -> Model:
    """Fit the method that `spec` describes to the training rows of a dataset's `content`.

    The same rows and seed give the same numbers, whoever calls this. The candidates of a `select`
    or a `stack` are fitted here in turn, unless `fit_candidates` finds them in a store or fits
    them side by side. `metrics` are the user's own, by which a `select` may choose.
    """
    context = context or Context()

    def in_turn(specs: Sequence[RunSpec]) -> list[Model]:
        return [fit(each, content, context) for each in specs]

    if spec.candidates:
        model = pkgutil.resolve_name(COMBINING)(spec, fit_candidates or in_turn, metrics)
    else:
        model = _fit_one(spec, content, context)
    return Model(calibrated(model.run, spec.conformal), model.runners) if spec.conformal else model
