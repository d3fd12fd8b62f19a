"""Hønsi (2023), on the likelihood's σ in mean-field networks."""
