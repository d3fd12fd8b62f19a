"""The device that a job ends up on."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from bnnbench.core.errors import UserError
from bnnbench.devices import claim_gpu, usable_gpus
from bnnbench.store.folder import ResultsFolder

logger = logging.getLogger(__name__)


def _on_node(wanted: str) -> str:
    """On a cluster only the job itself can see whether there is a GPU."""
    if wanted == "cpu" or usable_gpus():
        return "cpu" if wanted == "cpu" else "cuda"
    if wanted == "cuda":
        raise UserError(
            "device is 'cuda', but this node has no GPU that PyTorch can use. Choose a partition "
            "with GPUs, or set `device: cpu`."
        )
    logger.warning("This node has no usable GPU, so the run uses the CPU.")
    return "cpu"


@contextmanager
def claimed_device(folder: ResultsFolder, wanted: str, jobs_per_gpu: int) -> Iterator[str]:
    """`jobs_per_gpu` is 0 when a cluster's scheduler, not this job, picks the GPU."""
    if jobs_per_gpu and wanted == "cuda":
        with claim_gpu(folder.state / "gpus", jobs_per_gpu) as gpu:
            logger.info("using GPU %s", gpu)
            yield wanted
    else:
        yield wanted if jobs_per_gpu else _on_node(wanted)
