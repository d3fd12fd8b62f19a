"""Models from other libraries. These need `pip install scikit-learn ngboost`."""

from dataclasses import dataclass

from ngboost import NGBRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, WhiteKernel

import bnnbench


def gaussian_process(length_scale: float = 1.0):
    """An estimator whose `predict` takes `return_std` needs no wrapper."""
    return GaussianProcessRegressor(1.0 * RBF(length_scale) + WhiteKernel(0.1))


@dataclass
class NGBoost:
    trees: int = 300
    shrinkage: float = 0.02

    def fit(self, x, y, context):
        self.model = NGBRegressor(
            n_estimators=self.trees,
            learning_rate=self.shrinkage,
            random_state=context.seed,
            verbose=False,
        ).fit(x, y)

    def predict(self, x):
        found = self.model.pred_dist(x)
        return bnnbench.Normal(found.loc, found.scale)
