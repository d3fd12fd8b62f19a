"""Gradient-boosted trees from LightGBM, as an ensemble that predicts a distribution.

Each member leaves out one fold of the rows, and stops when that fold no longer gains. For
regression, a second such ensemble learns the logarithm of the variance from the squares of those
held-out errors. A prediction is a Gaussian of that variance around each member's mean.

For a skewed or bounded target, `shapes` replaces the Gaussian. A further ensemble then learns the
probability of each mass at a bound.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import cycle, islice
from typing import Any, ClassVar, Literal

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.benchmarks import BENCHMARKS
from bnnbench.core.holdouts import Parts
from bnnbench.core.specs import LabelledDataset, RunSpec, Size
from bnnbench.core.splits import Split
from bnnbench.distributions.base import Predictive
from bnnbench.distributions.draws import Draws
from bnnbench.engines.lightgbm import loaded_lightgbm
from bnnbench.methods.context import FitContext, setting
from bnnbench.methods.costs import Cost
from bnnbench.methods.posterior import some_draws
from bnnbench.methods.shapes import SIDES, Pieces, error_shape, shaped
from bnnbench.models.forests import Forest
from bnnbench.models.likelihoods import Categorical
from bnnbench.models.likelihoods.base import variance_floor
from bnnbench.targets import target_of

Settings = dict[str, Any]  # under LightGBM's names

_ROWS_FOR_ALL_MEMBERS = 200_000  # members × rows. A longer table gets fewer, but at least 2
_MOST_HELD = 20_000  # of a fold's rows, those that are judged
_PATIENCE = 5  # rounds without a gain, times the learning rate
_LEAST_GAIN = 1e-3  # nats a row. Where classes do not overlap, smaller gains never end
_LONG_TABLE = 10_000  # rows, beyond which `auto` takes fewer and larger steps
_FEWEST_BAGGED = 20  # rows. A share of fewer could be none
# The gamma loss of squared errors is the Gaussian's, as a function of the variance. They are a
# noisy target, so their trees are small and take short steps.
_VARIANCES = {"objective": "gamma", "num_leaves": 8, "min_data_in_leaf": 20, "max_delta_step": 2.0}
_REPEATABLE = {"deterministic": True, "force_col_wise": True, "verbosity": -1}


def _outputs(spec: RunSpec) -> int:
    """Count one member's outputs. Two classes need only the difference of their logits."""
    classes = len(target_of(spec.dataset).classes)
    return classes if classes > 2 else 1


def _grow(settings: Settings, rows: Split, kept: np.ndarray, held: np.ndarray) -> Forest:
    """Grow one member on the kept rows, up to the round that is best on the held ones."""
    patience = max(math.ceil(_PATIENCE / settings["learning_rate"]), 10)
    with loaded_lightgbm() as lightgbm:
        train = lightgbm.Dataset(rows.x[kept], rows.y[kept], params=settings)
        booster = lightgbm.train(
            settings | {"early_stopping_round": patience},
            train,
            valid_sets=[train.create_valid(rows.x[held], rows.y[held], params=settings)],
            keep_training_booster=True,  # else it is written as text and read back, for nothing
        )
    return Forest.parse(booster.model_to_string(), settings.get("num_class", 1))


def _among(folds: list[Parts], is_used: np.ndarray) -> list[Parts]:
    """Leave the other rows out of each fold. One that is left without a side borrows the other."""
    parts = [(kept[is_used[kept]], held[is_used[held]]) for kept, held in folds]
    return [(k if len(k) else h, h if len(h) else k[:1]) for k, h in parts]


