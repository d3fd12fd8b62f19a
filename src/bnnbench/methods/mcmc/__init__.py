"""Markov chain Monte Carlo over the weights, with the kernels of Pyro."""
