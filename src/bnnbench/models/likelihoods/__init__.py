"""Likelihoods, one in each file. To let a grid choose a new one, name it here."""

from typing import Literal

from bnnbench.models.likelihoods.base import Likelihood
from bnnbench.models.likelihoods.categorical import Categorical
from bnnbench.models.likelihoods.gaussian import Gaussian
from bnnbench.models.likelihoods.heteroscedastic import Heteroscedastic
from bnnbench.models.likelihoods.student import Student

__all__ = ["Categorical", "Gaussian", "Heteroscedastic", "Likelihood", "Student"]

LikelihoodName = Literal["gaussian", "student-t", "heteroscedastic"]
LIKELIHOODS: dict[LikelihoodName, type[Likelihood]] = {
    "gaussian": Gaussian,
    "student-t": Student,
    "heteroscedastic": Heteroscedastic,
}
DEFAULT_LIKELIHOOD: LikelihoodName = "gaussian"  # it stands for the target's own default
