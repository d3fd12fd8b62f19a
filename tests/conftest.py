import os
import sys

import pytest
from hypothesis import settings

# Tests run side by side, and so do the jobs that they start.
os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

# The same examples on every run, and no files left behind.
settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")

_SLOW_FOLDERS = ("workflow", "cli", "released")  # they start Snakemake


def pytest_collection_modifyitems(items):
    """Slow files go first, so that no worker is left with one at the end."""
    items.sort(key=lambda item: item.path.parent.name not in _SLOW_FOLDERS)


@pytest.hookimpl(optionalhook=True, wrapper=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, since some tests mostly wait, for Slurm or for a compilation."""
    return (yield) + 1


def pytest_runtest_setup(item):
    if torch := sys.modules.get(
        "torch"
    ):  # a test of an engine leaves it on, and Hypothesis objects
        torch.set_flush_denormal(False)
    if item.get_closest_marker("gpu"):
        import torch

        from bnnbench.core.context import Context
        from bnnbench.models.torch_tools import open_device

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")
        open_device(Context("cuda"))  # the settings of a run, whichever test comes first
