"""Methods that train networks side by side: four kinds of ensemble, and dropout.

Each is a `Recipe` for the objective in `engines.ensembles.problem`.

Dropout and deep ensembles start from N(0, 1 / (fan-in + 1)). A deep ensemble's variance is at least
10⁻⁶, which suits standardised targets. Members share one shuffle, but each reads the rows at its
own offset. They share no unknown but a Gaussian's σ, so a likelihood that has another, such as
`student-t`, is refused.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Literal

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.specs import RunSpec, Size, SyntheticDataset
from bnnbench.core.splits import Split
from bnnbench.core.support import REAL, Support
from bnnbench.distributions.base import Predictive
from bnnbench.distributions.draws import Draws
from bnnbench.engines.choice import choose
from bnnbench.engines.ensembles import ENGINES
from bnnbench.engines.ensembles.one_at_a_time import OneAtATime, fits_batched
from bnnbench.engines.ensembles.problem import PREDICTION_MASKS, EnsembleProblem, Recipe
from bnnbench.engines.schedule import Trainer
from bnnbench.methods.context import FitContext, setting
from bnnbench.methods.costs import Cost, network_cost
from bnnbench.methods.ensemble_stages import FEWEST_ROWS, StagedTrainer, candidate, hold_out
from bnnbench.methods.epochs import fit_in_epochs
from bnnbench.methods.posterior import LikelihoodSetting, WithLikelihood, some_draws
from bnnbench.methods.runner import Predictor
from bnnbench.models.evaluation import evaluator
from bnnbench.models.likelihoods import LIKELIHOODS, Heteroscedastic, Likelihood
from bnnbench.models.networks import Network, affine

DROPOUT_RATES = (0.005, 0.01, 0.05, 0.1, 0.2)
_FIRST_SIGMA = 0.1  # of the targets' SD: low, since units that a strong penalty kills stay dead


def make_trainer(problem: EnsembleProblem, state: Arrays, context: FitContext) -> Trainer:
    """Build the engine that suits a problem. Its networks take turns if they are too large."""
    if not fits_batched(problem):
        return OneAtATime(problem, state, partial(make_trainer, context=context))
    return choose(ENGINES, problem.spec, context.device).load("trainer")(problem, state, context)


def _out_of_reach(likelihood: Likelihood) -> str | None:
    """Name an unknown that an ensemble cannot fit, which is any but the σ of least squares."""
    nouns = [unknown.noun for unknown in likelihood.unknowns.values()]
    return nouns[-1] if nouns and not likelihood.is_least_squares else None


class _SideBySide(WithLikelihood, ABC):
    reads: ClassVar[tuple[str, ...]] = ("architecture", "sigma", "prior", "training", "evaluation")
    tasks: ClassVar[tuple[str, ...]] = ("regression", "classes")
    engines = ENGINES
    uses_gpu = True
    temperature = 1.0

    @abstractmethod
    def recipe(self) -> Recipe: ...

    def _has_trial(self, spec: RunSpec) -> bool:
        """Whether anything is left to be fitted on held-out rows."""
        return self.noise_model(spec).sigma is None or len(self.recipe().dropout_rates) > 1

    def objection(self, spec: RunSpec) -> str | None:
        is_tiny = isinstance(spec.dataset, SyntheticDataset) and spec.dataset.n_train < FEWEST_ROWS
        if is_tiny and self._has_trial(spec):
            return (
                "An inferred σ or a tuned dropout_rate is fitted on held-out rows, which needs "
                f"{FEWEST_ROWS} training rows. Give it a number, or raise n_train."
            )
        return None

    def cost(self, spec: RunSpec, size: Size) -> Cost:
        cost = network_cost(spec, size, self.recipe().members, self.noise_model(spec).outputs)
        rows = min(spec.training.batch_size, size.train_rows)
        # `native` pads a deep network's batch to blocks of 64 rows.
        padded = rows + -rows % 64 * (spec.architecture.depth > 1)
        return cost._replace(step_multiplications=cost.step_multiplications * padded // rows)

    def problem(
        self, x: np.ndarray, y: np.ndarray, spec: RunSpec, support: Support = REAL
    ) -> EnsembleProblem:
        """Return the objective on these rows, with a first guess at any inferred σ."""
        recipe, likelihood = self.recipe(), self.noise_model(spec, self.measured(y, support))
        sigma = likelihood.sigma or _FIRST_SIGMA * float(y.std()) or _FIRST_SIGMA
        return EnsembleProblem(
            *(x, y, spec, likelihood, self.temperature),
            recipe=recipe,
            penalty_sigmas=np.full(len(recipe.dropout_rates), sigma),
            dropout_rates=np.array(recipe.dropout_rates),
        )

    def fit(self, x: np.ndarray, y: np.ndarray, context: FitContext) -> None:
        spec, support = context.spec, context.target.support
        measured, problem = self.measured(y, support), self.problem(x, y, spec, support)
        parts = hold_out(Split(x, y), context) if self._has_trial(spec) else None

        def predictor(draws: int, state: Arrays) -> Predictor:
            return self._predictor(state | measured, context, draws)

        make_engine = partial(make_trainer, context=context)
        state, self.curves = fit_in_epochs(
            partial(StagedTrainer, problem, parts, make_engine, predictor),
            lambda state: predictor(spec.evaluation.curve_draws, candidate(problem, state)),
            Split(x, y),
            context,
            epochs=spec.training.epochs * (2 if parts else 1),
        )
        self.restore(candidate(problem, state) | measured, context)

    def _predictor(self, state: Arrays, context: FitContext, draws: int) -> Predictor:
        """Predict with one component for each member, however many draws are asked for."""
        likelihood = self.noise_model(context.spec, state).given(sigma=float(state.get("sigma", 0)))
        network = Network.of(context.spec, context.inputs, likelihood.outputs)
        outputs = evaluator(network, state["parameters"], context)
        return lambda x, first_row: likelihood.predictive(outputs(x))

    def predict(self, x: np.ndarray) -> Predictive:
        return self._predict(x, 0)

    def _networks(
        self, state: Arrays, context: FitContext, n: int, seed: int
    ) -> Iterable[np.ndarray]:
        """Return the weights of up to n networks that are each a draw."""
        return state["parameters"][some_draws(len(state["parameters"]), n, seed)]

    def sample_distributions(self, x: np.ndarray, n: int, seed: int) -> Iterator[Predictive]:
        state, context = self._state, self._context
        for weights in self._networks(state, context, n, seed):
            yield _SideBySide._predictor(self, state | {"parameters": weights[None]}, context, 1)(
                x, 0
            )

    def state(self) -> Arrays:
        return self._state

    def restore(self, state: Arrays, context: FitContext) -> None:
        self._state, self._context = state, context
        self._predict = self._predictor(state, context, context.spec.evaluation.draws)

    def summary(self) -> dict[str, float]:
        found: dict[str, float] = {}
        if "sigma" in self._state:
            found |= {"sigma": float(self._state["sigma"]), "sigma_sd": 0.0}
        if "dropout_rate" in self._state:
            found["chosen_dropout_rate"] = float(self._state["dropout_rate"])
        return found


@dataclass
class Unconstrained(LikelihoodSetting, _SideBySide):
    """Members with no penalty. The prior only draws their starting weights."""

    members: int = setting(5, gt=0, le=10_000)
    beta: float = setting(0.0, ge=0, le=1)

    nested = "members"  # a smaller ensemble is the first members of a larger one

    def recipe(self) -> Recipe:
        return Recipe(self.members)

    def noise_model(self, spec: RunSpec, state: Arrays | None = None) -> Likelihood:
        return super().noise_model(spec, state).given(beta=self.beta)

    def objection(self, spec: RunSpec) -> str | None:
        if unknown := _out_of_reach(LIKELIHOODS[self.likelihood]()):
            allowed = ", ".join(n for n, kind in LIKELIHOODS.items() if not _out_of_reach(kind()))
            return (
                f"likelihood = {self.likelihood!r} needs its {unknown} inferred, as mclmc, nuts "
                f"and mfvi do. Allowed: {allowed}."
            )
        if self.beta and not LIKELIHOODS[self.likelihood].takes("beta"):
            return "`beta` weighs each row by its own variance. Add likelihood: heteroscedastic."
        return super().objection(spec) or _SideBySide.objection(self, spec)


@dataclass
class Regularized(Unconstrained):
    """Members that are each a MAP estimate."""

    # As the formula of Pearce et al. (2020) has it, or as their code does.
    anchoring: Literal["formula", "code"] = "formula"
    temperature: float = setting(1.0, gt=0, le=1e6)

    def recipe(self) -> Recipe:
        as_code = self.anchoring == "code"
        return Recipe(self.members, "zero", "anchor" if as_code else "prior", per_batch=as_code)


@dataclass
class Anchored(Regularized):
    """Members that are each regularised toward a draw from the prior (Pearce et al. 2020)."""

    def recipe(self) -> Recipe:
        return replace(super().recipe(), pull="anchor")

    def objection(self, spec: RunSpec) -> str | None:
        if self.members == 1:
            return (
                "members = 1 has no spread to measure. Use at least 2, or the method regularized."
            )
        return super().objection(spec)


@dataclass
class DeepEnsemble(_SideBySide):
    """Members that predict a mean and a variance, unpenalised (Lakshminarayanan et al. 2017)."""

    members: int = setting(5, gt=0, le=10_000)
    beta: float = setting(0.0, ge=0, le=1)

    reads = ("architecture", "sigma", "training", "evaluation")

    def recipe(self) -> Recipe:
        return Recipe(self.members, start="fan-in")

    def noise_model(self, spec: RunSpec, state: Arrays | None = None) -> Likelihood:
        usual = super().noise_model(spec, state)
        return Heteroscedastic(beta=self.beta) if usual.takes("sigma") else usual

    def objection(self, spec: RunSpec) -> str | None:
        if spec.sigma.value is not None:
            return f"sigmas = {spec.sigma}, but it predicts a σ for each point. Allowed: inferred."
        return None


@dataclass
class Dropout(_SideBySide):
    """One regularized network, with dropout kept on when predicting (Gal and Ghahramani 2016)."""

    dropout_rate: float | Literal["tuned"] | None = setting("tuned", gt=0, lt=1)

    def recipe(self) -> Recipe:
        rate = self.dropout_rate
        rates = (rate,) if isinstance(rate, float) else DROPOUT_RATES
        return Recipe(pull="zero", start="fan-in", dropout_rates=rates)

    def objection(self, spec: RunSpec) -> str | None:
        if spec.architecture.depth and not spec.architecture.name:
            return super().objection(spec)
        why = "is no perceptron, so it cannot tell which" if spec.architecture.name else "has no"
        return (
            f"architectures = '{spec.architecture}' {why} hidden units to drop. Use one such as "
            "1x50."
        )

    def _networks(
        self, state: Arrays, context: FitContext, n: int, seed: int
    ) -> Iterator[np.ndarray]:
        network, rate = self.network_for(context.spec, context.inputs), float(state["dropout_rate"])
        random = np.random.default_rng([seed, PREDICTION_MASKS])
        for _ in range(n):
            weights = state["parameters"][0].copy()
            for layer in network.split(weights)[1:]:
                layer[:-1] *= (random.random((len(layer) - 1, 1)) > rate) / (1 - rate)
            yield weights

    def _predictor(self, state: Arrays, context: FitContext, draws: int) -> Predictor:
        """Predict from dropout masks. A draw has one mask for all rows, on the earlier layers.

        Under least squares the last hidden layer needs no draws: given its activations h and the
        output's weights w, f has the mean w·h + b and the variance Σ w² h² rate / (1 − rate).
        """
        if not self.noise_model(context.spec).is_least_squares:
            thinned = np.array(list(self._networks(state, context, draws, context.seed)))
            return super()._predictor(state | {"parameters": thinned}, context, draws)
        network, rate = Network.of(context.spec, context.inputs), float(state["dropout_rate"])
        first, *middle, last = network.split(state["parameters"][0])

        def predict(x: np.ndarray, first_row: int) -> Draws:
            random = np.random.default_rng([context.seed, PREDICTION_MASKS])
            means, variances = [], []
            for _ in range(draws if middle else 1):
                thinned = [layer.copy() for layer in middle]
                for layer in thinned:
                    layer[:-1] *= (random.random((len(layer) - 1, 1)) > rate) / (1 - rate)
                h = network.features(x.astype(first.dtype), [first, *thinned])
                means.append(affine(h, last)[:, 0])
                variances.append(h**2 @ last[:-1, 0] ** 2 * (rate / (1 - rate)))
            return Draws(np.array(means), np.array(variances), float(state["sigma"]) ** 2)

        return predict
