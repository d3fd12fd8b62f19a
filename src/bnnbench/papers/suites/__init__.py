"""Two benchmarks on which the field compares with tabular foundation models."""
