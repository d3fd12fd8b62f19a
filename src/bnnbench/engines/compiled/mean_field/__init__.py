"""Mean-field VI compiled for the CPU by Numba."""
