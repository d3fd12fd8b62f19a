"""The score against each numeric setting that a study sweeps."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bnnbench.planning.study import StudyModel
from bnnbench.report import captions
from bnnbench.report.palette import method_colours, shades, styles
from bnnbench.report.plot import COLUMN, WIDTH, Plot, fit_axis, legend_below, panels, wrapped
from bnnbench.report.results import StudyResults
from bnnbench.report.scores import Score, headline

Lines = dict[str, dict[float, StudyModel]]  # by label, and then by the setting's value
_SIGMA = "sigma_spec"
_MOST_PANELS, _MOST_LINES, _MOST_TICKS = 12, 8, 6


def _value(model: StudyModel, setting: str) -> float | None:
    value = model.spec.sigma.value if setting == _SIGMA else model.coordinates.get(setting)
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def _title(results: StudyResults, model: StudyModel, setting: str) -> str:
    """Of a model's panel. Datasets that differ only in the setting share one."""
    if setting not in model.dataset_settings:
        is_relative = setting == _SIGMA and model.spec.sigma.standardized
        return results.label(model.dataset) + ", σ in SDs of the target" * is_relative
    rest = (f"{s}={model.coordinates.get(s)}" for s in model.dataset_settings if s != setting)
    return ", ".join([model.coordinates["dataset"], *rest])


def _sweeps(results: StudyResults, score: Score, setting: str) -> dict[str, Lines]:
    """By panel: the models that differ in nothing but this setting."""
    found: dict[str, Lines] = defaultdict(lambda: defaultdict(dict))
    for model in results.study.models:
        value = _value(model, setting)
        if value is not None and math.isfinite(score.estimate(results, model).mean):
            found[_title(results, model, setting)][model.label_without(setting)][value] = model
    swept = {
        title: {label: dict(sorted(line.items())) for label, line in lines.items() if len(line) > 1}
        for title, lines in found.items()
    }
    return {title: lines for title, lines in swept.items() if lines}


def _line_styles(results: StudyResults, lines: Lines, setting: str) -> dict[str, dict[str, Any]]:
    """By label. Across datasets a line is one model, which has its style already."""
    first = {label: next(iter(line.values())) for label, line in lines.items()}
    if any(setting in model.dataset_settings for model in first.values()):
        return {label: styles(results.study, m.dataset)[m.name] for label, m in first.items()}
    colours, found = method_colours(results.study), dict[str, Any]()
    for method, colour in colours.items():
        own = [label for label, model in first.items() if model.coordinates["method"] == method]
        found |= dict(zip(own, shades(colour, len(own), len(colours) == 1), strict=True))
    return {label: {"color": colour} for label, colour in found.items()}


def _set_x(axes: Axes, values: list[float]) -> None:
    if values[0] > 0 and values[-1] >= 8 * values[0]:
        axes.set_xscale("log")
    if len(values) <= _MOST_TICKS:
        axes.set_xticks(values, [f"{value:g}".replace("-", "−") for value in values])
        axes.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)


def _draw(
    axes: Axes, results: StudyResults, score: Score, setting: str, lines: Lines, style: dict
) -> None:
    drawn = []
    for label, line in lines.items():
        estimates = [score.estimate(results, model) for model in line.values()]
        means, _, lower, upper = np.array([found[:4] for found in estimates]).T
        axes.plot(list(line), means, marker=".", label=wrapped(label, 40), **style[label])
        axes.vlines(list(line), lower, upper, color=style[label]["color"], linewidth=0.7)
        drawn += estimates
        rivals = results.study.models_on(next(iter(line.values())).dataset)
        for model in rivals if setting == _SIGMA else ():
            if model.label_without(_SIGMA) == label and model.spec.sigma.value is None:
                drawn.append(score.estimate(results, model))
                dashed = style[label] | {"linestyle": "--", "label": wrapped(model.label, 40)}
                axes.axhline(drawn[-1].mean, linewidth=0.8, **dashed)
    _set_x(axes, sorted({value for line in lines.values() for value in line}))
    fit_axis(axes, "y", drawn)


def _plot(results: StudyResults, score: Score, setting: str, every: dict[str, Lines]) -> Plot:
    merged = {label: line for lines in every.values() for label, line in lines.items()}
    style = _line_styles(results, dict(list(merged.items())[:_MOST_LINES]), setting)
    kept = {t: {n: line for n, line in lines.items() if n in style} for t, lines in every.items()}
    shown = dict([item for item in kept.items() if item[1]][:_MOST_PANELS])
    width = COLUMN if len(shown) == 1 else WIDTH
    figure, grid = panels(len(shown), min(len(shown), 3), 2.1, width=width)
    name = "σ" if setting == _SIGMA else setting
    for axes, (title, lines) in zip(grid, shown.items(), strict=True):
        _draw(axes, results, score, setting, lines, style)
        axes.set(title=wrapped(title, 32), xlabel=wrapped(name, 32))
    for axes in grid[::3]:
        axes.set_ylabel(wrapped(f"Test {score.name}", 30))
    legend_below(figure, grid)
    models = [m for lines in shown.values() for line in lines.values() for m in line.values()]
    note = " Only the first lines and panels are drawn." * (shown != every)
    return Plot(
        f"sweep-{re.sub(r'[^A-Za-z0-9_-]', '_', setting)}",
        f"Test {score.name} against {name}, with 95% intervals; {score.hint}. "
        f"{captions.budget(results, models)}{note}",
        figure,
    )


def sweep_plots(results: StudyResults) -> Iterator[Plot]:
    """One for each setting, with a panel for each dataset."""
    models = results.study.models
    score = headline(results, models)
    for setting in dict.fromkeys(s for m in models for s in (*m.words, *m.dataset_settings)):
        if every := _sweeps(results, score, setting):
            yield _plot(results, score, setting, every)
