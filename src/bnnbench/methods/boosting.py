"""Gradient-boosted trees from LightGBM, as an ensemble that predicts a distribution.

Each member leaves out one fold of the rows, and stops when that fold no longer gains. For
regression, a second such ensemble learns the logarithm of the variance from the squares of those
held-out errors. A prediction is a Gaussian of that variance around each member's mean.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle, islice
from typing import Any, ClassVar, Literal

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.benchmarks import BENCHMARKS
from bnnbench.core.errors import UserError
from bnnbench.core.holdouts import Parts
from bnnbench.core.specs import LabelledDataset, RunSpec, Size
from bnnbench.core.splits import Split
from bnnbench.distributions.base import Predictive
from bnnbench.distributions.draws import Draws
from bnnbench.methods.context import FitContext, setting
from bnnbench.methods.costs import Cost
from bnnbench.methods.runner import CHUNK_ROWS
from bnnbench.models.forests import Forest
from bnnbench.models.likelihoods import Categorical
from bnnbench.models.likelihoods.base import variance_floor
from bnnbench.targets import target_of

_ROWS_FOR_ALL_MEMBERS = 200_000  # members × rows. A longer table gets fewer, but at least 2
_MOST_HELD = 20_000  # of a fold's rows, those that are judged
_PATIENCE = 5  # rounds without a gain, times the learning rate
_LEAST_GAIN = 1e-3  # nats a row. Where classes do not overlap, smaller gains never end
_LONG_TABLE = 10_000  # rows, beyond which `auto` takes fewer and larger steps
_FEWEST_BAGGED = 20  # rows. A share of fewer could be none
# The gamma loss of a squared error is the Gaussian's by its variance. It is a noisy target.
_VARIANCES = {"objective": "gamma", "num_leaves": 8, "min_data_in_leaf": 20, "max_delta_step": 2.0}
_REPEATABLE = {"deterministic": True, "force_col_wise": True, "verbosity": -1}


def _lightgbm() -> Any:
    try:
        import lightgbm  # slow to load, and only training needs it
    except (ImportError, OSError) as error:
        raise UserError(
            f"LightGBM cannot be loaded ({error}). It needs `pip install lightgbm`, and OpenMP: "
            "`apt install libgomp1` on Debian, or `brew install libomp` on macOS."
        ) from None
    return lightgbm


def summing(forest: Forest, outputs: int) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from rows to the forest's sums, as (outputs, rows)."""
    from bnnbench.engines.compiled.trees import add_trees

    # Unsigned indices spare each look-up the test for a negative one.
    arrays = [
        np.array(values, float if name == "values" else np.uint32, order="C")
        for name, values in forest._asdict().items()
    ]

    def of_chunk(x: np.ndarray) -> np.ndarray:
        sums = np.zeros((outputs, len(x)))
        add_trees(np.array(x, float, order="C"), *arrays, np.empty(len(x), np.uint32), sums)
        return sums

    return lambda x: np.hstack(
        [of_chunk(x[i : i + CHUNK_ROWS]) for i in range(0, len(x), CHUNK_ROWS)]
    )


def _outputs(spec: RunSpec) -> int:
    """Count one member's outputs. Two classes need only the difference of their logits."""
    classes = len(target_of(spec.dataset).classes)
    return classes if classes > 2 else 1


def _grow(settings: dict[str, Any], rows: Split, kept: np.ndarray, held: np.ndarray) -> Forest:
    """Grow one member on the kept rows, up to the round that is best on the held ones."""
    lightgbm = _lightgbm()
    train = lightgbm.Dataset(rows.x[kept], rows.y[kept], params=settings)
    patience = max(math.ceil(_PATIENCE / settings["learning_rate"]), 10)
    booster = lightgbm.train(
        settings | {"early_stopping_round": patience},
        train,
        valid_sets=[train.create_valid(rows.x[held], rows.y[held], params=settings)],
        keep_training_booster=True,  # else it is written as text and read back, for nothing
    )
    return Forest.parse(booster.model_to_string(), settings.get("num_class", 1))


