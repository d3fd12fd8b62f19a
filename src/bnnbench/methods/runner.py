"""The one interface through which every method is run, built-in or the user's.

A method is any object with `fit(x, y)` and `predict(x)`, and its constructor's arguments are its
params. All else is optional, and docs/reference/interface.md describes it: the `context` of `fit`;
`state`, `restore`, `sample_functions` or `sample_distributions`, `summary` and `curves`; and what
planning asks, which is `reads`, `tasks`, `uses_gpu`, `engines`, `takes_any_prior`, `objection`,
`cost` and `brief`.
"""

import logging
import re
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

from bnnbench.core.arrays import Arrays, as_array
from bnnbench.core.benchmarks import BENCHMARKS
from bnnbench.core.context import seeded
from bnnbench.core.errors import UndefinedError, UserCodeError
from bnnbench.core.holdouts import Ties
from bnnbench.core.specs import NAMED_NETWORKS, LabelledDataset, Prior, RunSpec, Size
from bnnbench.core.usercode import as_arguments, blamed, takes
from bnnbench.core.wording import choices
from bnnbench.distributions.base import Predictive, checked
from bnnbench.engines import choice
from bnnbench.methods.context import SHARED_SETTINGS, FitContext, settings_read_by
from bnnbench.methods.costs import UNKNOWN, Cost
from bnnbench.targets import TASKS, Target

logger = logging.getLogger(__name__)

CHUNK_ROWS = 512  # memory is this many rows × draws, however long the split

Predictor = Callable[[np.ndarray, int], Predictive]  # of a chunk's rows, and its first row's number


def in_chunks(predict: Predictor, x: np.ndarray) -> Iterator[tuple[slice, Predictive]]:
    """Predict a few rows at a time."""
    for start in range(0, len(x), CHUNK_ROWS):
        yield slice(start, start + CHUNK_ROWS), predict(x[start : start + CHUNK_ROWS], start)


def _network_objection(spec: RunSpec) -> str | None:
    network = spec.architecture
    if network.use:
        return None
    if not isinstance(spec.dataset, LabelledDataset):
        if network.name in NAMED_NETWORKS:
            return f"architectures = '{network}' is for classification. Use one such as 1x50."
        return None
    benchmark = spec.dataset.benchmark
    if (network.name == "textnet") != (is_text := BENCHMARKS[benchmark].is_text):
        allowed = "textnet" if is_text else "convnet, linear, or such as 3x100"
        return f"architectures = '{network}' cannot read {benchmark}. Allowed: {allowed}."
    return None


def _stored(name: str, values: Any) -> np.ndarray:
    array = as_array(values)
    if not re.fullmatch(r"\w[\w.-]*", str(name)):
        raise UserCodeError(f"the name {name!r} may have only letters, digits, '_', '.' and '-'.")
    if array.dtype.kind not in "iuf" or array.dtype == np.float16:
        raise UserCodeError(
            f"{name!r} is {array.dtype}, which a run file cannot hold. Give integers, float32 or "
            "float64; nothing is pickled."
        )
    return array


