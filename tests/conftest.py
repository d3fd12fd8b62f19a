import os

import pytest

# Tests run side by side, and so do the jobs that they start.
os.environ |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        from bnnbench.core.context import Context
        from bnnbench.models.torch_tools import open_device

        if not torch.cuda.is_available():
            pytest.skip("needs a CUDA device")
        open_device(Context("cuda"))  # the settings of a run, whichever test comes first
