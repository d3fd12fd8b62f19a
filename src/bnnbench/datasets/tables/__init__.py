"""A user's table, from the file to a typed `Table`.

`files` reads the cells, `columns` decides each column's kind, and `loading` applies a dataset's
settings. What training jobs need, which is `table`, `names` and `notes`, does not import pandas.
"""
