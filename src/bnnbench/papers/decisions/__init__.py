"""The Neural Testbed, and Bayesian optimisation."""
