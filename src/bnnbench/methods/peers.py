"""Methods whose library is an optional extra of the same name, and CatBoost, the first of them."""

import importlib
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.benchmarks import BENCHMARKS
from bnnbench.core.errors import StoreError, UserError
from bnnbench.core.specs import LabelledDataset, RunSpec, Size
from bnnbench.distributions.base import Predictive
from bnnbench.distributions.quantiles import Quantiles
from bnnbench.methods.context import FitContext, setting
from bnnbench.methods.costs import Cost
from bnnbench.targets import TASKS, target_of

_LEVELS = (0.025, 0.1, 0.3, 0.5, 0.7, 0.9, 0.975)
_HELD_SHARE = 0.2
_PATIENCE = 50  # rounds without a gain
_UNREPEATABLE = ("model_guid", "train_finish_time", "training")  # of a model's metadata


class Peer:
    """A method that adapts another library.

    For classes, the target asks for `predict_proba` and `classes_`, as it would of a scikit-learn
    classifier. So `predict` serves only numbers.
    """

    library: ClassVar[str]
    _model: Any

    reads = ()
    tasks = TASKS

    @property
    def _fix(self) -> str:
        return f"Run `pip install 'bnnbench[{self.library}]'`."

    def objection(self, spec: RunSpec) -> str | None:
        if isinstance(spec.dataset, LabelledDataset) and BENCHMARKS[spec.dataset.benchmark].is_text:
            return "It cannot read a text's tokens. Use a method with architectures: textnet."
        return None if find_spec(self.library) else f"{self.library} is not installed. {self._fix}"

    def _import(self) -> Any:
        try:
            return importlib.import_module(self.library)
        except ImportError as error:
            raise UserError(f"{self.library} cannot be imported ({error}). {self._fix}") from None

    @property
    def classes_(self) -> np.ndarray:
        return self._model.classes_


@dataclass
class CatBoost(Peer):
    """CatBoost's trees, stopped early on held-out rows.

    For numbers they learn seven quantiles. Those undercover and often cross, which ruins their
    density, so they give only each row's centre and width. The held-out errors give the shape.
    """

    trees: int = setting(2000, ge=1, le=10**5)  # at most
    learning_rate: float = setting(0.05, gt=0, le=1)
    depth: int = setting(4, ge=1, le=16)

    library = "catboost"
    brief: ClassVar[dict[str, int]] = {"trees": 5}

    def cost(self, spec: RunSpec, size: Size) -> Cost:
        outputs = self.trees * (len(target_of(spec.dataset).classes) or len(_LEVELS))
        return Cost(
            bytes=16 * size.numbers + 50 * outputs * 2**self.depth,
            flops=50 * outputs * self.depth * size.train_rows * (size.inputs + 50),
        )

    def _raw(self, x: np.ndarray, kind: str = "RawFormulaVal") -> np.ndarray:
        return self._model.predict(x, prediction_type=kind, thread_count=self._threads)

    def _centres_and_widths(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        found = np.sort(self._raw(x).T, axis=0)
        return found[2:-2].mean(axis=0), (found[-2:] - found[:2]).sum(axis=0)

    def _error_shape(self, x: np.ndarray, y: np.ndarray) -> Arrays:
        centres, widths = self._centres_and_widths(x)
        added = widths.mean() + 1e-9  # a row's own width is noisy, and may be 0
        shape = np.quantile((y - centres) / (widths + added), _LEVELS)
        return {"added_width": np.array(added), "shape": shape}

    def fit(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        catboost, (kept, held) = self._import(), context.hold_out(_HELD_SHARE)
        by_task: dict[str, tuple[dict[str, Any], Callable[..., Arrays]]] = {
            "regression": (
                {"loss_function": f"MultiQuantile:alpha={','.join(map(str, _LEVELS))}"},
                self._error_shape,
            ),
            "classes": (
                {"loss_function": "MultiClass", "classes_count": len(context.target.classes)},
                lambda x, y: {},
            ),
        }
        loss, calibrate = by_task[context.target.task]
        settings = {
            "iterations": self.trees,
            "learning_rate": self.learning_rate,
            "depth": self.depth,
            "early_stopping_rounds": _PATIENCE,
            "random_seed": context.seed,
            "thread_count": context.threads,
            "allow_const_label": True,
            "allow_writing_files": False,
            "logging_level": "Silent",
        }
        self._model, self._threads = catboost.CatBoost(settings | loss), context.threads
        try:
            self._model.fit(x[kept], y[kept], eval_set=(x[held], y[held]))
        except catboost.CatBoostError as error:
            raise UserError(f"catboost cannot fit these rows: {error}") from None
        for key in _UNREPEATABLE:
            del self._model.get_metadata()[key]
        with tempfile.TemporaryDirectory() as folder:
            self._model.save_model(path := str(Path(folder, "model.cbm")))
            self._state = {"model": np.fromfile(path, np.uint8)} | calibrate(x[held], y[held])

    def state(self) -> Arrays:
        return self._state

    def restore(self, state: Arrays, context: FitContext) -> None:
        catboost, self._state, self._threads = self._import(), state, context.threads
        try:
            self._model = catboost.CatBoost().load_model(blob=state["model"].tobytes())
        except catboost.CatBoostError as error:
            raise StoreError(f"The run's trees are damaged ({error}). Train it again.") from None

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        return self._raw(x, "Probability")

    def predict(self, x: np.ndarray) -> Predictive:
        (centres, widths), state = self._centres_and_widths(x), self._state
        return Quantiles(_LEVELS, centres + np.outer(state["shape"], widths + state["added_width"]))

    def summary(self) -> dict[str, float]:
        return {"trees_grown": self._model.tree_count_}
