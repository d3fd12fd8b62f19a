"""The tables of one dataset: its ranking, its paired differences, and each group of metrics."""

from collections.abc import Callable, Iterator

from bnnbench.core.splits import WHOLE_RUN
from bnnbench.metrics.classification import CALIBRATION_BINS
from bnnbench.report.results.model import SPLIT_TITLES, ModelResults, Models
from bnnbench.report.results.sampling import FORWARD, RESAMPLED
from bnnbench.report.results.scores import Score, general, headline, ranked, ranking_scores
from bnnbench.report.results.tested import by_class
from bnnbench.report.tables.table import TextTable
from bnnbench.report.text import captions, numbers
from bnnbench.report.text.numbers import MISSING

_EXTREMES = ("mean", "min", "max")
# By the name of its file, each table's subject, and its metrics with any fixed decimals. A dataset
# gets the tables in which some model has a value.
GROUPS: dict[str, tuple[str, dict[str, int | None]]] = {
    "errors": ("Errors", {"sigma": None, "rmse": None, "mae": None, "mixture_log_likelihood": 2}),
    "classes": (
        f"Accuracy, log loss, Brier score, calibration error in {CALIBRATION_BINS} bins, and sets",
        {"accuracy": 3, "nll": 3, "brier": 3, "ece": 3, "set_coverage_90": 2, "set_size_90": 2},
    ),
    "separation": (
        "How well the probabilities tell each class, or the rarer of two, from the rest",
        {"roc_auc": 3, "average_precision": 3},
    ),
    "predictive-sd": (
        "Predictive SD over the points",
        {f"predictive_sd_{extreme}": None for extreme in _EXTREMES},
    ),
    "weight-sd": (
        "Posterior SD over the weights and biases",
        {f"weight_sd_{extreme}": None for extreme in _EXTREMES},
    ),
    "calibration": (
        "Coverage of the central intervals, calibration error and CRPS",
        {f"mixture_coverage_{percent}": 2 for percent in (50, 90, 95)}
        | {"mixture_calibration_error": 3, "mixture_crps": None},
    ),
    "uncertainty": (
        "The two parts of the predictive SD",
        {"epistemic_sd_mean": None, "noise_sd_mean": None},
    ),
    "intervals": (
        "Width and interval score of the central intervals",
        {"mixture_interval_width_90": None, "mixture_interval_score_90": None},
    ),
    "detection": (
        "How well a prediction's SD or entropy tells the test splits apart",
        {"ood_auroc": 3},
    ),
    "mixing": (
        "MCMC diagnostics of the predictions, with the least effective sample sizes,",
        {
            "drift": 3,
            "r_hat": 3,
            "effective_sample_size": 0,
            "tail_effective_sample_size": 0,
            "divergences": 0,
        },
    ),
}


def _cell(model: ModelResults, score: Score, split: str, decimals: int | None) -> str:
    values = score.sign * model.values(score.metric, split)
    if score.metric == "sigma" and model.has("sigma_sd"):
        is_fixed, sds = model.spec.sigma.value, model.values("sigma_sd")
        return numbers.number(values.mean()) if is_fixed else numbers.pooled(values, sds)
    return numbers.across_seeds(values, decimals)


def metric_table(
    name: str, subject: str, metrics: dict, models: Models, label: Callable = lambda m: m.label
) -> TextTable:
    """Return one group's table, with a part for each split unless its metrics are a whole run's."""
    columns = {general(models, metric): decimals for metric, decimals in metrics.items()}
    table = TextTable(
        f"{name}-{models[0].dataset}",
        f"{subject} on {models[0].dataset_label}: mean ± 2 SD across seeds.",
        ["Model", "Seeds", *(score.title for score in columns)],
        models,
    )
    shown = {score.metric for score in columns}
    scored = {split for model in models for metric, split in model.scores if metric in shown}
    # The training rows of images and text are not scored, so their validation rows stand in.
    titles = SPLIT_TITLES if "train" in scored else {"validation": "Validation"} | SPLIT_TITLES
    for split in [split for split in titles if split in scored] or [WHOLE_RUN]:
        for model in models:
            cells = [_cell(model, score, split, decimals) for score, decimals in columns.items()]
            if set(cells) - {MISSING}:
                named = label(model) + captions.marks(model)
                table.add(named, captions.seeds(model), *cells, under=titles.get(split, ""))
    return table


def metric_tables(models: Models) -> Iterator[TextTable]:
    """Yield the table of each group of metrics, and then that of the user's."""
    own = [general(models, name) for name in models[0].own_metrics]
    hints = "; ".join(f"{score.title}: {score.hint}" for score in own if score.better)
    subject = f"Further metrics ({hints})" if hints else "Further metrics"
    groups = GROUPS | {"own-metrics": (subject, dict.fromkeys(models[0].own_metrics))}
    return (metric_table(name, text, metrics, models) for name, (text, metrics) in groups.items())


def ranking_table(models: Models) -> TextTable:
    """Return the models best first, with the score that ranks them and those that go with it."""
    models, scores = ranked(models), ranking_scores(models)
    is_resampled = scores[0].estimate(models[0]).design in (RESAMPLED, FORWARD)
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
            numbers.with_error(found.mean, found.standard_error),
            numbers.interval(found),
            numbers.p_value(found.p_holm),
            "yes" if found.is_significant else "no" if found.is_within_noise else MISSING,
        )
    return table


def class_table(model: ModelResults) -> TextTable:
    """Return how a table's model does on each class."""
    table = TextTable(
        f"by-class-{model.dataset}",
        f"“{model.label}” on each class of {model.dataset_label}, over all seeds' test rows. "
        "Recall is the share of a class's rows that it finds, and precision how often it is right "
        "to answer that class. The coverage is that of its 90% sets, with 95% intervals that "
        "hold for all classes at once.",
        ["Class", "Rows", "Recall", "Precision", "Coverage"],
    )
    for label, rows, recall, precision, covered in by_class(model):
        mean, lower, upper = map(numbers.share, (covered.mean, covered.lower, covered.upper))
        shares = map(numbers.share, (recall, precision))
        table.add(label, f"{rows:,}", *shares, f"{mean} ({lower} to {upper})")
    return table
