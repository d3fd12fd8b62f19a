"""Speed comparisons. Each prints ratios from one interleaved run."""
