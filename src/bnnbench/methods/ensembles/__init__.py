"""Networks trained side by side: anchored and plain ensembles, deep ensembles and dropout."""
