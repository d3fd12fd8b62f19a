"""A step of mean-field VI as a few Triton kernels, for an NVIDIA GPU.

A "row" here is one of a batch's rows under one particle. Activations are (units, rows) arrays,
and end with a unit that is always 1, so that a layer's biases are weights like any other. Buffers
are padded with zeros to whole tiles, so the loops of the products need no masks on the units.

No kernel uses atomics, and tiles depend on the sizes alone, so a run repeats bit for bit.

Noise is computed inside `forward`, by Philox, from the seed, epoch, batch, layer, row and unit.
Products are in TF32, with sums in float32. A pre-activation's mean takes three such products, which
together match float32, since an error there would add to the residuals.

Each turn of a product's loop waits for its last product. On Hopper, Triton would otherwise let the
next turn overwrite registers that a running `wgmma` still reads. The interpreter, which the tests
use without a GPU, cannot see a race between the threads of one program.
"""
