"""The `pyro` engine: a model and a guide under SVI, one particle after another.

It samples every layer and σ, and shares no derivation with the other engines, which is what makes
it their reference.
"""

import math

import numpy as np
import pyro
import torch
from pyro import distributions, poutine
from pyro.infer import SVI, TraceMeanField_ELBO
from pyro.optim import PyroOptim

from bnnbench.core.arrays import Arrays
from bnnbench.core.context import Context
from bnnbench.engines.mean_field.problem import ABSENT_LOG_SD, VARIANCE_FLOOR, Problem
from bnnbench.engines.schedule import ADAM_EPSILON
from bnnbench.models.networks import affine
from bnnbench.models.torch_tools import derived_seed, open_device, to_numpy

_SMALLEST_SCALE = 1e-30  # Pyro refuses a scale of zero, to which 2⁻ᵇ underflows
_ABSENT_SD = math.exp(ABSENT_LOG_SD)  # a prior equal to the posterior adds nothing to the KL


class PyroEngine:
    def __init__(self, problem: Problem, state: Arrays, context: Context) -> None:
        self._problem, self._device = problem, open_device(context)
        self._x, self._y = self._tensor(problem.x), self._tensor(problem.y)
        self._zero, self._one = self._tensor(np.arange(2))
        prior_sd = self._tensor(problem.network.prior_variances()).sqrt()
        self._absent = None if prior_sd.all() else prior_sd == 0
        self._prior_sds = problem.network.split(prior_sd + (prior_sd == 0) * _ABSENT_SD)
        self._kl_weights = np.maximum(problem.kl_weights(), _SMALLEST_SCALE).tolist()
        with pyro.get_param_store().scope() as self._store:
            self._parameters = pyro.param("posterior", self._tensor(state["parameters"]))
        settings = {"betas": problem.schedule.betas, "eps": ADAM_EPSILON}
        optimizer = PyroOptim(torch.optim.Adam, settings)
        optimizer([self._parameters])  # with no gradient yet, this only creates Adam
        self._adam = optimizer.optim_objs[self._parameters]
        self._moments = {
            "exp_avg": self._tensor(state["first_moment"]),
            "exp_avg_sq": self._tensor(state["second_moment"]),
        }
        elbo = TraceMeanField_ELBO(num_particles=problem.spec.training.particles)
        self._svi = SVI(self._model, self._guide, optimizer, elbo)

    def _tensor(self, values: np.ndarray) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self._device)

    def _layers(self) -> list[tuple[torch.Tensor, torch.Tensor]]:
        weights = pyro.param("posterior")[:, :-1]
        if self._absent is not None:
            weights = torch.where(self._absent, weights.detach(), weights)
        layers = self._problem.network.split(weights)
        return [(mean, log_sd.exp()) for mean, log_sd in layers]

    def _guide(self, rows: torch.Tensor, batch: int) -> None:
        for_weights, for_sigma = self._kl_weights[batch]
        with poutine.scale(scale=for_weights):
            for index, (mean, sd) in enumerate(self._layers()):
                pyro.sample(f"layer{index}", distributions.Normal(mean, sd).to_event(2))
        if self._problem.infers_sigma:
            a, log_t = pyro.param("posterior")[:, -1]
            with poutine.scale(scale=for_sigma):
                pyro.sample("sigma", distributions.LogNormal(a, log_t.exp()))

    def _model(self, rows: torch.Tensor, batch: int) -> None:
        spec, (for_weights, for_sigma) = self._problem.spec, self._kl_weights[batch]
        layers = self._layers()

        def sample(h: torch.Tensor, index: int) -> torch.Tensor:
            prior = distributions.Normal(self._zero, self._prior_sds[index]).to_event(2)
            with poutine.scale(scale=for_weights):
                weights = pyro.sample(f"layer{index}", prior)
            if spec.training.estimator == "bbb":
                return affine(h, weights)
            mean, sd = layers[index]
            spread = (affine(h * h, sd * sd) + VARIANCE_FLOOR).sqrt()
            return affine(h, mean) + spread * torch.randn_like(spread)

        *hidden, last = range(len(layers))
        h = sample(self._problem.network.features(self._x[rows], hidden, sample), last)
        if spec.sigma.value is None:
            with poutine.scale(scale=for_sigma):
                sigma = pyro.sample("sigma", distributions.Gamma(self._one, self._one))
        else:
            sigma = self._one * spec.sigma.value
        with pyro.plate("rows", len(rows)):
            pyro.sample("y", distributions.Normal(h[:, 0], sigma), obs=self._y[rows])

    def run(self, epochs: range) -> np.ndarray:
        schedule = self._problem.schedule
        steps_taken = torch.tensor(float(epochs.start * schedule.batches))
        self._adam.state[self._parameters] = {"step": steps_taken, **self._moments}
        rates = iter(schedule.learning_rates(epochs).tolist())
        losses = np.zeros(len(epochs))
        # Without validation a diverging run gives a NaN loss, which the caller explains.
        with pyro.get_param_store().scope(self._store), pyro.validation_enabled(False):
            for index, epoch in enumerate(epochs):
                torch.manual_seed(derived_seed(self._problem.spec.seed, epoch))
                order = torch.randperm(schedule.rows, device=self._device)
                for batch, rows in enumerate(order.split(schedule.batch_size)):
                    self._adam.param_groups[0]["lr"] = next(rates)
                    losses[index] += self._svi.step(rows, batch)
        return losses

    def state(self) -> Arrays:
        return {
            "parameters": to_numpy(self._parameters),
            "first_moment": to_numpy(self._moments["exp_avg"]),
            "second_moment": to_numpy(self._moments["exp_avg_sq"]),
        }
