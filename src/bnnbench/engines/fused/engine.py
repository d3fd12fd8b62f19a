"""The `fused` engine: the kernels of a step, in order, replayed as a graph."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import torch
import triton

from bnnbench.core.arrays import Arrays
from bnnbench.core.context import Context
from bnnbench.core.errors import UserError
from bnnbench.engines.fused import hidden, layout, output, update
from bnnbench.engines.mean_field.problem import MeanFieldProblem
from bnnbench.engines.torch_trainer import ReplayedTrainer, Step
from bnnbench.models.torch_tools import derived_seed, open_device

_LEAST_CAPABILITY = (8, 0)  # the first with TF32
_NOISE_STREAM = 1  # apart from the shuffling's


class Launch(NamedTuple):
    kernel: Any
    grid: tuple[int, ...]
    sizes: dict[str, Any]
    arguments: tuple[Any, ...]

    def __call__(self, only_compile: bool = False) -> Any:
        options = {"grid": self.grid, "warmup": only_compile, "enable_fp_fusion": True}
        return self.kernel.run(*self.arguments, **self.sizes, **options)


def _require_gpu(device: torch.device) -> None:
    if triton.knobs.runtime.interpret:
        return
    if device.type != "cuda" or torch.cuda.get_device_capability(device) < _LEAST_CAPABILITY:
        found = torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU"
        raise UserError(
            "training.engine = 'fused' needs an NVIDIA GPU of compute capability 8.0 or later, "
            f"and this run is on {found}. Set training.engine to auto."
        )


class FusedMeanField(ReplayedTrainer):
    def __init__(self, problem: MeanFieldProblem, state: Arrays, context: Context) -> None:
        _require_gpu(device := open_device(context))
        super().__init__(problem, state, context)
        shapes = problem.network.shapes
        # With at most one hidden layer nothing is sampled.
        self.particles = problem.spec.training.particles if len(shapes) > 2 else 1
        self.rows = layout.padded(self.particles * self.schedule.batch_size)
        self.layers = [
            layout.LayerBuffers(*shape, self.rows, index == len(shapes) - 1, device)
            for index, shape in enumerate(shapes)
        ]
        self.epoch_key = torch.zeros_like(self.batch)
        self._misfits = layout.zeros(device, self.layers[-1].parts)
        self._sigma = {"count": self.parameters.shape[1], "is_inferred": problem.infers_sigma}
        self.launches = [*self._passes(problem), *self._updates(problem)]

    def tensor(self, values: Any) -> torch.Tensor:
        """Kernels take no strides, and a user's array may be in column order."""
        return super().tensor(values).contiguous()

    def _passes(self, problem: MeanFieldProblem) -> list[Launch]:
        first, last, features = self.layers[0], self.layers[-1], problem.x.shape[1]
        targets = layout.zeros(self.device, 2, self.rows)
        data = (self.tensor(problem.x), self.tensor(problem.y), self.order, self.masks, self.batch)
        sizes = {"batch_size": self.schedule.batch_size, "particles": self.particles}
        sizes |= {"rows": self.rows, "features": features, "tile_rows": 64, "tile_in": 16}
        grid: tuple[int, ...] = self.rows // 64, triton.cdiv(features, 16)
        launches = [Launch(update.gather, grid, sizes, (*data, first.inputs, targets))]
        pairs = list(pairwise(self.layers))
        for index, (layer, above) in enumerate(pairs):
            arguments: tuple[Any, ...] = (layer.inputs, layer.by_unit, above.inputs)
            arguments += (self.epoch_key, self.batch, index, above is not last)
            launches.append(Launch(hidden.forward, *layer.for_forward(), arguments))
        grid, sizes = last.for_output()
        arguments = (last.inputs, last.by_unit, targets, self.parameters[0, -1:], last.partials)
        sizes |= self._sigma | {"is_hidden": bool(pairs)}
        launches.append(Launch(output.output, grid, sizes, (*arguments, self._misfits)))
        for layer, above in reversed(pairs):  # `backward` comes second, as it overwrites the inputs
            arguments = (layer.inputs, above.inputs, layer.partials)
            launches.append(Launch(hidden.weight_gradients, *layer.for_weights(), arguments))
            if layer is not first:
                arguments = (layer.inputs, layer.by_input, above.inputs)
                launches.append(Launch(hidden.backward, *layer.for_backward(), arguments))
        return launches

    def _updates(self, problem: MeanFieldProblem) -> list[Launch]:
        adam = (self.parameters, self.first_moment, self.second_moment, self.adam_steps)
        shared = (*adam, self.tensor(problem.kl_weights()), self.batch)
        precisions, launches = self.tensor(problem.prior_precisions()), []
        # A term of the KL for each program, and then its constant. Each layer's are aligned alike.
        lengths = [layout.padded(math.prod(layer.for_update()[0])) for layer in self.layers]
        kl_terms = layout.zeros(self.device, sum(lengths) + 1)
        kl_terms[-1] = problem.kl_constant()
        offset = 0
        for layer, terms in zip(self.layers, kl_terms[:-1].split(lengths), strict=True):
            grid, sizes = layer.for_update()
            sizes |= {"count": self._sigma["count"], "parts": layer.parts}
            own = (layer.partials, terms, layer.by_unit, layer.by_input, offset)
            launches.append(Launch(update.update, grid, sizes, (*shared, precisions, *own)))
            offset += layer.fan_in * layer.fan_out
        sizes = self._sigma | {"misfit_count": len(self._misfits), "kl_count": len(kl_terms)}
        sizes |= {"train_rows": self.schedule.rows, "batch_size": self.schedule.batch_size}
        arguments = (*shared, self._misfits, kl_terms, self.epoch_loss)
        return [*launches, Launch(update.finish, (1,), sizes, arguments)]

    def copying(self) -> list[Launch]:
        """Return the launches that first copy the weights, bit for bit as each step will."""
        updates = (launch for launch in self.launches if launch.kernel is update.update)
        return [launch._replace(sizes=launch.sizes | {"parts": 0}) for launch in updates]

    def compiled_step(self) -> Step:
        for launch in self.copying():
            launch()
        return super().compiled_step()

    def carried(self) -> list[torch.Tensor]:
        copies = (copy for layer in self.layers for copy in (layer.by_unit, layer.by_input))
        return [*super().carried(), *copies]

    def _start_epoch(self, epoch: int, generator: torch.Generator) -> None:
        super()._start_epoch(epoch, generator)
        self.epoch_key.fill_(derived_seed(self.seed, epoch, _NOISE_STREAM))

    def draw_noise(self, generator: torch.Generator) -> None:
        """`forward` makes its own, from the epoch's key, the batch and the layer."""

    def step(self) -> None:
        for launch in self.launches:
            launch()
