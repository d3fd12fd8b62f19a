"""Likelihoods, one in each file.

A new one needs its file and its name here, and may have a kernel in the compiled perceptron's
`misfit`. A distribution that only it predicts can lie in its file: any `Predictive` can be stored.
"""

from typing import Literal

from bnnbench.models.likelihoods.base import Likelihood
from bnnbench.models.likelihoods.categorical import Categorical
from bnnbench.models.likelihoods.gaussian import Gaussian
from bnnbench.models.likelihoods.heteroscedastic import Heteroscedastic
from bnnbench.models.likelihoods.mixture import Hurdle, MixtureHead
from bnnbench.models.likelihoods.negative_binomial import NegativeBinomial
from bnnbench.models.likelihoods.student import Student

__all__ = ["Categorical", "Gaussian", "Heteroscedastic", "Likelihood", "Student"]

LikelihoodName = Literal[
    "gaussian", "student-t", "heteroscedastic", "mixture", "hurdle", "negative-binomial"
]
LIKELIHOODS: dict[LikelihoodName, type[Likelihood]] = {
    "gaussian": Gaussian,
    "student-t": Student,
    "heteroscedastic": Heteroscedastic,
    "mixture": MixtureHead,
    "hurdle": Hurdle,
    "negative-binomial": NegativeBinomial,
}
DEFAULT_LIKELIHOOD: LikelihoodName = "gaussian"  # it stands for the target's own default
