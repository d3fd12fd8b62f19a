"""Triton's interpreter, made to notice more of what would go wrong on a GPU.

It is chosen when Triton is imported, so it gets a process of its own, which `start` sets up.
"""

import os
from collections import defaultdict
from contextlib import contextmanager
from unittest import mock

import numpy as np


def start():
    os.environ["TRITON_INTERPRET"] = "1"


@contextmanager
def tf32_products():
    """The operands of a product lose their last 13 bits, as they do in the tensor cores."""
    from triton.runtime.interpreter import TensorHandle, interpreter_builder

    def cut(handle):
        return TensorHandle((handle.data.view(np.int32) & -(2**13)).view(np.float32), handle.dtype)

    def dot(a, b, *rest, exact=interpreter_builder.create_dot):
        return exact(cut(a), cut(b), *rest)

    with mock.patch.object(interpreter_builder, "create_dot", dot):
        yield


def run_watched(launch):
    """Fail if it leaves its buffers, or if one program touches what another writes."""
    from triton.runtime.interpreter import interpreter_builder as builder

    storages = [a.untyped_storage() for a in launch.arguments if hasattr(a, "untyped_storage")]
    spans = [(s.data_ptr(), s.data_ptr() + s.nbytes()) for s in storages]
    touched, written, name = defaultdict(list), [], launch.kernel.__name__

    def watching(access, place_of_mask):
        def watched(*arguments, **options):
            addresses = arguments[0].data
            live = addresses[np.broadcast_to(arguments[place_of_mask].data != 0, addresses.shape)]
            if live.size:
                least, most = live.min(), live.max()
                assert any(a <= least and most < b for a, b in spans), f"{name} is out of bounds"
                touched[builder.grid_idx].append(live)
                written.extend([live] * (place_of_mask == 2))
            return access(*arguments, **options)

        return watched

    load, store = watching(builder.create_masked_load, 1), watching(builder.create_masked_store, 2)
    with mock.patch.multiple(builder, create_masked_load=load, create_masked_store=store):
        launch()
    by_program = [np.unique(np.concatenate(each)) for each in touched.values()]
    addresses, programs = np.unique(np.concatenate(by_program), return_counts=True)
    assert not np.isin(addresses[programs > 1], np.concatenate(written)).any(), f"{name} has a race"