class Runner:
    """One instance of a method. It fills in what the method leaves out, and checks what it gives.

    `blame` is the name under which failures are put down to the user's code, if there is any.
    """

    def __init__(
        self, factory: Callable[..., Any], params: dict[str, Any], blame: str = ""
    ) -> None:
        self._blame = blame
        with self.blamed(factory):
            self.method = factory(**(as_arguments(factory, params) if blame else params))
            for name in ("fit", "predict"):
                if not self._has(name):
                    raise UserCodeError(
                        f"it has no `{name}`. A method needs fit(x, y) and predict(x)."
                    )

    def blamed(self, culprit: Any) -> AbstractContextManager[None]:
        """Put a failure down to the user's code. One in a built-in method keeps its traceback."""
        return blamed(f"{self._blame} failed", culprit) if self._blame else nullcontext()

    def _has(self, name: str) -> bool:
        return callable(getattr(self.method, name, None))

    def _call(self, name: str, *arguments: Any, **offered: Any) -> Any:
        function = getattr(self.method, name)
        with self.blamed(function):
            return function(*arguments, **{k: v for k, v in offered.items() if takes(function, k)})

    # What planning asks.

    @cached_property
    def reads(self) -> tuple[str, ...]:
        """The grid's settings that the method declares, or else that its source looks up."""
        reads = getattr(self.method, "reads", None)
        if reads is None:
            looks = takes(self.method.fit, "context")
            return tuple(settings_read_by(*type(self.method).__mro__[:-1])) if looks else ()
        with self.blamed(type(self.method)):
            for name in (reads := (reads,) if isinstance(reads, str) else tuple(reads)):
                if name not in SHARED_SETTINGS:
                    raise UserCodeError(f"reads has {name!r}. {choices(name, SHARED_SETTINGS)}")
        return reads

    def reads_for(self, target: Target) -> tuple[str, ...]:
        """Return the settings in `reads` that apply to this kind of target."""
        return tuple(name for name in self.reads if name != "sigma" or target.has_sigma)

    @property
    def tasks(self) -> Sequence[str]:
        stated = getattr(self.method, "tasks", ())  # a user's may mean something else by the word
        return [t for t in TASKS if isinstance(stated, Container) and t in stated] or TASKS

    @property
    def engines(self) -> Sequence[choice.Engine]:
        stated = getattr(self.method, "engines", ())
        return [e for e in stated if isinstance(e, choice.Engine)] if type(stated) is tuple else ()

    @property
    def uses_gpu(self) -> bool:
        return bool(getattr(self.method, "uses_gpu", False))

    @property
    def brief(self) -> dict[str, Any]:
        """Params that cut a run short, for a method whose budget is among its params."""
        found = getattr(self.method, "brief", None)
        return found if isinstance(found, dict) else {}  # a user's class may mean something else

    def _prior_objection(self, prior: Prior) -> str | None:
        if prior.is_plain or getattr(self.method, "takes_any_prior", False):
            return None
        stated = f"prior.family = {prior.family!r}" if prior.family else "prior.sigma"
        return f"It cannot take {stated}. Remove that, or use a method such as mclmc or mfvi."

    def objection(self, spec: RunSpec) -> str | None:
        """Say why the method cannot run these settings, with the fix, if it cannot."""
        reason = _network_objection(spec) if "architecture" in self.reads else None
        reason = reason or self._prior_objection(spec.prior or Prior())
        reason = reason or choice.objection(self.engines, spec)
        return reason or (self._call("objection", spec) if self._has("objection") else None)

    def cost(self, spec: RunSpec, size: Size) -> Cost:
        """Return the declared cost, or a default if that fails, since it only sizes a request."""
        if not self._has("cost"):
            return UNKNOWN
        try:
            with self.blamed(self.method.cost):
                if not isinstance(cost := self.method.cost(spec, size), Cost):
                    raise UserCodeError("cost(spec, size) must return a bnnbench.Cost.")
                return cost
        except UserCodeError as error:
            logger.warning("The default cost is assumed, because %s", error)
            return UNKNOWN

    # What a job asks.

    def _start(self, name: str, context: FitContext, *arguments: Any) -> None:
        self._seed, self._target, self._name = context.seed, context.target, context.spec.method
        if context.spec.use:
            context = replace(context, reads=self.reads)
        with seeded(self._seed):
            self._call(name, *arguments, context=context)

    def fit(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        """Fit the method. A user's gets copies of the rows, since they are scored afterwards."""
        if context.ties is None:
            context = replace(context, ties=Ties(list(x.T), y, strata=context.target.strata(y)))
        self._start("fit", context, *((x.copy(), y.copy()) if self._blame else (x, y)))

    @property
    def keeps_state(self) -> bool:
        return self._has("state") and self._has("restore")

    def state(self) -> Arrays:
        """Return the method's arrays, or none if it cannot be loaded again."""
        if not self.keeps_state:
            return {}
        with self.blamed(self.method.state):
            return {name: _stored(name, values) for name, values in self.method.state().items()}

    def restore(self, state: Arrays, context: FitContext) -> None:
        if not self.keeps_state:
            raise UserCodeError(
                f"{self._blame} was scored, but cannot be loaded again. For that, give it "
                "state() and restore(state), and train it again."
            )
        self._start("restore", context, state)

    def summary(self) -> dict[str, float]:
        """Return the method's metrics of the run as a whole."""
        if not self._has("summary"):
            return {}
        with self.blamed(self.method.summary):
            return {str(name): float(v) for name, v in (self.method.summary() or {}).items()}

    def curves(self) -> Arrays:
        """Return `loss` for each epoch, and any scores for each `evaluated_epoch`."""
        with self.blamed(type(self.method)):
            curves = {n: _stored(n, v) for n, v in getattr(self.method, "curves", {}).items()}
            curves = {name: values for name, values in curves.items() if values.size}
            for name, values in curves.items():
                epochs = values if name == "loss" else curves.get("evaluated_epoch", ())
                if values.shape != (len(epochs),):
                    raise UserCodeError(f"curves[{name!r}] needs one value an `evaluated_epoch`.")
            return curves

    def predict_chunk(self, x: np.ndarray, first_row: int) -> Predictive:
        """Predict one chunk of rows. `first_row` gives each chunk random numbers of its own."""
        with seeded((self._seed + first_row) % 2**32), self.blamed(self.method.predict):
            found = self._target.ask_estimator(self.method, x.copy())
            if found is None:
                found = self._call("predict", x.copy(), first_row=first_row)
            return self._target.checked(found, len(x))

    def predict(self, x: np.ndarray) -> Iterator[tuple[slice, Predictive]]:
        """Yield each chunk of the rows, with its distribution."""
        return in_chunks(self.predict_chunk, x)

    @property
    def has_draws(self) -> bool:
        return self._has("sample_distributions") or self._has("sample_functions")

    def draws(self, x: np.ndarray, n: int, seed: int) -> Iterator[Predictive]:
        """Yield the rows' distributions under each of up to n joint draws, which leaves the noise.

        Independent rows are never given in their place.
        """
        if not self.has_draws:
            raise UndefinedError(
                f"{self._name} has no joint draws. Use a method that has `sample_functions`, such "
                "as mclmc, or draw each row by itself from its distribution."
            )
        if self._has("sample_distributions"):
            with seeded(seed), self.blamed(self.method.sample_distributions):
                for draw in islice(self.method.sample_distributions(x.copy(), n, seed), n):
                    yield self._target.checked(draw, len(x))
            return
        marginals = self._target.joined([chunk for _, chunk in self.predict(x)])
        with seeded(seed), self.blamed(self.method.sample_functions):
            draws = checked("the draws", self.method.sample_functions(x.copy(), n, seed))
            if draws.shape != (shape := (n, *self._target.mean_shape(len(x)))):
                raise UserCodeError(f"the draws must have the shape {shape}, not {draws.shape}.")
            yield from self._target.around(draws, marginals)
