"""Network, prior and likelihood, each defined once."""
