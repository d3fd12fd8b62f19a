"""Every method on the UCI sets: beside the published record, in gaps, and against a long run."""

from collections.abc import Iterator

from bnnbench.papers.leaderboard import fidelity, record, standings
from bnnbench.report.contents import Item, Paper
from bnnbench.report.results import StudyResults

_STANDARD, _GAP, _FIDELITY = "uci-leaderboard", "uci-gap", "fidelity"


class Leaderboard(Paper):
    def opening(self, results: StudyResults) -> Iterator[Item]:
        name = results.study.name
        if name == _STANDARD:
            yield from record.record_tables(results)
        if name in (_STANDARD, _GAP):
            yield from standings.standings(results)
        if name == _FIDELITY:
            yield from fidelity.fidelity_items(results)

    def ranked_by(self, results: StudyResults) -> str | None:
        return record.METRIC if results.study.name in (_STANDARD, _GAP, _FIDELITY) else None

    def uses_nll(self, results: StudyResults) -> bool:
        return bool(self.ranked_by(results))

    def findings(self, results: StudyResults) -> list[str]:
        return list(record.sentences(results)) if results.study.name == _STANDARD else []

    def files(self, results: StudyResults) -> dict[str, str]:
        if results.study.name != _FIDELITY:
            return {}
        return {"fidelity.csv": fidelity.distances(results).to_csv(index=False)}
