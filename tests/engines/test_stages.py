"""The checkpointed loop."""

import numpy as np

from bnnbench.engines.stages import Stage, run_stages
from tests.methods.contract import Recorder


class Watcher(Recorder):
    def __init__(self, saved=None):
        super().__init__(saved)
        self.progress = []

    def report(self, done, total, loss, snapshot=None):
        super().report(done, total, loss, snapshot)
        self.progress.append((done, total))


def writing(first, steps, counts=True):
    """Return a stage that appends the numbers from `first` on to a list, two at a time."""

    def run(state, done):
        for start in range(done, steps, 2):
            stop = min(start + 2, steps)
            state.extend(range(first + start, first + stop))
            yield stop, 0.0

    return Stage(steps, run, counts)


def run(monitor):
    stages = [writing(10, 3, counts=False), writing(20, 0), writing(30, 4), writing(40, 1)]
    return run_stages(
        stages,
        lambda saved: saved["written"].tolist() if saved else [],
        lambda state: {"written": np.array(state)},
        monitor,
    )


def test_each_step_is_taken_once_wherever_a_fit_resumes():
    first, expected = Watcher(), [10, 11, 12, 30, 31, 32, 33, 40]
    assert run(first) == expected
    assert first.progress == [(0, 5), (0, 5), (2, 5), (4, 5), (5, 5)]
    for index, snapshot in enumerate(first.snapshots):
        assert run(resumed := Watcher(snapshot)) == expected
        assert resumed.progress == first.progress[index + 1 :]
