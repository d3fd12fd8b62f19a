"""A training job's checkpoints, progress lines and response to being told to stop."""

import json
import logging
import signal
import socket
import time
from collections.abc import Callable
from contextlib import suppress
from types import FrameType
from typing import Any, Self

from bnnbench.core.arrays import Arrays
from bnnbench.core.context import Monitor
from bnnbench.core.errors import Stopped, StoreError
from bnnbench.core.files import write_atomically
from bnnbench.core.wording import duration
from bnnbench.store.checkpoints import Checkpoint, read_checkpoint, write_checkpoint
from bnnbench.store.folder import ResultsFolder

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_PROGRESS = 10


class JobMonitor(Monitor):
    def __init__(
        self,
        folder: ResultsFolder,
        stem: str,
        checkpoint_seconds: float,
        unit: str,
        before_saving: Callable[[], object] = lambda: None,
    ) -> None:
        self._unit, self._before_saving = unit, before_saving
        self._checkpoint, self._progress = folder.checkpoint(stem), folder.progress(stem)
        self._checkpoint_seconds = checkpoint_seconds
        self._started = self._saved = time.monotonic()
        self._shown = -float("inf")
        self.earlier_seconds = 0.0  # of attempts that were stopped
        self._first_report: tuple[int, float] | None = None
        self._stop_signal: int | None = None
        self._replaced_handlers: dict[int, Any] = {}

    @property
    def seconds(self) -> float:
        """The time spent on this run, in earlier attempts too."""
        return self.earlier_seconds + time.monotonic() - self._started

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        for number, handler in self._replaced_handlers.items():
            signal.signal(number, handler)

    def _stop_at_next_report(self, number: int, _: FrameType | None) -> None:
        if number == self._stop_signal == signal.SIGINT:  # a second Ctrl-C does not wait
            raise Stopped(number)
        self._stop_signal = number

    def resume(self) -> Arrays | None:
        """Return the checkpoint, if any. From now on, SIGTERM and Ctrl-C wait for a new one.

        A method that keeps none is left to SIGTERM's default. A handler in Python would wait for
        compiled code to return, and what it raises is lost inside a finaliser or a bare `except`.
        """
        for number in {signal.SIGTERM, signal.SIGINT} - set(self._replaced_handlers):
            self._replaced_handlers[number] = signal.signal(number, self._stop_at_next_report)
        checkpoint = read_checkpoint(self._checkpoint)
        if checkpoint is None:
            return None
        logger.info("resuming from the checkpoint at %d", checkpoint.done)
        self.earlier_seconds = checkpoint.seconds
        return checkpoint.arrays

    def report(
        self, done: int, total: int, loss: float, snapshot: Callable[[], Arrays] | None = None
    ) -> None:
        now, stop = time.monotonic(), self._stop_signal
        # The last report is saved too if the run was long, since prediction may be.
        last_of_many = done == total and self.seconds > self._checkpoint_seconds
        if snapshot and (stop or last_of_many or now - self._saved >= self._checkpoint_seconds):
            self._save(Checkpoint(snapshot(), done, self.seconds))
        if stop:
            logger.warning("stopped at %d of %d; the same command continues from here", done, total)
            raise Stopped(stop)
        self._first_report = self._first_report or (done, now)
        if now - self._shown >= _SECONDS_BETWEEN_PROGRESS and done > self._first_report[0]:
            pace = (now - self._first_report[1]) / (done - self._first_report[0])
            left = duration(pace * (total - done))
            self._show(f"{self._unit} {done} of {total}, loss {loss:.6g}, {left} left")
            self._shown = now

    def _save(self, checkpoint: Checkpoint) -> None:
        try:
            self._before_saving()
            write_checkpoint(self._checkpoint, checkpoint)
        except StoreError as error:  # there may be room again by the end
            logger.warning("No checkpoint was saved: %s", error)
        self._saved = time.monotonic()

    def _show(self, text: str) -> None:
        logger.info(text)
        with suppress(StoreError):
            write_atomically(
                self._progress, json.dumps({"host": socket.gethostname(), "text": text})
            )

    def finish(self) -> None:
        """Remove the checkpoint and the progress line, once the run is stored."""
        self._checkpoint.unlink(missing_ok=True)
        self._progress.unlink(missing_ok=True)