@dataclass
class Boosting:
    folds: int = setting(5, ge=2, le=100)
    trees: int | Literal["auto"] = setting("auto", ge=1, le=10**5)  # at most, of a member's output
    learning_rate: float | Literal["auto"] = setting("auto", gt=0, le=1)
    leaves: int | Literal["auto"] = setting("auto", ge=2, le=10**4)

    reads = ()
    tasks = ("regression", "classes")
    brief: ClassVar[dict[str, int]] = {"trees": 5}

    def _members(self, rows: int) -> int:
        return min(max(math.ceil(_ROWS_FOR_ALL_MEMBERS / rows), 2), self.folds)

    def _settings(self, rows: int) -> dict[str, Any]:
        """Return the settings for a table of this length, under LightGBM's names."""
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
        settings, members = self._settings(size.train_rows), self._members(size.train_rows)
        trees = members * settings["num_iterations"] * _outputs(spec)
        a_tree = (
            50 * size.train_rows * (size.inputs + 10) + 1e4 * settings["num_leaves"] * size.inputs
        )
        return Cost(
            bytes=16 * size.numbers + 1000 * trees * settings["num_leaves"], flops=trees * a_tree
        )

    def _ensemble(
        self,
        name: str,
        settings: dict[str, Any],
        rows: Split,
        folds: list[Parts],
        context: FitContext,
    ) -> np.ndarray:
        """Grow a member for each fold, unless the state has it.

        Returns each row's first output from the member that held it out, or NaN if none did.
        """
        found, stages = np.full(len(rows.y), np.nan), 1 if self._classes else 2
        for member, (kept, held) in enumerate(folds):
            key = f"{name}.{member}"
            if f"{key}.roots" not in self._state:
                seed = (context.seed * self.folds + member) % 2**31
                own = _REPEATABLE | {"seed": seed, "num_threads": context.threads}
                self._state |= _grow(settings | own, rows, kept, held).arrays(key)
                done = len(folds) * (name == "variance") + member + 1
                context.monitor.report(done, stages * len(folds), math.nan, self._state.copy)
            found[held] = self._member(key, context)(rows.x[held])[0]
        return found

    def _fit_numbers(self, rows: Split, folds: list[Parts], context: FitContext) -> None:
        settings = self._settings(len(rows.y))
        squares = (rows.y - self._ensemble("mean", settings, rows, folds, context)) ** 2
        floored = squares + variance_floor(rows.y)
        errors = Split(rows.x, floored / np.nanmean(floored))
        # In a long table, only some rows were held out and so have an error to learn from.
        folds = [(kept[~np.isnan(squares[kept])], held) for kept, held in folds]
        logs = self._ensemble("variance", settings | _VARIANCES, errors, folds, context)
        self._state["variance_unit"] = np.array(np.nanmean(floored / np.exp(logs)))
        self._state["held_out_rmse"] = np.array(math.sqrt(np.nanmean(squares)))

    def _fit_classes(self, rows: Split, folds: list[Parts], context: FitContext) -> None:
        outputs = _outputs(context.spec)
        settings = self._settings(len(rows.y)) | {
            "objective": "multiclass" if outputs > 1 else "binary",
            "num_class": outputs,
            "early_stopping_min_delta": _LEAST_GAIN,
        }
        self._ensemble("mean", settings, rows, folds, context)

    def fit(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        self._state = dict(context.monitor.resume() or {})
        self._classes = len(context.target.classes)
        # With fewer rows or groups than folds, several members hold out the same fold.
        every = islice(cycle(context.folds(self.folds)), self._members(len(y)))
        folds = [(kept, held[:_MOST_HELD]) for kept, held in every]
        (self._fit_classes if self._classes else self._fit_numbers)(Split(x, y), folds, context)
        self.restore(self._state, context)

    def _member(self, key: str, context: FitContext) -> Callable[[np.ndarray], np.ndarray]:
        outputs = _outputs(context.spec)
        return summing(Forest.from_arrays(self._state, key, context.inputs, outputs), outputs)

    def _members_of(self, name: str, context: FitContext) -> Callable[[np.ndarray], np.ndarray]:
        """Return a function from rows to an ensemble's sums, as (members, outputs, rows)."""
        count = sum(f"{name}.{member}.roots" in self._state for member in range(self.folds))
        members = [self._member(f"{name}.{member}", context) for member in range(count)]
        return lambda x: np.stack([member(x) for member in members])

    def restore(self, state: Arrays, context: FitContext) -> None:
        self._state, self._classes = state, len(context.target.classes)
        self._means, self._logs = (self._members_of(n, context) for n in ("mean", "variance"))

    def predict(self, x: np.ndarray) -> Predictive:
        f = self._means(x)
        if not self._classes:
            noise = self._state["variance_unit"] * np.exp(self._logs(x)[:, 0]).mean(axis=0)
            return Draws(f[:, 0], 0.0, noise)
        logits = f if self._classes > 2 else np.concatenate([np.zeros_like(f), f], axis=1)
        return Categorical(self._classes).predictive(logits.transpose(0, 2, 1))

    def state(self) -> Arrays:
        return self._state

    def summary(self) -> dict[str, float]:
        state = self._state
        counts = [
            len(v) for n, v in state.items() if n.startswith("mean.") and n.endswith(".roots")
        ]
        found = {"trees_grown": float(np.mean(counts))}
        return found | ({} if self._classes else {"held_out_rmse": float(state["held_out_rmse"])})
