"""A step of mean-field VI as a few Triton kernels, for an NVIDIA GPU.

A "row" here is one of a batch's rows under one particle. Activations are (units, rows) arrays,
and end with a unit that is always 1, so that a layer's biases are weights like any other. Buffers
are padded with zeros to whole tiles, so the loops of the products need no masks on the units.

No kernel uses atomics, and tiles depend on the sizes alone, so a run repeats bit for bit.
"""
