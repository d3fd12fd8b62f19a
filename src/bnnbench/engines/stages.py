"""The checkpointed loop under every fit that takes steps.

A fit is a list of stages that change one state. Whenever a stage yields, its progress is shown, and
the state may be saved, so that a run which is stopped continues from there.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Generic, TypeVar

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.context import Monitor

S = TypeVar("S")
Progress = Iterator[tuple[int, float]]  # how many of a stage's steps are done, and the latest loss


@dataclass(frozen=True)
class Stage(Generic[S]):
    steps: int
    run: Callable[[S, int], Progress]  # is given the state, and the steps that are already done
    counts: bool = True  # toward the progress that is shown; not if its steps are far cheaper


def run_stages(
    stages: Sequence[Stage[S]],
    load: Callable[[Arrays | None], S],
    save: Callable[[S], Arrays],
    monitor: Monitor,
) -> S:
    """Run what is left of the stages, and return the final state.

    `save` turns a state into arrays. `load` turns those back, and is given None for a new fit.
    """
    saved = monitor.resume()
    first, done = saved.pop("stage_and_step").tolist() if saved else (0, 0)
    state = load(saved or None)
    before = [0, *accumulate(stage.steps * stage.counts for stage in stages)]

    def snapshot() -> Arrays:
        return save(state) | {"stage_and_step": np.array([index, done])}

    for index, stage in enumerate(stages[first:], first):
        start = done if index == first else 0
        for done, loss in stage.run(state, start) if start < stage.steps else ():
            monitor.report(before[index] + done * stage.counts, before[-1], loss, snapshot)
    return state
