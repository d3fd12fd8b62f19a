"""A dataset's models from best to worst, by the log-likelihood of the test rows."""

from collections.abc import Iterator

from bnnbench.config.study import Model
from bnnbench.report import captions, caveats
from bnnbench.report.numbers import plus_minus, standard_error
from bnnbench.report.results import StudyResults
from bnnbench.report.table import Row, Table

# The title, metric and decimals of each column.
_COLUMNS = [
    ("Log-likelihood", "log_likelihood", 2),
    ("RMSE", "rmse", None),
    ("CRPS", "crps", None),
    ("90% coverage", "coverage_90", 3),
]


def ranked(results: StudyResults, dataset: str) -> list[Model]:
    models = results.study.models_on(dataset)
    return sorted(models, key=lambda model: -results.mean(model, "log_likelihood", "in_domain"))


def ranking_table(results: StudyResults, dataset: str) -> Iterator[Table]:
    models = ranked(results, dataset)
    rows: list[Row] = []
    for rank, model in enumerate(models, 1):
        row = [str(rank), model.name + caveats.marks(results, model), captions.seeds(model)]
        for _, metric, decimals in _COLUMNS:
            values = results.values(model, metric, "in_domain")
            row.append(plus_minus(values.mean(), standard_error(values), decimals))
        rows.append(row)
    yield Table(
        f"ranking-{dataset}",
        f"The models on the test rows of {dataset}, best first: mean ± 1 standard error across "
        f"splits. {captions.budget(models)}{caveats.explanations(results, models)}",
        ["Rank", "Model", "Splits", *(title for title, *_ in _COLUMNS)],
        {"": rows},
        text_columns=2,
    )
