"""Predicting classes with trained networks."""

from dataclasses import dataclass

import numpy as np
import torch

from bnnbench.core.specs import Evaluation, RunSpec
from bnnbench.core.splits import Split
from bnnbench.methods.interface import Arrays, Context
from bnnbench.models.networks import unit_count
from bnnbench.models.torch_networks import outputs
from bnnbench.models.torch_tools import full_precision, open_device, to_numpy

_CHUNK_ACTIVATIONS = 2**23


@dataclass(frozen=True)
class EnsembleClassifier:
    spec: RunSpec
    parameters: np.ndarray  # (members, weights)
    context: Context

    @torch.no_grad()
    @full_precision()
    def log_probabilities(self, x: np.ndarray) -> np.ndarray:
        device = open_device(self.context)
        rows = max(1, _CHUNK_ACTIVATIONS // (x.shape[1] + unit_count(self.spec, x.shape[1])))
        members = []
        for member in self.parameters:
            parameters = torch.as_tensor(member[None], device=device)
            chunks = (chunk[None].to(device) for chunk in torch.as_tensor(x).split(rows))
            logits = torch.cat([outputs(self.spec, parameters, chunk)[0].T for chunk in chunks])
            members.append(to_numpy(logits.log_softmax(1)))
        return np.stack(members)

    def arrays(self) -> Arrays:
        return {"parameters": self.parameters}


def curve_scores(
    classifier: EnsembleClassifier, split: Split, evaluation: Evaluation
) -> dict[str, float]:
    """Apart from `metrics`, so that a change to the metrics retrains nothing."""
    x, y = split.x[: evaluation.curve_rows], split.y[: evaluation.curve_rows]
    members = classifier.log_probabilities(x)
    averaged = np.logaddexp.reduce(members, axis=0) - np.log(len(members))
    return {
        "accuracy": float(np.mean(averaged.argmax(axis=1) == y)),
        "log_likelihood": float(averaged[np.arange(len(y)), y].mean()),
    }
