"""The tables of one dataset: its ranking, its paired differences, and each group of metrics."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from bnnbench.core.splits import WHOLE_RUN
from bnnbench.metrics.classification import CALIBRATION_BINS
from bnnbench.report.results.model import SPLIT_TITLES, ModelResults, Models
from bnnbench.report.results.sampling import RESAMPLED
from bnnbench.report.results.scores import (
    Score,
    general,
    headline,
    own_metrics,
    ranked,
    ranking_scores,
)
from bnnbench.report.tables.table import TextTable
from bnnbench.report.text import captions, numbers
from bnnbench.report.text.numbers import MISSING


class Shown(NamedTuple):
    """A column of a table of metrics."""

    metric: str
    decimals: int | None = None
    title: str = ""  # by default, the score's own


class MetricGroup(NamedTuple):
    subject: str  # of the caption
    columns: list[Shown]


def _extremes(prefix: str) -> list[Shown]:
    titles = {"mean": "Mean", "min": "Minimum", "max": "Maximum"}
    return [Shown(f"{prefix}_{name}", title=title) for name, title in titles.items()]


# By the name of its file. A dataset gets those in which some model has a value.
GROUPS = {
    "errors": MetricGroup(
        "Errors", [Shown("sigma"), Shown("rmse"), Shown("mae"), Shown("mixture_log_likelihood", 2)]
    ),
    "classes": MetricGroup(
        f"Accuracy, log loss, Brier score, expected calibration error ({CALIBRATION_BINS} bins) "
        "and prediction sets",
        [
            *(Shown(metric, 3) for metric in ("accuracy", "nll", "brier", "ece")),
            *(Shown(metric, 2) for metric in ("set_coverage_90", "set_size_90")),
        ],
    ),
    "predictive-sd": MetricGroup("Predictive SD over the points", _extremes("predictive_sd")),
    "weight-sd": MetricGroup("Posterior SD over the weights and biases", _extremes("weight_sd")),
    "calibration": MetricGroup(
        "Coverage of the central intervals, calibration error and CRPS",
        [
            *(Shown(f"mixture_coverage_{percent}", 2) for percent in (50, 90, 95)),
            Shown("mixture_calibration_error", 3),
            Shown("mixture_crps"),
        ],
    ),
    "uncertainty": MetricGroup(
        "The two parts of the predictive SD",
        [
            Shown("epistemic_sd_mean", title="Epistemic SD"),
            Shown("noise_sd_mean", title="Noise SD"),
        ],
    ),
    "intervals": MetricGroup(
        "Width and interval score of the central intervals",
        [Shown("mixture_interval_width_90"), Shown("mixture_interval_score_90")],
    ),
    "detection": MetricGroup(
        "How well the predictive SD, or for classes the entropy, finds the out-of-domain rows",
        [Shown("ood_auroc", 3, "AUROC")],
    ),
    "mixing": MetricGroup(
        "MCMC diagnostics of the predictions",
        [
            Shown("r_hat", 3, "Worst R-hat"),
            Shown("effective_sample_size", 0, "Least effective sample size"),
            Shown("tail_effective_sample_size", 0, "In the tails"),
            Shown("divergences", 0),
        ],
    ),
}


def _cell(model: ModelResults, score: Score, split: str, decimals: int | None) -> str:
    values = score.sign * model.values(score.metric, split)
    if score.metric == "sigma" and model.has("sigma_sd"):
        is_fixed, sds = model.spec.sigma.value, model.values("sigma_sd")
        return numbers.number(values.mean()) if is_fixed else numbers.pooled(values, sds)
    return numbers.across_seeds(values, decimals)


def metric_table(
    name: str, group: MetricGroup, models: Models, label: Callable = lambda model: model.label
) -> TextTable:
    """Return one group's table, with a part for each split unless its metrics are a whole run's."""
    columns = [(general(models, column.metric), column) for column in group.columns]
    table = TextTable(
        f"{name}-{models[0].dataset}",
        f"{group.subject} on {models[0].dataset_label}: mean ± 2 SD across seeds.",
        ["Model", "Seeds", *(column.title or score.title for score, column in columns)],
        models,
    )
    metrics = {score.metric for score, _ in columns}
    scored = {split for model in models for metric, split in model.scores if metric in metrics}
    # The training rows of images and text are not scored, so their validation rows stand in.
    titles = SPLIT_TITLES if "train" in scored else {"validation": "Validation"} | SPLIT_TITLES
    for split in [split for split in titles if split in scored] or [WHOLE_RUN]:
        for model in models:
            cells = [_cell(model, score, split, column.decimals) for score, column in columns]
            if set(cells) - {MISSING}:
                named = label(model) + captions.marks(model)
                table.add(named, captions.seeds(model), *cells, under=titles.get(split, ""))
    return table


def metric_tables(models: Models) -> Iterator[TextTable]:
    """Yield the table of each group of metrics, and then that of the user's."""
    own = [general(models, name) for name in own_metrics(models)]
    hints = "; ".join(f"{score.title}: {score.hint}" for score in own if score.better)
    subject = f"Further metrics ({hints})" if hints else "Further metrics"
    groups = GROUPS | {"own-metrics": MetricGroup(subject, [Shown(s.metric) for s in own])}
    return (metric_table(name, group, models) for name, group in groups.items())


def ranking_table(models: Models) -> TextTable:
    """Return the models best first, with the score that ranks them and those that go with it."""
    models, scores = ranked(models), ranking_scores(models)
    is_resampled = scores[0].estimate(models[0]).design == RESAMPLED
    table = TextTable(
        f"ranking-{models[0].dataset}",
        f"The models on the test rows of {models[0].dataset_label}, best first. "
        + captions.errors(models, scores[0].metric),
        ["Rank", "Model", "Splits" if is_resampled else "Seeds", *(s.title for s in scores)],
        models,
        text_columns=2,
        may_span=True,
    )
    columns = [numbers.with_errors([score.estimate(m) for m in models]) for score in scores]
    for rank, (model, *cells) in enumerate(zip(models, *columns, strict=True), 1):
        table.add(str(rank), captions.marked(model), captions.seeds(model), *cells)
    return table


def differences_table(models: Models) -> TextTable:
    """Return each model's paired difference from the best, in the score that ranks them."""
    score = headline(models)
    best, *others = models = score.ordered(models)
    table = TextTable(
        f"differences-{best.dataset}",
        f"Test {score.name} on {best.dataset_label}, less that of “{best.label}” for the same "
        f"seed. {captions.errors(models, score.metric)} Each p has Holm's adjustment for all pairs "
        "of models, and the intervals have none.",
        ["Model", "Difference", "95% interval", "p", "Worse"],
        models,
        may_span=True,
    )
    for model in others:
        found = score.difference(model, best)
        table.add(
            captions.marked(model),
            numbers.with_error(found.difference, found.standard_error),
            numbers.interval(found),
            numbers.p_value(found.p_holm),
            "yes" if found.is_significant else "no" if found.is_within_noise else MISSING,
        )
    return table
