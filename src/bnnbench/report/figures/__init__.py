"""The figures of a report. Each is a `plot.Plot`, and only this package imports Matplotlib."""
