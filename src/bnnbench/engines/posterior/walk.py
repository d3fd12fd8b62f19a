"""What algorithms over a potential share: batches, random numbers, Adam and checkpoints.

An algorithm is a list of stages that change a state. Its steps use only what NumPy and PyTorch have
in common, so each is written once for both engines. The host seldom waits for a device.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.context import Monitor
from bnnbench.core.errors import DivergedError
from bnnbench.engines.adam import Betas, adam_step, step_factors
from bnnbench.engines.posterior import Potential
from bnnbench.engines.stages import Progress, Stage, run_stages
from bnnbench.models.networks import Array

STRETCH = 200  # the steps between two reports
_BATCHES, _NOISE = 11, 12  # each use of the seed has a stream of its own
_LARGEST_RATE = 0.1  # in prior SDs

# It has `positions`, as (chains, coordinates). All are the engine's arrays but any `draws`, which
# could be too large for a device.
State = dict[str, Array]
Step = Callable[[State, int], None]  # is given the step's number within its stage


def batches(pool: np.ndarray, size: int, count: int, random: np.random.Generator) -> np.ndarray:
    """Draw (count, size) rows. None comes again before all have come, so errors partly cancel."""
    size = min(size, len(pool))
    if (wanted := size * count) <= len(pool):
        return random.choice(pool, (count, size), replace=False)
    passes = random.permuted(np.tile(pool, (math.ceil(wanted / len(pool)), 1)), axis=1)
    return passes.ravel()[:wanted].reshape(count, size)


class Walk:
    """Makes the stages of one fit, and runs them."""

    noise: Callable[[Array], Array]  # within a step: standard normals, shaped like an array

    def __init__(
        self, potential: Potential, batch_size: int, draw: Callable[..., np.ndarray] = batches
    ) -> None:
        self.potential, self.posterior = potential, potential.posterior
        self.batch_size, self._draw = batch_size, draw
        self.weights = slice(len(self.posterior.prior_sds))  # of a position; unknowns follow
        self._stages, self._loss = 0, math.nan
        self._rows: Array = None
        self._values: Array = None

    def gradient(self, positions: Array) -> Array:
        """Within a step, return the gradient of U as that step's batch estimates it."""
        self._values, gradients = self.potential.with_gradients(positions, self._rows)
        return gradients

    def loss(self, values: Array, *others: Array) -> float:
        """Return the chains' mean U for one row, unless it or any other number has overflowed."""
        self._loss = float(values.mean()) / len(self.posterior.y)
        if not math.isfinite(self._loss + sum(float(each.sum()) for each in others)):
            raise DivergedError(
                "the loss is not finite. Lower any learning_rate or step_size of the method, or "
                "raise σ if it is tiny beside the targets. The prior and the temperature must "
                "suit the scale of the data too."
            )
        return self._loss

    def once(self, task: Callable[[State], None]) -> Stage[State]:
        """Return a stage that does one thing between two others."""

        def run(state: State, done: int) -> Progress:
            task(state)
            yield 1, self._loss

        return Stage(1, run, counts=False)

    def stage(self, step: Step, steps: int, pool: np.ndarray | None = None) -> Stage[State]:
        """Return so many steps, on batches from a pool of rows, with their own random numbers."""
        self._stages += 1
        seeds = self.posterior.spec.seed, self._stages
        rows = np.arange(len(self.posterior.y)) if pool is None else pool

        def run(state: State, done: int) -> Progress:
            for start in range(done, steps, STRETCH):
                stretch = range(start, min(start + STRETCH, steps))
                random = np.random.default_rng([_BATCHES, *seeds, start])
                every = self._draw(rows, self.batch_size, len(stretch), random)
                self.noise = self.potential.normals(_NOISE, *seeds, start)
                for number, batch in zip(stretch, self.potential.array(every), strict=True):
                    self._rows = batch
                    step(state, number)
                yield stretch.stop, self.loss(self._values, state["positions"])

        return Stage(steps, run)

    def optimise(
        self,
        steps: int,
        learning_rate: float,
        pool: np.ndarray | None = None,
        adjust: Callable[[State, Array], Array] = lambda state, gradients: gradients,
        *,
        betas: Betas = (0.9, 0.99),
        decay: tuple[float, float] = (0.5, 0.0),
        fits_unknowns: bool = False,
    ) -> Stage[State]:
        """Return a stage of Adam, which leaves each gradient's recent mean square as `squares`.

        The rate is in the weights' own units. `decay` is the share of the steps after which it
        falls, and the share of it that is left at the end. By default σ stays as it is: at the
        joint mode, a network fits a small table's noise and σ is near 0.
        """
        by_weight = self.posterior.in_prior_sds(learning_rate, _LARGEST_RATE)
        by_unknown = [learning_rate * fits_unknowns] * len(self.posterior.unknowns)
        rates, (start, left) = self.potential.array(np.append(by_weight, by_unknown)), decay

        def step(state: State, number: int) -> None:
            gradients = adjust(state, self.gradient(state["positions"]))
            if number == 0:
                state["momenta"], state["squares"] = 0 * gradients, 0 * gradients
            share = min(1, left + (1 - left) * (1 - number / steps) / (1 - start))
            size, epsilon = step_factors(share, number, betas)
            moments = state["momenta"], state["squares"]
            adam_step(state["positions"], moments, gradients, size * rates, epsilon, betas)
            if number == steps - 1:
                state["squares"] /= 1 - betas[1] ** steps

        return self.stage(step, steps, pool)

    def arrays(self, state: State) -> Arrays:
        """Return a state as NumPy arrays."""
        return {n: v if n == "draws" else self.potential.numpy(v) for n, v in state.items()}

    def run(self, first: Arrays, stages: Sequence[Stage[State]], monitor: Monitor) -> Arrays:
        """Return the state after the stages, from `first` or from a checkpoint."""

        def load(saved: Arrays | None) -> State:
            every = (saved or first).items()
            return {n: v.copy() if n == "draws" else self.potential.array(v) for n, v in every}

        return self.arrays(run_stages(stages, load, self.arrays, monitor))
