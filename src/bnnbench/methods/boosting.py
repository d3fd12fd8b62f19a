"""Gradient-boosted trees from LightGBM, as an ensemble that predicts a distribution.

Each member leaves out one fold of the rows, and stops when that fold no longer gains. For
regression, a second such ensemble learns the logarithm of the variance from the squares of those
held-out errors. A prediction is a Gaussian of that variance around each member's mean.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.benchmarks import BENCHMARKS
from bnnbench.core.errors import UserError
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

_ROWS_FOR_ALL_MEMBERS = 200_000  # members × rows. A longer table gets fewer, but at least 2
_MOST_HELD = 20_000  # of a fold's rows, those that are judged
_PATIENCE = 5  # rounds without a gain, times the learning rate
_LEAST_GAIN = 1e-3  # nats a row. Where classes do not overlap, smaller gains never end
_LONG_TABLE = 10_000  # rows, beyond which `auto` takes fewer and larger steps
_FEWEST_BAGGED = 20  # rows. A share of fewer could be none
_FOLDS = 15  # the seed's stream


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
    """A function from rows to the forest's (outputs, rows)."""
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
    """Of one member. Two classes need only the difference of their logits."""
    return len(spec.classes) if len(spec.classes) > 2 else 1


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
        """In LightGBM's names."""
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

    def _grow(self, settings: dict[str, Any], rows: Split, rest: Any, held: np.ndarray) -> Forest:
        """One member, up to its best round."""
        lightgbm = _lightgbm()
        train = lightgbm.Dataset(rows.x[rest], rows.y[rest], params=settings)
        patience = max(math.ceil(_PATIENCE / settings["learning_rate"]), 10)
        booster = lightgbm.train(
            settings | {"early_stopping_round": patience},
            train,
            valid_sets=[train.create_valid(rows.x[held], rows.y[held], params=settings)],
            keep_training_booster=True,  # else it is written as text and read back, for nothing
        )
        return Forest.parse(booster.model_to_string(), settings.get("num_class", 1))

    def _ensemble(
        self, name: str, settings: dict[str, Any], rows: Split, state: Arrays, context: FitContext
    ) -> tuple[np.ndarray, np.ndarray]:
        """Grow the members that `state` lacks. Returns held-out rows, and their first output."""
        count, outputs = len(rows.y), settings.get("num_class", 1)
        order = np.random.default_rng([context.seed, _FOLDS]).permutation(count)
        members, found = self._members(count), []
        for member in range(members):
            # With fewer rows than folds, some are held out twice, and a single row cannot be.
            fold = order[member % count :: self.folds]
            rest = np.setdiff1d(order, fold, assume_unique=True) if count > 1 else fold
            held, key = fold[:_MOST_HELD], f"{name}.{member}"
            if f"{key}.roots" not in state:
                own = {"seed": (context.seed * self.folds + member) % 2**31, "verbosity": -1}
                own |= {
                    "num_threads": context.threads,
                    "deterministic": True,
                    "force_col_wise": True,
                }
                state |= self._grow(settings | own, rows, np.sort(rest), held).arrays(key)
                stages = 1 if context.spec.classifies else 2
                done = members * (name == "variance") + member + 1
                context.monitor.report(done, stages * members, math.nan, state.copy)
            forest = Forest.from_arrays(state, key, context.inputs, outputs)
            found.append((held, summing(forest, outputs)(rows.x[held])[0]))
        held, predicted = map(np.concatenate, zip(*found, strict=True))
        return held, predicted

    def fit(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        state, settings = dict(context.monitor.resume() or {}), self._settings(len(y))
        if context.spec.classifies:
            outputs = _outputs(context.spec)
            settings |= {
                "objective": "multiclass" if outputs > 1 else "binary",
                "num_class": outputs,
            }
            settings["early_stopping_min_delta"] = _LEAST_GAIN
            self._ensemble("mean", settings, Split(x, y), state, context)
            return self.restore(state, context)
        held, means = self._ensemble("mean", settings, Split(x, y), state, context)
        squares = (y[held] - means) ** 2 + variance_floor(y)
        unit = squares.mean()
        # The gamma loss of a squared error is the Gaussian's by its variance. It is a noisy target.
        settings |= {"objective": "gamma", "num_leaves": 8}
        settings |= {"min_data_in_leaf": 20, "max_delta_step": 2.0}
        errors = Split(x[held], squares / unit)
        judged, logs = self._ensemble("variance", settings, errors, state, context)
        state["variance_unit"] = np.array(np.mean(squares[judged] / np.exp(logs)))
        state["held_out_rmse"] = np.array(math.sqrt(np.mean((y[held] - means) ** 2)))
        return self.restore(state, context)

    def _members_of(self, name: str, context: FitContext) -> Callable[[np.ndarray], np.ndarray]:
        """A function from rows to (members, outputs, rows)."""
        state, outputs = self._state, _outputs(context.spec)
        count = sum(f"{name}.{member}.roots" in state for member in range(self.folds))
        every = (
            Forest.from_arrays(state, f"{name}.{m}", context.inputs, outputs) for m in range(count)
        )
        sums = [summing(forest, outputs) for forest in every]
        return lambda x: np.stack([each(x) for each in sums])

    def restore(self, state: Arrays, context: FitContext) -> None:
        self._state, self._classes = state, len(context.spec.classes)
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
