"""What every other package builds on: specs, predictive distributions, errors and digests."""
