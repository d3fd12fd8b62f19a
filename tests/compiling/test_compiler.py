import gc

from numba.core.dispatcher import Dispatcher

import bnnbench.engines.compiled.ensembles.engine
import bnnbench.engines.compiled.mean_field.engine
import bnnbench.engines.compiled.posterior.microcanonical
import bnnbench.engines.compiled.posterior.subtree


def test_no_two_kernels_share_a_name():
    """Cached entry points are linked by name, so namesakes could be taken for each other."""
    kernels = [each.py_func for each in gc.get_objects() if issubclass(type(each), Dispatcher)]
    names = [f"{kernel.__module__}.{kernel.__qualname__}" for kernel in kernels]
    ours = [name for name in names if name.startswith(bnnbench.__name__)]
    assert sum("multiply" in name for name in ours) > 10
    assert len(set(ours)) == len(ours)
