"""What the thesis left open: its questions under sampling, other priors and other noise."""
