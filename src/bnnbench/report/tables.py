"""The tables of metrics that every study gets for each of its datasets."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from bnnbench.core.splits import WHOLE_RUN
from bnnbench.planning.study import Model
from bnnbench.report import captions
from bnnbench.report.results import SPLIT_TITLES, StudyResults
from bnnbench.report.table import (
    MISSING,
    Row,
    Table,
    plus_minus,
    pooled_two_sd,
    standard_error,
    two_sd,
)


class Column(NamedTuple):
    title: str
    metric: str
    decimals: int | None = None
    per_run: bool = False


class Layout(NamedTuple):
    name: str
    subject: str
    columns: list[Column]


_SIGMA = Column("σ", "sigma", per_run=True)
LAYOUTS = [
    Layout(
        "errors",
        "Errors",
        [
            _SIGMA,
            Column("RMSE", "rmse"),
            Column("MAE", "mae"),
            Column("Log-likelihood", "log_likelihood", 2),
        ],
    ),
    Layout(
        "predictive-sd",
        "Predictive SD over the points",
        [
            Column("Mean", "predictive_sd_mean"),
            Column("Minimum", "predictive_sd_min"),
            Column("Maximum", "predictive_sd_max"),
        ],
    ),
    Layout(
        "weight-sd",
        "Posterior SD over the weights and biases",
        [
            Column("Mean", "weight_sd_mean", per_run=True),
            Column("Minimum", "weight_sd_min", per_run=True),
            Column("Maximum", "weight_sd_max", per_run=True),
        ],
    ),
    Layout(
        "calibration",
        "Coverage of the central intervals, calibration error and CRPS",
        [
            *(Column(f"{percent}%", f"coverage_{percent}", 2) for percent in (50, 90, 95)),
            Column("Error", "calibration_error", 3),
            Column("CRPS", "crps"),
        ],
    ),
    Layout(
        "uncertainty",
        "The two parts of the predictive SD, and the log-likelihood of the full mixture,",
        [
            Column("Epistemic SD", "epistemic_sd_mean"),
            Column("Noise SD", "noise_sd_mean"),
            Column("Log-likelihood", "mixture_log_likelihood", 2),
        ],
    ),
    Layout(
        "mixture",
        "Coverage, calibration error and CRPS of the full predictive distribution",
        [
            *(Column(f"{percent}%", f"mixture_coverage_{percent}", 2) for percent in (50, 90, 95)),
            Column("Error", "mixture_calibration_error", 3),
            Column("CRPS", "mixture_crps"),
        ],
    ),
    Layout(
        "detection",
        "How well the predictive SD tells out-of-domain points from in-domain ones",
        [Column("AUROC", "ood_auroc", 3, per_run=True)],
    ),
    Layout(
        "mixing",
        "MCMC diagnostics of the predictions",
        [
            Column("Worst R-hat", "r_hat", 3, per_run=True),
            Column("Least effective sample size", "effective_sample_size", 0, per_run=True),
            Column("In the tails", "tail_effective_sample_size", 0, per_run=True),
            Column("Divergences", "divergences", 0, per_run=True),
        ],
    ),
]


def own_columns(results: StudyResults, classifies: bool = False) -> list[Column]:
    """For the user's metrics."""
    own = (item for item in results.plan.metrics.items() if item[1].classifies == classifies)
    return [Column(metric.label or name, name) for name, metric in own]


def _own_layout(results: StudyResults) -> Layout:
    columns, metrics = own_columns(results), results.plan.metrics
    hints = [
        f"{c.title}: {metrics[c.metric].better} is better"
        for c in columns
        if metrics[c.metric].better
    ]
    return Layout(
        "own-metrics", "Further metrics" + (f" ({'; '.join(hints)})" if hints else ""), columns
    )


def _cell(results: StudyResults, model: Model, column: Column, split: str = WHOLE_RUN) -> str:
    values = results.values(model, column.metric, WHOLE_RUN if column.per_run else split)
    if not len(values):
        return MISSING
    spread = two_sd(values)
    if column is _SIGMA and len(sds := results.values(model, "sigma_sd")):
        spread = None if model.spec.sigma.value else pooled_two_sd(values, sds)
    return plus_minus(values.mean(), spread, column.decimals)


def _rows(results: StudyResults, models: list[Model], layout: Layout, split: str) -> list[Row]:
    rows: list[Row] = []
    for model in models:
        cells = [_cell(results, model, column, split) for column in layout.columns]
        if set(cells) - {MISSING}:
            rows.append(
                [model.title + captions.marks(results, model), captions.seeds(model), *cells]
            )
    return rows


def metric_tables(results: StudyResults, dataset: str) -> Iterator[Table]:
    """One for each layout in which some model has a value."""
    models = results.study.models_on(dataset)
    for layout in (*LAYOUTS, _own_layout(results)):
        per_run = all(column.per_run for column in layout.columns)
        splits = [WHOLE_RUN] if per_run else results.splits(models[0])
        parts = {SPLIT_TITLES.get(s, ""): _rows(results, models, layout, s) for s in splits}
        if any(parts.values()):
            yield Table(
                f"{layout.name}-{dataset}",
                f"{layout.subject} on {results.label(dataset)}: mean ± 2 SD across seeds. "
                f"{captions.budget(results, models)}{captions.explanations(results, models)}",
                ["Model", "Seeds", *(column.title for column in layout.columns)],
                parts,
            )


_RANKED = [
    Column("Log-likelihood", "log_likelihood", 2),
    Column("RMSE", "rmse"),
    Column("CRPS", "crps"),
    Column("90% coverage", "coverage_90", 3),
]


def ranked(results: StudyResults, dataset: str) -> list[Model]:
    """Best first, by the log-likelihood of the test rows. Any without one come last."""

    def loss(model: Model) -> float:
        likelihood = results.mean(model, "log_likelihood", "in_domain")
        return math.inf if math.isnan(likelihood) else -likelihood

    return sorted(results.study.models_on(dataset), key=loss)


def ranking_table(results: StudyResults, dataset: str) -> Iterator[Table]:
    """With the user's metrics as further columns."""
    models, columns = ranked(results, dataset), [*_RANKED, *own_columns(results)]
    rows: list[Row] = []
    for rank, model in enumerate(models, 1):
        row = [str(rank), model.title + captions.marks(results, model), captions.seeds(model)]
        for _, metric, decimals, _ in columns:
            values = results.values(model, metric, "in_domain")
            mean = results.mean(model, metric, "in_domain")
            row.append(plus_minus(mean, standard_error(values), decimals))
        rows.append(row)
    yield Table(
        f"ranking-{dataset}",
        f"The models on the test rows of {results.label(dataset)}, best first: mean ± 1 standard "
        "error across splits. "
        f"{captions.budget(results, models)}{captions.explanations(results, models)}",
        ["Rank", "Model", "Splits", *(title for title, *_ in columns)],
        {"": rows},
        text_columns=2,
    )
