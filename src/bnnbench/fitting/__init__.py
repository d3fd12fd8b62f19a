"""The one way to fit a model, which the estimators and the pipeline's jobs share.

`fit.fit` takes a run's settings and a dataset's rows, and returns a `model.Model`. It uses
`training` for one method, and `combining` for `select`, `stack` and so `auto`.
"""
