"""Inference methods. Each one fits a posterior to a dataset; `registry` lists them."""
