"""What the thesis left open: its questions under sampling, other priors and other noise."""

from bnnbench.papers.beyond_thesis.noise import noise_items
from bnnbench.papers.beyond_thesis.sigma import sigma_items
from bnnbench.report.page.contents import Paper

BEYOND_THESIS = Paper({"mcmc-full": sigma_items, "priors": sigma_items, "noise": noise_items})