@dataclass
class Boosting:
    """An ensemble with a member for each fold, or on a long table for only some of them."""

    folds: int = setting(5, ge=2, le=100)
    trees: int | Literal["auto"] = setting("auto", ge=1, le=10**5)  # at most, of a member's output
    learning_rate: float | Literal["auto"] = setting("auto", gt=0, le=1)
    leaves: int | Literal["auto"] = setting("auto", ge=2, le=10**4)

    reads = ()
    tasks = ("regression", "classes")
    brief: ClassVar[dict[str, int]] = {"trees": 5}

    def _member_count(self, rows: int) -> int:
        return min(max(math.ceil(_ROWS_FOR_ALL_MEMBERS / rows), 2), self.folds)

    def _settings(self, rows: int) -> Settings:
        """Return the settings for a table of this length, with each `auto` filled in."""
        length = math.sqrt(min(max(rows / _LONG_TABLE, 1), 16))
        given = (self.trees, self.learning_rate, self.leaves)
        auto = (round(1200 / length), 0.05 * length, round(8 * length**1.5))
        trees, rate, leaves = (a if g == "auto" else g for g, a in zip(given, auto, strict=True))
        return {
            "num_iterations": trees,
            "learning_rate": rate,
            "num_leaves": leaves,
            "min_data_in_leaf": min(max(rows // 200, 2), 20),
            "min_data_in_bin": 1,
            "bagging_fraction": 0.7 if rows >= _FEWEST_BAGGED else 1,
            "bagging_freq": 1,
            "feature_fraction_bynode": 0.5,
            "lambda_l2": 1.0,
        }

    def objection(self, spec: RunSpec) -> str | None:
        if isinstance(spec.dataset, LabelledDataset) and BENCHMARKS[spec.dataset.benchmark].is_text:
            return "Trees cannot read a text's tokens. Use a method with architectures: textnet."
        return None

    def cost(self, spec: RunSpec, size: Size) -> Cost:
        settings, members = self._settings(size.train_rows), self._member_count(size.train_rows)
        trees = members * settings["num_iterations"] * _outputs(spec)
        a_tree = (
            50 * size.train_rows * (size.inputs + 10) + 1e4 * settings["num_leaves"] * size.inputs
        )
        return Cost(
            bytes=16 * size.numbers + 1000 * trees * settings["num_leaves"], flops=trees * a_tree
        )

    def _load(self, key: str) -> Forest:
        inputs, outputs = self._context.inputs, _outputs(self._context.spec)
        return Forest.from_arrays(self._state, key, inputs, outputs)

    def _sums(self, forests: list[Forest], x: np.ndarray) -> np.ndarray:
        """Return the forests' predictions, as (forests, rows, outputs)."""
        from bnnbench.engines.compiled.trees import sum_trees  # loads Numba

        outputs = _outputs(self._context.spec)
        return np.stack([sum_trees(forest, x, outputs) for forest in forests])

    def _ensemble(
        self, name: str, settings: Settings, rows: Split, folds: list[Parts]
    ) -> np.ndarray:
        """Grow a member for each fold, unless the state has it.

        Returns each row's outputs from the member that held it out, or NaN if none did.
        """
        context, found = self._context, np.full((len(rows.y), _outputs(self._context.spec)), np.nan)
        for member, (kept, held) in enumerate(folds):
            key = f"{name}.{member}"
            if f"{key}.roots" not in self._state:
                seed = (context.seed * self.folds + member) % 2**31
                own = _REPEATABLE | {"seed": seed, "num_threads": context.threads}
                self._state |= _grow(settings | own, rows, kept, held).arrays(key)
                done = sum(each.endswith(".roots") for each in self._state)
                context.monitor.report(
                    done, self._ensembles * len(folds), math.nan, self._state.copy
                )
            found[held] = self._sums([self._load(key)], rows.x[held])[0]
        return found

    def _fit_gaussian(self, settings: Settings, rows: Split, folds: list[Parts]) -> np.ndarray:
        """Learn the mean and the variance. Return the held-out errors, in units of their SDs."""
        errors = rows.y - self._ensemble("mean", settings, rows, folds)[:, 0]
        floored = errors**2 + variance_floor(rows.y)
        squares = Split(rows.x, np.nan_to_num(floored / np.nanmean(floored), nan=1))
        # In a long table, only some rows were held out and so have an error to learn from.
        folds = _among(folds, ~np.isnan(errors))
        variances = np.exp(self._ensemble("variance", settings | _VARIANCES, squares, folds)[:, 0])
        self._state["variance_unit"] = unit = np.array(np.nanmean(floored / variances))
        if "target_scale" not in self._state:  # else the errors are on another scale
            self._state["held_out_rmse"] = np.array(math.sqrt(np.nanmean(errors**2)))
        return (errors / np.sqrt(unit * variances))[~np.isnan(errors)]

    def _fit_numbers(self, settings: Settings, rows: Split, folds: list[Parts]) -> None:
        pieces = Pieces.of(rows.y, self._context)
        self._ensembles = 2 * (not pieces.are_few_between) + len(pieces.masses) if pieces else 2
        if not pieces:
            self._fit_gaussian(settings, rows, folds)
            return
        self._state |= pieces.target.state()
        is_left = np.ones(len(rows.y), bool)
        # A yes or a no says little, so small trees get further before they overfit.
        binary = settings | {
            "objective": "binary",
            "num_leaves": max(settings["num_leaves"] // 2, 2),
        }
        for name, is_at in pieces.masses.items():  # the upper mass is a share of what is left
            self._ensemble(name, binary, Split(rows.x, is_at), _among(folds, is_left))
            is_left &= ~is_at
        if pieces.are_few_between:
            self._state["shape"] = pieces.overall_shape(self._context.seed)
            return
        errors = self._fit_gaussian(settings, Split(rows.x, pieces.values), _among(folds, is_left))
        self._state["shape"] = error_shape(errors, self._context.seed)

    def _fit_classes(self, settings: Settings, rows: Split, folds: list[Parts]) -> np.ndarray:
        outputs, self._ensembles = _outputs(self._context.spec), 1
        objective = {"objective": "multiclass" if outputs > 1 else "binary", "num_class": outputs}
        stopping = {"early_stopping_min_delta": _LEAST_GAIN}
        return self._ensemble("mean", settings | objective | stopping, rows, folds)

    def fit(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        self._state, self._context = dict(context.monitor.resume() or {}), context
        # With fewer rows or groups than folds, several members hold out the same fold.
        every = islice(cycle(context.folds(self.folds)), self._member_count(len(y)))
        folds = [(kept, held[:_MOST_HELD]) for kept, held in every]
        fit = self._fit_classes if context.target.classes else self._fit_numbers
        fit(self._settings(len(y)), Split(x, y), folds)
        self.restore(self._state, context)

    def cross_fitted(
        self, x: np.ndarray, y: np.ndarray, context: FitContext
    ) -> tuple[Arrays, np.ndarray]:
        """Grow only the means or the logits. Return the state, and each row's held-out `sums`."""
        self._state, self._context, self._ensembles = {}, context, 1
        fit = self._fit_classes if context.target.classes else partial(self._ensemble, "mean")
        return self._state, fit(self._settings(len(y)), Split(x, y), context.folds(self.folds))

    def sums(self, x: np.ndarray) -> np.ndarray:
        """Return each member's means or logits, as (members, rows, outputs)."""
        return self._sums(self._means, x) if self._means else np.zeros((1, len(x), 1))

    def _members(self, name: str) -> list[Forest]:
        keys = (f"{name}.{member}" for member in range(self.folds))
        return [self._load(key) for key in keys if f"{key}.roots" in self._state]

    def restore(self, state: Arrays, context: FitContext) -> None:
        self._state, self._context = state, context
        self._means, self._log_variances = self._members("mean"), self._members("variance")
        self._masses = {name: found for name in SIDES if (found := self._members(name))}

    def predict(self, x: np.ndarray) -> Predictive:
        return self._predictive(x, self.sums(x))

    def sample_distributions(self, x: np.ndarray, n: int, seed: int) -> Iterator[Predictive]:
        """Yield the members' distributions. They are no posterior, but differ as one's draws do."""
        f = self.sums(x)
        return (self._predictive(x, f[[member]]) for member in some_draws(len(f), n, seed))

    def _predictive(self, x: np.ndarray, f: np.ndarray) -> Predictive:
        if classes := self._context.target.classes:
            logits = f if len(classes) > 2 else np.dstack([np.zeros_like(f), f])
            return Categorical(len(classes)).predictive(logits)
        state, masses, variances = self._state, dict[str, np.ndarray](), np.ones(len(x))
        if self._log_variances:
            variances = np.exp(self._sums(self._log_variances, x)[..., 0]).mean(axis=0)
            variances = state["variance_unit"] * variances
        if "shape" not in state:
            return Draws(f[..., 0], 0.0, variances)
        for name, forests in self._masses.items():
            chances = np.exp(-np.logaddexp(0, -self._sums(forests, x)[..., 0]))
            masses[name] = chances.mean(axis=0) * (1 - sum(masses.values()))
        target = self._context.target.restored(state)
        return shaped(target, f[..., 0], np.sqrt(variances), state["shape"], masses)

    def state(self) -> Arrays:
        return self._state

    def summary(self) -> dict[str, float]:
        forests = self._means or next(iter(self._masses.values()))
        found = {"trees_grown": float(np.mean([len(forest.roots) for forest in forests]))}
        if "held_out_rmse" in self._state:
            found["held_out_rmse"] = float(self._state["held_out_rmse"])
        return found
