"""A user's table, from the file to a model's inputs.

`files` reads the cells, `loading` types them into a `Table`, and `splitting` divides its rows and
fits an `Encoding` to the training ones. What training jobs need does not import pandas.
"""
