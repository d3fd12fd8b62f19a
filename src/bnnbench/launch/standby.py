"""A process that has loaded Snakemake, and forks an invocation whenever it is asked.

Loading takes seconds, which is much of a small comparison. This way it happens once, beside other
work. Each line of the process's input is an invocation, and each line of its output an exit status.
"""

import gc
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack, suppress
from typing import IO, Self, cast

from bnnbench.core.digests import PACKAGE


def _invoke(order: str) -> None:
    from snakemake.cli import main

    sys.argv[1:], environment = json.loads(order)
    os.environ.update(environment)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    try:
        main()
    finally:  # its scheduler leaves timers, which would hold up the exit for a second
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer):
                thread.cancel()
    sys.exit()


def serve() -> None:
    """Load Snakemake and its plugins, and run the invocations that come until the input ends."""
    gc.disable()
    from snakemake.cli import get_argument_parser

    get_argument_parser()
    gc.freeze()
    gc.enable()
    for order in sys.stdin:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # it must outlive the jobs, to answer
        if not (child := os.fork()):
            _invoke(order)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


class Standby(ExitStack):
    """A process with Snakemake loaded. It has its own group, and lasts for a `with` block."""

    def __enter__(self) -> Self:
        self._log = self.enter_context(tempfile.TemporaryFile("a+", errors="replace"))
        # It runs this very code, whatever is installed, and loads what the Snakefile will need.
        program = (
            f"import sys; sys.path.insert(0, {str(PACKAGE.parent)!r}); "
            f"import bnnbench.cli.workflow, bnnbench.planning.planner, {__name__} as standby; "
            "del sys.path[0]; standby.serve()"
        )
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            bufsize=0,
            process_group=0,
        )
        self.enter_context(self._process)
        self.callback(self.stop)
        return self

    def invoke(self, options: list[str]) -> str | None:
        """Run Snakemake with these options. If it fails, return all that it wrote."""
        orders, answers = cast(tuple[IO[bytes], ...], (self._process.stdin, self._process.stdout))
        with suppress(BrokenPipeError):
            orders.write(f"{json.dumps([options, dict(os.environ)])}\n".encode())
        if answers.readline() == b"0\n":
            self._log.truncate(0)
            return None
        self._log.seek(0)
        return self._log.read()

    def stop(self, *_: object) -> None:
        """End Snakemake and its jobs, which save checkpoints."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGTERM)
