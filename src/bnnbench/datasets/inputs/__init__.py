"""From a typed `Table` to a model's inputs, for a user's table and for the benchmarks alike.

`dependence` finds which rows belong together, `splitting` divides the rows, and `encoding` is
fitted to the training ones. None of it imports pandas.
"""
