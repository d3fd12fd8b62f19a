"""Tabular foundation models: pretrained transformers that take the training rows as their context.

Nothing is trained, so a run's state is its training rows, and loading it needs the weights again.
Both models cache their attention to those rows, which every chunk of predictions would repeat.
"""

import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from bnnbench.core.arrays import Arrays, as_array
from bnnbench.core.errors import UserError
from bnnbench.core.specs import RunSpec, Size
from bnnbench.distributions.base import Predictive
from bnnbench.distributions.histogram import Histogram
from bnnbench.distributions.quantiles import Quantiles
from bnnbench.methods.context import FitContext
from bnnbench.methods.costs import Cost
from bnnbench.methods.peers import Peer

# Without the last, TabPFN would wait in a job for someone to accept its licence in a browser.
_SWITCHES = ("HF_HUB_DISABLE_TELEMETRY", "TABPFN_DISABLE_TELEMETRY", "TABPFN_NO_BROWSER")
_ESTIMATORS = {"regression": "Regressor", "classes": "Classifier"}
_LEVELS = np.r_[0.001, 0.0025, 0.005, np.arange(1, 100) / 100, 0.995, 0.9975, 0.999]
# TabICL enforces no limits. These are the sizes that its authors recommend.
_MOST_ROWS, _MOST_INPUTS = 100_000, 2000
_FULLY_CACHED_ROWS = 10_000  # TabICL's keys and values take 400 kB a row
_CACHED_CLASSES = 10  # it cannot cache its hierarchy of more


@dataclass
class Pretrained(Peer, ABC):
    """The library's regressor or classifier, which is named after the subclass."""

    checkpoint: str | None = None  # a file of weights. By default, the library downloads its own
    ignore_pretraining_limits: bool = False

    uses_gpu = True
    _weights: ClassVar[str]  # the attribute that an estimator has once its weights are loaded

    @abstractmethod
    def _options(self, x: np.ndarray, context: FitContext) -> dict[str, Any]:
        """Return the arguments that only this library's estimators take."""

    def _checkpoint_objection(self) -> str | None:
        if self.checkpoint is None or Path(self.checkpoint).is_file():
            return None  # to any other path, the libraries would download their own weights
        return f"checkpoint = {self.checkpoint!r} is not a file. Give the path of the weights."

    def objection(self, spec: RunSpec) -> str | None:
        return super().objection(spec) or self._checkpoint_objection()

    def cost(self, spec: RunSpec, size: Size) -> Cost:
        a_row = 1e9 + 2e7 * size.inputs + 4e5 * size.train_rows
        return Cost(seconds=300, bytes=3e9 + 6e5 * size.rows, flops=2 * size.rows * a_row)

    def _estimator(self) -> Any:
        """Return the estimator, after setting PyTorch's threads, which each call puts back."""
        from bnnbench.models.torch_tools import open_device

        open_device(self._context)
        return self._model

    def fit(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        if reason := self._checkpoint_objection():
            raise UserError(reason)
        options = self._options(x, context) | {"device": context.device}
        options |= {"model_path": self.checkpoint} if self.checkpoint else {}
        for name in _SWITCHES:
            os.environ.setdefault(name, "1")
        kind = getattr(self._import(), type(self).__name__ + _ESTIMATORS[context.target.task])
        self._model, self._context = kind(random_state=context.seed, **options), context
        self._state = {"x": x.copy(), "y": y.copy()}
        try:
            self._estimator().fit(x.astype(float), y)
        except Exception as error:  # a download alone can fail with the errors of four packages
            if hasattr(self._model, self._weights):
                raise UserError(f"{self.library} cannot take these rows: {error}") from error
            failed = f"read {self.checkpoint}" if self.checkpoint else "download its weights"
            raise UserError(
                f"{self.library} could not {failed}. Set `checkpoint` to a file of its weights for "
                f"{context.target.noun}, or remove the cause: {error}"
            ) from error

    def state(self) -> Arrays:
        return self._state

    def restore(self, state: Arrays, context: FitContext) -> None:
        self.fit(state["x"], state["y"], context)

    def predict_proba(self, x: np.ndarray) -> np.ndarray:
        return self._estimator().predict_proba(x.astype(float))


class TabICL(Pretrained):
    """TabICL (Qu et al. 2025), which predicts quantiles."""

    library, _weights = "tabicl", "model_path_"

    def _options(self, x: np.ndarray, context: FitContext) -> dict[str, Any]:
        rows, inputs = x.shape
        if (rows > _MOST_ROWS or inputs > _MOST_INPUTS) and not self.ignore_pretraining_limits:
            raise UserError(
                f"tabicl is for up to {_MOST_ROWS:,} rows of {_MOST_INPUTS:,} inputs, and these "
                f"are {rows:,} of {inputs:,}. Use fewer, or set `ignore_pretraining_limits: true`."
            )
        cache = "kv" if rows <= _FULLY_CACHED_ROWS else "repr"
        return {"kv_cache": len(context.target.classes) <= _CACHED_CLASSES and cache}

    def predict(self, x: np.ndarray) -> Predictive:
        found = self._estimator().predict(x, output_type="quantiles", alphas=_LEVELS.tolist())
        return Quantiles(_LEVELS, found.T)


class TabPFN(Pretrained):
    """TabPFN (Hollmann et al. 2025), which predicts the probabilities of bars."""

    library, _weights = "tabpfn", "models_"

    def _options(self, x: np.ndarray, context: FitContext) -> dict[str, Any]:
        return {
            "ignore_pretraining_limits": self.ignore_pretraining_limits,
            "fit_mode": "fit_with_cache",
            "kv_cache_precision": "auto",  # its default rounds the cache to 8 bits
        }

    def predict(self, x: np.ndarray) -> Predictive:
        found = self._estimator().predict(x, output_type="full", quantiles=[0.5])
        bars = found["criterion"]
        edges, means = as_array(bars.borders).astype(float), as_array(bars.bucket_means())
        # The outermost bars are half-normal tails. Each becomes a uniform bin with the same mean.
        edges[[0, -1]] = 2 * means[[0, -1]] - edges[[1, -2]]
        return Histogram(edges, found["logits"].cpu().double().softmax(dim=1).T)
