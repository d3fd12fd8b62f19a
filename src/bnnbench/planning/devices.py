"""Finding GPUs, and giving each job its own. Snakemake counts them but does not hand them out."""

import logging
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from bnnbench.core.files import supports_locks, try_lock

logger = logging.getLogger(__name__)


def visible_gpus() -> list[str]:
    """Return the GPUs that this process may use, as CUDA_VISIBLE_DEVICES names them."""
    if not shutil.which("nvidia-smi"):
        return []
    listed = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout
    present = [line for line in listed.splitlines() if line.startswith("GPU ")]
    allowed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if allowed is None or not present:
        return [str(index) for index in range(len(present))]
    names = [name.strip() for name in allowed.split(",") if name.strip()]
    return names[: names.index("-1")] if "-1" in names else names  # CUDA stops reading at -1


@cache
def usable_gpus() -> list[str]:
    """Return the visible GPUs, if PyTorch can use them. Another process pays for the import."""
    gpus = visible_gpus()
    if not gpus:
        return []
    probe = "import torch; torch.ones(1, device='cuda').add(1).item()"
    result = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True)
    if result.returncode == 0:
        return gpus
    logger.warning(
        "This machine has a GPU, but PyTorch cannot use it (%s). Install a build of torch that "
        "matches the driver, or set `device: cpu` to silence this.",
        (result.stderr.strip().splitlines() or ["no message"])[-1],
    )
    return []


@contextmanager
def claim_gpu(locks: Path, jobs_per_gpu: int) -> Iterator[str]:
    """Wait for a place on a GPU and hide the others. Call this before CUDA is first used."""
    if not supports_locks(locks):  # the GPUs are this machine's, so its own disk will do
        locks = Path(tempfile.gettempdir(), f"bnnbench-gpus-{os.getuid()}")
    # Every GPU gets a first job before any gets a second.
    places = [(gpu, place) for place in range(jobs_per_gpu) for gpu in visible_gpus() or ["0"]]
    while True:
        for gpu, place in places:
            name = f"gpu-{socket.gethostname()}-{gpu.replace('/', '-')}-{place}.lock"
            if lock := try_lock(locks / name):
                with lock:
                    os.environ["CUDA_VISIBLE_DEVICES"] = gpu
                    yield gpu
                return
        time.sleep(0.5)
