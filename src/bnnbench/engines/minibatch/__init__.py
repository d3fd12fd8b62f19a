"""Walks over a posterior by minibatch gradients: one loop, in `walk`, and the engines under it.

Positions and their potential U are those of `engines.microcanonical.problem`.
"""

from dataclasses import replace

from bnnbench.engines import microcanonical

_PARTS = {
    "native": "bnnbench.engines.minibatch.native_engine:NativeGradients",
    "torch": "bnnbench.engines.minibatch.torch_engine:TorchGradients",
}
# The compiled gradient is that family's, so it has the same limits.
ENGINES = tuple(
    replace(engine, parts={"gradients": _PARTS[engine.name]})
    for engine in microcanonical.ENGINES
    if engine.name in _PARTS
)
