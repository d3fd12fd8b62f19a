"""Predictive distributions: what a method says about the target of each row.

`base` has the interface, and each other module one kind. Arrays have the rows as their last
dimension. SciPy is imported only when it is needed, since training jobs mostly do without.
"""
