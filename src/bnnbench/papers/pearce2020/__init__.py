"""Pearce, Leibfried and Brintrup (2020), on anchored ensembles."""
