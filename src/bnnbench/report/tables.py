"""The tables of metrics that every study gets for each of its datasets."""

from collections.abc import Iterator
from typing import NamedTuple

from bnnbench.core.splits import WHOLE_RUN
from bnnbench.planning.study import StudyModel
from bnnbench.report import captions
from bnnbench.report.results import SPLIT_TITLES, StudyResults
from bnnbench.report.sampling import RESAMPLED
from bnnbench.report.scores import Score, headline, likelihood_sign, score_of
from bnnbench.report.table import (
    MISSING,
    Row,
    Table,
    plus_minus,
    pooled_two_sd,
    two_sd,
    with_errors,
)


class Column(NamedTuple):
    title: str
    metric: str
    decimals: int | None = None
    per_run: bool = False
    sign: int = 1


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
        "intervals",
        "Width and interval score of the 90% intervals, of the Gaussian and of the full mixture,",
        [
            Column("Width", "interval_width_90"),
            Column("Score", "interval_score_90"),
            Column("Mixture's width", "mixture_interval_width_90"),
            Column("Mixture's score", "mixture_interval_score_90"),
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
_OF_CLASSES = [
    Layout(
        "classes",
        "Accuracy, log loss, Brier score, expected calibration error and 90% prediction sets",
        [
            Column("Accuracy", "accuracy", 3),
            Column("NLL", "nll", 3),
            Column("Brier", "brier", 3),
            Column("ECE", "ece", 3),
            Column("Sets' coverage", "set_coverage_90", 2),
            Column("Sets' size", "set_size_90", 2),
        ],
    ),
    LAYOUTS[-2]._replace(subject="How well the entropy tells out-of-domain rows from the others"),
    LAYOUTS[-1],
]


def own_columns(results: StudyResults, classifies: bool = False) -> list[Column]:
    """For the user's metrics."""
    own = (
        item for item in results.plan.metrics.items() if (item[1].task == "classes") == classifies
    )
    return [Column(metric.label or name, name) for name, metric in own]


def _own_layout(results: StudyResults, classifies: bool) -> Layout:
    columns, metrics = own_columns(results, classifies), results.plan.metrics
    hints = [
        f"{c.title}: {metrics[c.metric].better} is better"
        for c in columns
        if metrics[c.metric].better
    ]
    return Layout(
        "own-metrics", "Further metrics" + (f" ({'; '.join(hints)})" if hints else ""), columns
    )


def _with_nll(layout: Layout) -> Layout:
    columns = [
        column._replace(title="NLL", sign=-1) if column.title == "Log-likelihood" else column
        for column in layout.columns
    ]
    return Layout(layout.name, layout.subject.replace("log-likelihood", "NLL"), columns)


def _cell(results: StudyResults, model: StudyModel, column: Column, split: str = WHOLE_RUN) -> str:
    values = results.values(model, column.metric, WHOLE_RUN if column.per_run else split)
    if not len(values):
        return MISSING
    spread = two_sd(values)
    if column is _SIGMA and len(sds := results.values(model, "sigma_sd")):
        spread = None if model.spec.sigma.value else pooled_two_sd(values, sds)
    return plus_minus(column.sign * values.mean(), spread, column.decimals)


def _rows(results: StudyResults, models: list[StudyModel], layout: Layout, split: str) -> list[Row]:
    rows: list[Row] = []
    for model in models:
        cells = [_cell(results, model, column, split) for column in layout.columns]
        if set(cells) - {MISSING}:
            is_named = any(paper.has_a_name_for(model) for paper in results.papers)
            label = (model.title if is_named else model.label) + captions.marks(results, model)
            rows.append([label, captions.seeds(model), *cells])
    return rows


def metric_tables(results: StudyResults, dataset: str) -> Iterator[Table]:
    """One for each layout in which some model has a value."""
    models = results.study.models_on(dataset)
    built_in = LAYOUTS if likelihood_sign(results) > 0 else map(_with_nll, LAYOUTS)
    classifies = models[0].spec.classifies
    for layout in (*(_OF_CLASSES if classifies else built_in), _own_layout(results, classifies)):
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


def ranked(results: StudyResults, dataset: str) -> list[StudyModel]:
    """Best first, by the headline score of the test rows. Any without one come last."""
    models = results.study.models_on(dataset)
    ordered = {model.name: model for model in headline(results, models).ordered(results, models)}
    return list((ordered | {model.name: model for model in models}).values())


def ranking_scores(results: StudyResults, dataset: str) -> list[Score]:
    """The headline, a few that go with it, and then the user's."""
    models = results.study.models_on(dataset)
    first, classifies = headline(results, models), models[0].spec.classifies
    metrics = [
        first.metric,
        *(("accuracy", "brier", "ece") if classifies else ("rmse", first.crps)),
    ]
    metrics += [first.coverage, *(column.metric for column in own_columns(results, classifies))]
    return [score_of(results, metric) for metric in dict.fromkeys(metrics)]


def ranking_table(results: StudyResults, dataset: str) -> Iterator[Table]:
    """With a column for each of those scores."""
    models, scores = ranked(results, dataset), ranking_scores(results, dataset)
    first = scores[0]
    columns = [with_errors([score.estimate(results, m) for m in models]) for score in scores]
    rows: list[Row] = [
        [str(rank), model.label + captions.marks(results, model), captions.seeds(model), *cells]
        for rank, (model, *cells) in enumerate(zip(models, *columns, strict=True), 1)
    ]
    is_resampled = results.estimate(models[0], first.metric).design == RESAMPLED
    yield Table(
        f"ranking-{dataset}",
        f"The models on the test rows of {results.label(dataset)}, best first. "
        f"{captions.errors(results, models, first.metric)} "
        f"{captions.budget(results, models)}{captions.explanations(results, models)}",
        ["Rank", "Model", "Splits" if is_resampled else "Seeds", *(s.title for s in scores)],
        {"": rows},
        text_columns=2,
        may_span=True,
    )
