"""The ensembles' `native` engine.

`layout`, `passes` and `loops` are for one hidden layer of ReLUs, and `deep` for any perceptron.
"""
