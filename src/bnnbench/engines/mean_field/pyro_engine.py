"""The `pyro` engine: Pyro's ELBO of a model and a guide, one particle after another.

It samples every layer and σ, and its loss shares no derivation with those of the other engines,
which is what makes it their reference.
"""

import math

import numpy as np
import pyro
import torch
from pyro import distributions, poutine
from pyro.infer import TraceMeanField_ELBO
from torch import Tensor

from bnnbench.core.arrays import Arrays
from bnnbench.core.context import Context
from bnnbench.engines.mean_field.problem import ABSENT_LOG_SD, VARIANCE_FLOOR, MeanFieldProblem
from bnnbench.engines.torch_trainer import StaticTrainer, Step
from bnnbench.models.networks import affine

_SMALLEST_SCALE = 1e-30  # Pyro refuses a scale of zero, to which 2⁻ᵇ underflows
_ABSENT_SD = math.exp(ABSENT_LOG_SD)  # a prior equal to the posterior adds nothing to the KL

Layers = list[tuple[Tensor, Tensor]]  # each one's means and SDs


class PyroMeanField(StaticTrainer):
    def __init__(self, problem: MeanFieldProblem, state: Arrays, context: Context) -> None:
        super().__init__(problem, state, context, [0])
        self._zero, self._one = self.tensor(np.arange(2))
        self._exists = self.tensor(problem.is_weight).bool()
        prior_sds = self.tensor(np.where(problem.is_weight, problem.prior_sds, _ABSENT_SD))
        self._prior_sds = problem.network.split(prior_sds)
        self._kl_weights = np.maximum(problem.kl_weights(), _SMALLEST_SCALE).tolist()
        self._elbo = TraceMeanField_ELBO(num_particles=problem.spec.training.particles)

    def compiled_step(self) -> Step:
        return self.step  # Pyro draws its random numbers within the step, so no graph can hold it

    def draw_noise(self, generator: torch.Generator) -> None:
        """Seed PyTorch's own generator, since that is the one which Pyro draws from."""
        torch.manual_seed(torch.randint(2**62, (), generator=generator, device=self.device))

    def _guide(self, layers: Layers, rows: Tensor, for_weights: float, for_sigma: float) -> None:
        with poutine.scale(scale=for_weights):
            for index, (mean, sd) in enumerate(layers):
                pyro.sample(f"layer{index}", distributions.Normal(mean, sd).to_event(2))
        if self.problem.spec.sigma.value is None:
            a, log_t = self.parameters[:, -1]
            with poutine.scale(scale=for_sigma):
                pyro.sample("sigma", distributions.LogNormal(a, log_t.exp()))

    def _model(self, layers: Layers, rows: Tensor, for_weights: float, for_sigma: float) -> None:
        spec = self.problem.spec

        def sample(h: Tensor, index: int) -> Tensor:
            prior = distributions.Normal(self._zero, self._prior_sds[index]).to_event(2)
            with poutine.scale(scale=for_weights):
                weights = pyro.sample(f"layer{index}", prior)
            if spec.training.estimator == "bbb":
                return affine(h, weights)
            mean, sd = layers[index]
            spread = (affine(h * h, sd * sd) + VARIANCE_FLOOR).sqrt()
            return affine(h, mean) + spread * torch.randn_like(spread)

        *hidden, last = range(len(layers))
        h = sample(self.problem.network.features(self.x[rows], hidden, sample), last)
        if spec.sigma.value is None:
            with poutine.scale(scale=for_sigma):
                sigma = pyro.sample("sigma", distributions.Gamma(self._one, self._one))
        else:
            sigma = self._one * spec.sigma.value
        with pyro.plate("rows", len(rows)):
            pyro.sample("y", distributions.Normal(h[:, 0], sigma), obs=self.y[rows])

    def loss(self, rows: Tensor, mask: Tensor) -> Tensor:
        weights = self.parameters[:, :-1]
        weights = torch.where(self._exists, weights, weights.detach())
        layers = [(mean, log_sd.exp()) for mean, log_sd in self.problem.network.split(weights)]
        arguments = (layers, rows[mask > 0], *self._kl_weights[int(self.batch)])
        # Without validation a diverging run gives a NaN loss, which the caller explains.
        with pyro.validation_enabled(False):
            return self._elbo.differentiable_loss(self._model, self._guide, *arguments)
