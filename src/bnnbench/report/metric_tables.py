"""The tables of metrics that every study gets for each of its datasets."""

from collections.abc import Iterator
from typing import NamedTuple

from bnnbench.config.study import Model
from bnnbench.report import captions, caveats
from bnnbench.report.numbers import plus_minus, pooled_two_sd, two_sd
from bnnbench.report.results import SPLIT_TITLES, StudyResults
from bnnbench.report.table import MISSING, Row, Table
from bnnbench.store.scores import WHOLE_RUN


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
            Column("Divergences", "divergences", 0, per_run=True),
        ],
    ),
]


def cell(results: StudyResults, model: Model, column: Column, split: str = WHOLE_RUN) -> str:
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
        cells = [cell(results, model, column, split) for column in layout.columns]
        if set(cells) != {MISSING}:
            rows.append([model.name + caveats.marks(results, model), captions.seeds(model), *cells])
    return rows


def metric_tables(results: StudyResults, dataset: str) -> Iterator[Table]:
    models = results.study.models_on(dataset)
    for layout in LAYOUTS:
        per_run = all(column.per_run for column in layout.columns)
        splits = [WHOLE_RUN] if per_run else results.splits(models[0])
        parts = {SPLIT_TITLES.get(s, ""): _rows(results, models, layout, s) for s in splits}
        if any(parts.values()):
            yield Table(
                f"{layout.name}-{dataset}",
                f"{layout.subject} on {dataset}: mean ± 2 SD across seeds. "
                f"{captions.budget(models)}{caveats.explanations(results, models)}",
                ["Model", "Seeds", *(column.title for column in layout.columns)],
                parts,
            )
