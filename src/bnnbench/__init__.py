"""How well do Bayesian neural networks know what they don't know?"""

__version__ = "0.1.0"
