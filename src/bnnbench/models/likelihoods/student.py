"""Student-t noise, whose degrees of freedom are always inferred."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from bnnbench.distributions.draws import StudentDraws
from bnnbench.models.likelihoods.base import Likelihood, Unknown

if TYPE_CHECKING:
    from torch import Tensor

# Above 2 degrees of freedom, a prediction has an SD.
_DF = Unknown("degrees of freedom", least=2.0, shape=2.0, rate=0.1, start=8.0)


@dataclass(frozen=True)
class Student(Likelihood):
    """The network's one output is the centre. σ is the scale, which is less than the SD."""

    sigma: float | None = None
    floor: float = 0.0  # the least value of an inferred σ²

    outputs = 1
    kernel = "student"

    @property
    def unknowns(self) -> dict[str, Unknown]:
        sigma = Unknown("σ", least=math.sqrt(self.floor))
        return {"df": _DF} if self.sigma else {"sigma": sigma, "df": _DF}

    def log_density(self, f: "Tensor", y: "Tensor", **unknowns: Any) -> "Tensor":
        sigma, df = self.sigma or unknowns["sigma"], unknowns["df"]
        spread, power = df * sigma**2, (df + 1) / 2
        peak = power.lgamma() - (df / 2).lgamma() - 0.5 * (math.pi * spread).log()
        return peak - power * ((f.squeeze(1) - y).square() / spread).log1p()

    def predictive(self, f: np.ndarray, **unknowns: Any) -> StudentDraws:
        return StudentDraws(f[..., 0], self.sigma or unknowns["sigma"], unknowns["df"])
