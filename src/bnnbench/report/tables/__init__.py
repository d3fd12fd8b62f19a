"""The tables of a report. Each is a `table.TextTable`, which `latex.py` and the page set."""
