"""One folder a published source: its studies, its published figures, its own tables and figures.

The published figures are shown beside ours, and feed no result. README.md credits each file.
"""

from bnnbench.papers.beyond_thesis import BeyondThesis
from bnnbench.papers.honsi2023 import Thesis
from bnnbench.papers.leaderboard import Leaderboard
from bnnbench.papers.pearce2020 import AnchoredEnsembling

PAPERS = (Thesis(), AnchoredEnsembling(), Leaderboard(), BeyondThesis())
