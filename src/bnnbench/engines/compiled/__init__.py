"""What the Numba kernels of every method are built from."""
