"""Ensembles of perceptrons, compiled for the CPU by Numba."""
