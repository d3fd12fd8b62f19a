"""What the thesis left open: its questions under sampling, other priors and other noise."""

from collections.abc import Iterator

from bnnbench.papers.beyond_thesis import noise, sigma
from bnnbench.report.contents import Item, Paper
from bnnbench.report.results import StudyResults

_BY_STUDY = {
    "mcmc-full": (sigma.tally_table,),
    "priors": (sigma.tally_table, sigma.cold_items),
    "noise": (noise.noise_items,),
}


class BeyondThesis(Paper):
    def opening(self, results: StudyResults) -> Iterator[Item]:
        for items in _BY_STUDY.get(results.study.name, ()):
            yield from items(results)
