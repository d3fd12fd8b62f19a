"""One folder a published source: its studies, its published figures, its own tables and figures."""

from bnnbench.papers.beyond_thesis import BEYOND_THESIS
from bnnbench.papers.honsi2023 import THESIS
from bnnbench.papers.leaderboard import LEADERBOARD
from bnnbench.papers.pearce2020 import ANCHORED_ENSEMBLING

PAPERS = (THESIS, ANCHORED_ENSEMBLING, LEADERBOARD, BEYOND_THESIS)
