"""Replaying a training step as a CUDA graph, once the graph has proved itself."""

import logging
from collections.abc import Callable, Sequence

import torch

logger = logging.getLogger(__name__)

Step = Callable[[], None]
_CHECKED_STEPS = 3
_TOLERANCE = 1e-4


def capture(step: Step) -> Step:
    # Libraries allocate their workspaces on first use, which a capture must not include.
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(_CHECKED_STEPS):
            step()
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def checked_replay(
    step: Step, mutated: Sequence[torch.Tensor], record: Callable[[Step], Step] = capture
) -> Step:
    """A replay of `step` if it gives the same numbers, else `step` itself.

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

    try:
        expected = outcome(step)
        replay = record(step)
        pairs = zip(outcome(replay), expected, strict=True)
        if all((got - want).norm() <= _TOLERANCE * want.norm() for got, want in pairs):
            return replay
        logger.warning("The CUDA graph disagrees with eager steps; training eagerly.")
    except RuntimeError as error:
        logger.warning("The CUDA graph could not be captured (%s); training eagerly.", error)
    finally:
        rewind()
    return step
