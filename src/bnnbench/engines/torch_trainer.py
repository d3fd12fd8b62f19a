"""Minibatch Adam with fixed shapes and fixed addresses, which a CUDA graph can replay.

Whatever changes between steps lives in a tensor on the device, so the host never waits for the
device within a range of epochs. The short last batch is padded and masked.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
import torch

from bnnbench.core.arrays import Arrays
from bnnbench.core.context import Context
from bnnbench.engines.adam import adam_step
from bnnbench.engines.schedule import ADAM_STATE, TrainingProblem
from bnnbench.models.torch_networks import as_inputs
from bnnbench.models.torch_tools import derived_seed, open_device, to_numpy

logger = logging.getLogger(__name__)

Step = Callable[[], None]
_CHECKED_STEPS = 3
_TOLERANCE = 1e-4


def capture(step: Step) -> Step:
    """Record `step` as a CUDA graph, and return its replay."""
    # Libraries allocate their workspaces on first use, which a capture must not include.
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(_CHECKED_STEPS):
            step()
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    # When a capture fails, `graph` leaves its own stream current. The outer block restores ours.
    with torch.cuda.stream(stream), torch.cuda.graph(graph):
        step()
    return graph.replay


def checked_replay(
    step: Step, mutated: Sequence[torch.Tensor], record: Callable[[Step], Step] = capture
) -> Step:
    """Return a replay of `step` if it gives the same numbers, else `step` itself.

    `step` must draw no random numbers and write only to `mutated`, which is left as it was.
    """
    before = [tensor.detach().clone() for tensor in mutated]

    def rewind() -> None:
        for tensor, value in zip(mutated, before, strict=True):
            tensor.detach().copy_(value)

    def outcome(candidate: Step) -> list[torch.Tensor]:
        rewind()
        for _ in range(_CHECKED_STEPS):
            candidate()
        return [t.detach().double() - b.double() for t, b in zip(mutated, before, strict=True)]

    expected = outcome(step)  # a failure here is the step's own, and ends the run
    try:
        replay = record(step)
        pairs = zip(outcome(replay), expected, strict=True)
        if all((got - want).norm() <= _TOLERANCE * want.norm() for got, want in pairs):
            return replay
        logger.warning("The CUDA graph disagrees with eager steps; training eagerly.")
    except Exception as error:  # a user's network may have turned CUDA's error into any other
        logger.warning("The CUDA graph could not be captured (%s); training eagerly.", error)
    finally:
        rewind()
    return step


class ReplayedTrainer(ABC):
    """Adam's state, the batches and the loop over epochs, around a step that may be replayed."""

    def __init__(self, problem: TrainingProblem, state: Arrays, context: Context) -> None:
        self.problem, self.seed = problem, problem.spec.seed
        self.schedule, self.device = schedule, device = problem.schedule, open_device(context)
        self.parameters = self.tensor(state["parameters"])
        self.first_moment = self.tensor(state["first_moment"])
        self.second_moment = self.tensor(state["second_moment"])
        slots = torch.arange(schedule.batches * schedule.batch_size, device=device)
        self.order = torch.zeros_like(slots).view(schedule.batches, -1)
        self.masks = (slots < schedule.rows).float().view(schedule.batches, -1)
        self.batch = torch.zeros(1, dtype=torch.long, device=device)
        self.adam_steps = self.tensor(schedule.adam_steps(range(1))[0])
        self.epoch_loss = torch.zeros((), dtype=torch.float64, device=device)
        self._is_prepared = False
        self.replay: Step | None = None  # not `self.step`: that cycle would keep tensors alive

    @abstractmethod
    def step(self) -> None:
        """Train on batch `self.batch`, add its loss to the epoch's, and move on to the next."""

    @abstractmethod
    def draw_noise(self, generator: torch.Generator) -> None:
        """Draw a step's random numbers, which must happen outside its graph."""

    def tensor(self, values: np.ndarray) -> torch.Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.device)

    def carried(self) -> list[torch.Tensor]:
        """Return the tensors that carry state from one step to the next."""
        moments = (self.first_moment, self.second_moment)
        return [self.parameters, *moments, self.epoch_loss, self.batch]

    def compiled_step(self) -> Step:
        if self.device.type != "cuda":
            return self.step
        return checked_replay(self.step, self.carried())

    def _start_epoch(self, epoch: int, generator: torch.Generator) -> None:
        generator.manual_seed(derived_seed(self.seed, epoch))
        rows = self.schedule.rows
        self.order.view(-1)[:rows] = torch.randperm(rows, generator=generator, device=self.device)
        self.epoch_loss.zero_()

    def run(self, epochs: range) -> np.ndarray:
        generator = torch.Generator(self.device)
        if not self._is_prepared:
            self._start_epoch(epochs.start, generator)
            self.draw_noise(generator)
            step = self.compiled_step()
            self.replay, self._is_prepared = None if step == self.step else step, True
        adam_steps = self.tensor(self.schedule.adam_steps(epochs))
        losses = self.epoch_loss.new_zeros(len(epochs))
        for index, epoch in enumerate(epochs):
            self._start_epoch(epoch, generator)
            self.adam_steps.copy_(adam_steps[index])
            for _ in range(self.schedule.batches):
                self.draw_noise(generator)
                (self.replay or self.step)()
            losses[index] = self.epoch_loss
        return to_numpy(losses)

    def state(self) -> Arrays:
        return {name: to_numpy(getattr(self, name)) for name in ADAM_STATE}


class StaticTrainer(ReplayedTrainer):
    """A trainer whose step differentiates `loss` by autograd."""

    def __init__(
        self, problem: TrainingProblem, state: Arrays, context: Context, noise_shape: Sequence[int]
    ) -> None:
        super().__init__(problem, state, context)
        self.parameters.requires_grad_()
        self.x, self.y = (as_inputs(v, self.device, torch.float32) for v in (problem.x, problem.y))
        self.noise = torch.zeros(noise_shape, device=self.device)

    @abstractmethod
    def loss(self, rows: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        """Return the loss of one batch, from `self.parameters` and `self.noise`."""

    def draw_noise(self, generator: torch.Generator) -> None:
        self.noise.normal_(generator=generator)

    def for_batch(self, table: torch.Tensor) -> torch.Tensor:
        return table.index_select(0, self.batch)[0]

    def step(self) -> None:
        loss = self.loss(self.for_batch(self.order), self.for_batch(self.masks))
        (gradient,) = torch.autograd.grad(loss, self.parameters)
        with torch.no_grad():
            size, epsilon = self.for_batch(self.adam_steps)
            moments = (self.first_moment, self.second_moment)
            adam_step(self.parameters, moments, gradient, size, epsilon, self.schedule.betas)
            self.epoch_loss += loss
            self.batch.add_(1).remainder_(self.schedule.batches)
