"""The models of one dataset against the best: as a picture, and as paired differences."""

from collections.abc import Iterator

import numpy as np

from bnnbench.report import captions
from bnnbench.report.palette import styles
from bnnbench.report.plot import COLUMN, Plot, fit_axis, panels, wrapped
from bnnbench.report.results import StudyResults
from bnnbench.report.scores import headline
from bnnbench.report.table import MISSING, Row, Table, interval, p_value, with_error

_MOST_DRAWN = 20


def ranking_plot(results: StudyResults, dataset: str) -> Iterator[Plot]:
    """Each model's mean with its interval, if there are several."""
    score = headline(results, results.study.models_on(dataset))
    every = score.ordered(results, results.study.models_on(dataset))
    models = [m for m in every if np.isfinite(score.estimate(results, m).mean)][:_MOST_DRAWN]
    if len(models) < 2:
        return
    labels = [wrapped(model.label + captions.marks(results, model), 24) for model in models]
    lines = max(label.count("\n") for label in labels) + 1
    height = max(0.6 + len(models) * (0.08 + 0.13 * lines), 2.0)
    figure, (axes,) = panels(1, 1, height, width=COLUMN)
    estimates = [score.estimate(results, model) for model in models]
    style = styles(results.study, dataset)
    for place, (model, found) in enumerate(zip(models, estimates, strict=True)):
        colour = style[model.name]["color"]
        is_worse = score.difference(results, model, models[0]).is_significant
        axes.plot([found.lower, found.upper], [place, place], color=colour)
        axes.plot(found.mean, place, "o", color=colour, mfc="white" if is_worse else colour, ms=5)
    axes.axvline(estimates[0].mean, color="0.8", linewidth=0.6, zorder=0)
    axes.set_yticks(range(len(models)), labels)
    axes.set(ylim=(len(models) - 0.5, -0.5), xlabel=wrapped(f"Test {score.name}", 30))
    axes.tick_params(axis="y", length=0)
    fit_axis(axes, "x", estimates)
    note = f" The best {len(models)} of {len(every)} are drawn." * (len(models) < len(every))
    yield Plot(
        f"ranking-{dataset}",
        f"Test {score.name} on {results.label(dataset)}, with 95% intervals; {score.hint}. A "
        "hollow point is significantly worse than the best. That test is paired, so intervals may "
        f"overlap all the same. {captions.budget(results, models)}"
        f"{captions.explanations(results, models)}{note}",
        figure,
    )


def differences_table(results: StudyResults, dataset: str) -> Iterator[Table]:
    """In the score that ranks them."""
    score = headline(results, results.study.models_on(dataset))
    models = score.ordered(results, results.study.models_on(dataset))
    rows: list[Row] = []
    for model in models[1:]:
        found = score.difference(results, model, models[0])
        rows.append(
            [
                model.label + captions.marks(results, model),
                with_error(found.difference, found.standard_error),
                interval(found.lower, found.upper, found.standard_error),
                p_value(found.p_holm),
                "yes" if found.is_significant else "no" if found.is_within_noise else MISSING,
            ]
        )
    if rows:
        yield Table(
            f"differences-{dataset}",
            f"Test {score.name} on {results.label(dataset)}, less that of “{models[0].label}” for "
            f"the same seed. {captions.errors(results, models, score.metric)} Each p has Holm's "
            "adjustment for all pairs of models, and the intervals have none. "
            f"{captions.budget(results, models)}{captions.explanations(results, models)}",
            ["Model", "Difference", "95% interval", "p", "Worse"],
            {"": rows},
            may_span=True,
        )
