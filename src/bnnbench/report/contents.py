"""Which tables and figures a study gets, and in what order."""

from collections.abc import Callable, Iterator

from bnnbench.core.specs import SyntheticDataset
from bnnbench.report.classification_plots import confidence_plots, sample_plots
from bnnbench.report.classification_tables import classification_tables
from bnnbench.report.comparison import comparison_items
from bnnbench.report.conclusions import conclusions_table
from bnnbench.report.convergence import convergence_items
from bnnbench.report.curves import curve_plots
from bnnbench.report.data_notes import columns_table
from bnnbench.report.design_tables import baselines_table, datasets_table, models_table
from bnnbench.report.diagnostics import calibration_plots, prediction_plots
from bnnbench.report.fits import fit_plots, is_one_dimensional, toy_plots
from bnnbench.report.metric_tables import metric_tables
from bnnbench.report.plot import Plot
from bnnbench.report.ranking import ranking_table
from bnnbench.report.results import StudyResults
from bnnbench.report.rms_theory import rms_items
from bnnbench.report.selection import selection_table
from bnnbench.report.table import Table
from bnnbench.report.uci import benchmark_tables, mean_rank_table

Items = Iterator[Table | Plot]

# What a built-in study has beyond what every study has.
_OWN: dict[str, Callable[[StudyResults], Items]] = {
    "sigma-extremes": lambda results: baselines_table(results.study),
    "model-selection": selection_table,
    "uci-sigma": mean_rank_table,
    "gp-convergence": convergence_items,
    "toy-regression": toy_plots,
    "rms-theory": rms_items,
}


def _on_dataset(results: StudyResults, dataset: str) -> Items:
    spec = results.study.models_on(dataset)[0].spec
    if spec.classifies:
        for part in (classification_tables, sample_plots, confidence_plots, curve_plots):
            yield from part(results, dataset)
        return
    if not isinstance(spec.dataset, SyntheticDataset):
        yield from ranking_table(results, dataset)
        yield from columns_table(results, dataset)
    elif is_one_dimensional(results, dataset):
        yield from fit_plots(results, dataset)
    for items in (metric_tables, curve_plots, calibration_plots, prediction_plots):
        yield from items(results, dataset)


def contents(results: StudyResults) -> Items:
    study = results.study
    yield from datasets_table(study)
    if study.name in _OWN:
        yield from _OWN[study.name](results)
    yield from benchmark_tables(results)
    yield from models_table(study)
    yield from conclusions_table(results)
    for dataset in study.datasets:
        yield from _on_dataset(results, dataset)
    yield from comparison_items(results)
