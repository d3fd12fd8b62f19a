"""Every method on the UCI sets: beside the published record, in gaps, and against a long run."""

from collections.abc import Iterable

from bnnbench.papers.leaderboard.fidelity import distances, fidelity_items
from bnnbench.papers.leaderboard.record import record_sentences, record_tables
from bnnbench.papers.leaderboard.standings import standing_items
from bnnbench.planning.study import Study
from bnnbench.report.page.contents import Paper
from bnnbench.report.results.study import StudyResults


class Leaderboard(Paper):
    def uses_nll(self, study: Study) -> bool:
        return study.name in self.by_study

    def findings(self, results: StudyResults) -> Iterable[str]:
        return record_sentences(results.models) if results.study.name == "uci-leaderboard" else ()

    def files(self, results: StudyResults) -> dict[str, str]:
        is_own = results.study.name == "fidelity"
        return {"fidelity.csv": distances(results).to_csv(index=False)} if is_own else {}


LEADERBOARD = Leaderboard(
    {
        "uci-leaderboard": lambda results: [*record_tables(results), *standing_items(results)],
        "uci-gap": standing_items,
        "fidelity": fidelity_items,
    }
)
