"""`Regressor` and `Classifier`: any of bnnbench's methods as a scikit-learn estimator."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import joblib
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)
from threadpoolctl import threadpool_limits

from bnnbench.api.loading import MODEL_BY_TASK
from bnnbench.config.values import LARGEST_SEED
from bnnbench.core.context import Context
from bnnbench.core.errors import ConfigError, TableError, UserError
from bnnbench.core.specs import RunSpec, TableDataset
from bnnbench.core.support import Stated, Support, parse_support, require_within
from bnnbench.datasets.inputs.encoding import inputs_of
from bnnbench.datasets.tables.frames import as_pandas
from bnnbench.datasets.tables.given import SOURCE, with_features
from bnnbench.datasets.tables.names import positional_name
from bnnbench.datasets.tables.sheet import check_size
from bnnbench.datasets.tables.table import Table
from bnnbench.datasets.tables.targets import MOST_CLASSES
from bnnbench.distributions.base import Predictive
from bnnbench.fitting.fit import fit
from bnnbench.fitting.model import Model
from bnnbench.planning.defaults import ONE_HOT_UP_TO
from bnnbench.planning.single import single_run


class EstimatorError(UserError, ValueError):
    """Wrong data or settings, as the kind of exception that scikit-learn expects."""


@contextmanager
def _as_value_errors() -> Iterator[None]:
    try:
        yield
    except (ConfigError, TableError) as error:
        raise EstimatorError(str(error)) from None


def _fit_on_threads(spec: RunSpec, table: Table, threads: int = 1) -> Model:
    def side_by_side(specs: Sequence[RunSpec]) -> list[Model]:
        return joblib.Parallel(threads)(joblib.delayed(_fit_on_threads)(s, table) for s in specs)

    with threadpool_limits(threads):
        return fit(spec, table, Context(threads=threads), side_by_side if threads > 1 else None)


class _Estimator(BaseEstimator):
    def __init__(
        self,
        method: Any = "auto",
        params: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = 1,
    ) -> None:
        self.method = method
        self.params = params
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _read_target(self, y: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
        """Return the target as a table has it, and its labels if it has any."""
        raise NotImplementedError

    def _support(self, table: Table) -> Stated:
        return None

    def _seed(self) -> int:
        random = check_random_state(self.random_state)  # refuses what cannot be a seed
        is_number = isinstance(self.random_state, Integral)
        return int(self.random_state if is_number else random.randint(LARGEST_SEED))  # type: ignore[arg-type]

    def _from_array(self, x: Any, is_training: bool) -> pd.DataFrame:
        """Give an array's columns their names, by position."""
        if isinstance(x, list | tuple):  # NumPy would make numbers into text, if any cell is text
            x = np.array(x, object)
        limits = {"ensure_all_finite": False, "ensure_min_samples": 2 if is_training else 1}
        x = check_array(x, dtype=None, estimator=self, input_name=SOURCE, **limits)
        if not is_training and x.shape[1] != self.n_features_in_:
            raise EstimatorError(
                f"X has {x.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        names = map(positional_name, range(x.shape[1])) if is_training else self._columns
        return as_pandas(pd.DataFrame(x, columns=list(names)))

    def _table(self, x: Any, y: Any, groups: Any) -> Table:
        frame = as_pandas(x)
        has_types, frame = frame is not None, self._from_array(x, True) if frame is None else frame
        validate_data(self, x if has_types else frame.to_numpy(), y, skip_check_array=True)
        name, y = getattr(y, "name", None), column_or_1d(np.asarray(y), warn=True)
        check_consistent_length(frame, y)
        if pd.isna(y).any():
            raise TableError(f"y contains NaN, first in row {pd.isna(y).argmax()}. Leave it out.")
        if len(y) < 2:
            raise TableError(f"X has {len(y)} samples, which is too few to learn from.")
        values, classes = self._read_target(y)
        self._columns, self._is_named = list(frame.columns), has_types
        table = Table(str(name or "y"), values, (), {"files": [], "columns": []}, classes=classes)
        return with_features(table, frame, has_types, groups)

    @_as_value_errors()
    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Fit the method to all the rows.

        `X` is an array, or a frame of pandas, Polars or Arrow, and may have text, dates and missing
        cells. Rows of one of the `groups` stay together wherever a method holds rows out.
        """
        self.__dict__.pop("model_", None)
        table, threads = self._table(X, y, groups), joblib.effective_n_jobs(self.n_jobs)
        settings: Any = {"classes": table.classes, "support": self._support(table)}
        dataset = TableDataset(SOURCE, "", table.target, one_hot_up_to=ONE_HOT_UP_TO, **settings)
        check_size(f"{SOURCE}, one-hot encoded", len(table.y), inputs_of(table, dataset))
        params = {} if self.params is None else self.params
        spec = single_run(self.method, params, dataset, len(table.y)).with_seed(self._seed())
        fitted = _fit_on_threads(spec, table, threads)
        self.model_ = MODEL_BY_TASK[fitted.run.target.task](fitted.run, fitted.runners)
        return self

    def _rows(self, x: Any) -> pd.DataFrame:
        """Match a frame's columns by name, if the training rows had names."""
        check_is_fitted(self)
        frame = as_pandas(x)
        if frame is not None and self._is_named:
            return frame
        return self._from_array(x if frame is None else frame.to_numpy(), is_training=False)

    @_as_value_errors()
    def predict_distribution(self, X: Any) -> Predictive:
        """Return each row's distribution, with `mean`, `sd`, `cdf`, `quantile` and `sample`."""
        rows = self._rows(X)
        with threadpool_limits(joblib.effective_n_jobs(self.n_jobs)):
            return self.model_.distribution(rows)

    @_as_value_errors()
    def sample_functions(self, X: Any, n: int, seed: int = 0) -> np.ndarray:
        """Draw n functions from the posterior, and return each one's value at all the rows."""
        rows = self._rows(X)
        with threadpool_limits(joblib.effective_n_jobs(self.n_jobs)):
            return self.model_.sample_functions(rows, n, seed)

    @_as_value_errors()
    def suggest(
        self, X: Any, n: int = 1, goal: str = "maximize", label: Any = None, seed: int = 0
    ) -> pd.DataFrame:
        """Return the n rows of X to measure next. The `goal` may also be "minimize" or "learn"."""
        rows = self._rows(X)
        rows = X if isinstance(X, pd.DataFrame) and self._is_named else rows
        with threadpool_limits(joblib.effective_n_jobs(self.n_jobs)):
            return self.model_.suggest(rows, n, goal, label, seed)

    def save(self, path: str | Path) -> None:
        """Write a file that `bnnbench.load` and `bnnbench predict` open."""
        check_is_fitted(self)
        self.model_.save(path)


class Regressor(RegressorMixin, _Estimator):
    """Predicts a number, with a full distribution for each row.

    `method` is a built-in name such as "auto", "mclmc" or "boosting", or a class or an instance of
    yours. `params` takes what a study's grid would, such as {"architectures": "2x16", "chains": 8}.
    With `n_jobs` above 1, the candidates of a stack are fitted in that many processes.

    `support` says which values a prediction may take: "real", "positive", "count", or two bounds
    such as [0, 1]. By default it is told from the training rows. After `fit`, `support_` says what
    it is, and `model_` is the `bnnbench.TrainedModel`.
    """

    def __init__(
        self,
        method: Any = "auto",
        params: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = 1,
        support: str | Sequence[float | None] = "auto",
    ) -> None:
        super().__init__(method, params, random_state, n_jobs)
        self.support = support

    @property
    def support_(self) -> Support:
        """The `low` and `high` bounds of the predictions, and any `step` between their values."""
        return self.model_.run.target.support

    def _support(self, table: Table) -> Stated:
        try:
            stated = parse_support(self.support)
        except ValueError as error:
            raise ConfigError(f"support = {self.support!r}: {error}") from None
        require_within(stated, table.y, table.target)
        return stated

    def _read_target(self, y: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
        try:
            values = check_array(y, dtype=float, ensure_2d=False, input_name="y", copy=True)
        except ValueError as error:
            raise TableError(f"{error} If y holds labels, use bnnbench.Classifier.") from None
        if not np.ptp(values):
            raise TableError(f"y is {values[0]:g} in every row, so there is nothing to learn.")
        return values, ()

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return each row's mean, and with `return_std` also its SD, which includes the noise."""
        found = self.predict_distribution(X)
        return (found.mean, found.sd) if return_std else found.mean

    def predict_interval(self, X: Any, level: float = 0.9) -> np.ndarray:
        """Return the ends of each row's central interval, as (rows, 2)."""
        if not 0 < level < 1:
            raise EstimatorError(f"level = {level}: It must lie between 0 and 1, such as 0.9.")
        return self.predict_distribution(X).quantile([(1 - level) / 2, (1 + level) / 2]).T


class Classifier(ClassifierMixin, _Estimator):
    """Predicts a class label, with a probability for each class.

    Its arguments are those of `Regressor`. After `fit`, `classes_` has the labels in the order of
    the probabilities, and `model_` is the `bnnbench.TrainedClassifier`.
    """

    def _read_target(self, y: np.ndarray) -> tuple[np.ndarray, tuple[str, ...]]:
        check_classification_targets(y)
        self.classes_, positions = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise TableError(f"y has one class, {y[0]}, so there is nothing to learn.")
        if len(self.classes_) > MOST_CLASSES:
            raise TableError(
                f"y has {len(self.classes_):,} classes, and the limit is {MOST_CLASSES}. Merge the "
                "rare ones, or use bnnbench.Regressor for numbers."
            )
        return positions, tuple(map(str, self.classes_.tolist()))

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the probability of each of `classes_`, as (rows, classes)."""
        return self.predict_distribution(X).mean

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's likeliest label, of the type that `fit` was given."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]
