"""One folder a published source: its studies, its published figures, its own tables and figures."""

from collections.abc import Callable, Iterator

from bnnbench.papers.beyond_thesis import noise, sigma
from bnnbench.papers.decisions.items import optimisation_items, testbed_items
from bnnbench.papers.honsi2023 import comparison, conclusions, tables
from bnnbench.papers.leaderboard import fidelity, record, standings
from bnnbench.papers.pearce2020 import benchmarks, convergence, rms_theory
from bnnbench.papers.published import standard_set
from bnnbench.papers.suites.standings import suite_items
from bnnbench.planning.study import Study
from bnnbench.report.page.contents import Addition
from bnnbench.report.results.study import Conventions, StudyResults

_BY_STUDY: dict[str, list[Callable]] = {
    "sigma-extremes": [tables.baselines_table],
    "model-selection": [tables.selection_table],
    "gp-convergence": [convergence.convergence_items],
    "toy-regression": [convergence.toy_plots],
    "rms-theory": [rms_theory.rms_items],
    "uci-leaderboard": [record.record_items, standings.standing_items],
    "uci-gap": [standings.standing_items],
    "fidelity": [fidelity.fidelity_items],
    "mcmc-full": [sigma.sigma_items],
    "priors": [sigma.sigma_items],
    "noise": [noise.noise_items],
}
# Each of these looks for its source's models or datasets, whatever the study is called.
_IN_ANY_STUDY: list[Callable] = [
    tables.thesis_tables,
    conclusions.conclusion_items,
    comparison.comparison_items,
    benchmarks.uci_tables,
    benchmarks.confidence_tables,
    suite_items,
    testbed_items,
    optimisation_items,
]


def _uses_nll(study: Study) -> bool:
    """The literature on the UCI sets reports NLLs."""
    is_leaderboard = study.name in ("uci-leaderboard", "uci-gap", "fidelity")
    return is_leaderboard or any(map(standard_set, study.models))


CONVENTIONS = Conventions(_uses_nll, comparison.budget_remark)


def additions(results: StudyResults) -> Iterator[Addition]:
    """Yield what the sources add to the report of a study."""
    for make in (*_BY_STUDY.get(results.study.name, ()), *_IN_ANY_STUDY):
        yield from make(results)
