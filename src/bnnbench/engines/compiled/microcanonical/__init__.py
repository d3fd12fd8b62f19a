"""Microcanonical Langevin chains on a perceptron, in compiled code."""
