"""The score against each numeric setting that a study sweeps."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bnnbench.report.figures.palette import method_colours, shades, style_of
from bnnbench.report.figures.plot import Plot, wrapped
from bnnbench.report.figures.scales import fit_axis
from bnnbench.report.results.model import ModelResults, Models
from bnnbench.report.results.scores import Score, headline
from bnnbench.report.text import captions

Lines = dict[str, dict[float, ModelResults]]  # by label, and then by the setting's value
_SIGMA = "sigma_spec"
_MOST_PANELS, _MOST_LINES, _MOST_TICKS = 12, 8, 6


def _title(model: ModelResults, setting: str) -> str:
    """Return the title of a model's panel. Datasets that differ only in the setting share one."""
    if setting not in model.dataset_settings:
        is_relative = setting == _SIGMA and model.spec.sigma.standardized
        return model.dataset_label + ", σ in SDs of the target" * is_relative
    rest = (f"{s}={model.coordinates.get(s)}" for s in model.dataset_settings if s != setting)
    return ", ".join([model.coordinates["dataset"], *rest])


def _sweeps(models: Models, setting: str) -> dict[str, Lines]:
    """Return the models that differ in nothing but this setting, by panel."""
    found: dict[str, Lines] = defaultdict(lambda: defaultdict(dict))
    for model in models:
        value = model.spec.sigma.value if setting == _SIGMA else model.coordinates.get(setting)
        if isinstance(value, int | float) and not isinstance(value, bool):
            found[_title(model, setting)][model.label_without(setting)][value] = model
    swept = {
        title: {label: dict(sorted(line.items())) for label, line in lines.items() if len(line) > 1}
        for title, lines in found.items()
    }
    return {title: lines for title, lines in swept.items() if lines}


def _styles(first: dict[str, ModelResults], setting: str) -> dict[str, dict[str, Any]]:
    """Style each line by its first model. Across datasets, that has a style already."""
    if any(setting in model.dataset_settings for model in first.values()):
        return {label: style_of(model.study, model) for label, model in first.items()}
    colours, found = method_colours(next(iter(first.values())).study), dict[str, Any]()
    for method, colour in colours.items():
        own = [label for label, model in first.items() if model.coordinates["method"] == method]
        found |= dict(zip(own, shades(colour, len(own), len(colours) == 1), strict=True))
    return {label: {"color": colour} for label, colour in found.items()}


def _draw(axes: Axes, score: Score, lines: Lines, styles: dict, inferred: Models) -> None:
    """Draw one panel. A model that infers σ is a level beside those that fix it."""
    drawn = []
    for label, line in lines.items():
        estimates = [score.estimate(model) for model in line.values()]
        means, _, lower, upper = np.array([found[:4] for found in estimates]).T
        axes.plot(list(line), means, marker=".", label=wrapped(label, 40), **styles[label])
        axes.vlines(list(line), lower, upper, color=styles[label]["color"], linewidth=0.7)
        drawn += estimates
        for model in inferred:
            if (model.dataset, model.label_without(_SIGMA)) == (line[min(line)].dataset, label):
                drawn.append(score.estimate(model))
                dashed = styles[label] | {"linestyle": "--", "label": wrapped(model.label, 40)}
                axes.axhline(drawn[-1].mean, linewidth=0.8, **dashed)
    values = sorted({value for line in lines.values() for value in line})
    if values[0] > 0 and values[-1] >= 8 * values[0]:
        axes.set_xscale("log")
    if len(values) <= _MOST_TICKS:
        axes.set_xticks(values, [f"{value:g}".replace("-", "−") for value in values])
        axes.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
    fit_axis(axes, "y", drawn)


def _plot(score: Score, setting: str, every: dict[str, Lines], models: Models) -> Plot:
    first = {label: line[min(line)] for lines in every.values() for label, line in lines.items()}
    styles = _styles(dict(list(first.items())[:_MOST_LINES]), setting)
    kept = {t: {n: line for n, line in lines.items() if n in styles} for t, lines in every.items()}
    shown = dict([item for item in kept.items() if item[1]][:_MOST_PANELS])
    swept = [m for lines in shown.values() for line in lines.values() for m in line.values()]
    name = "σ" if setting == _SIGMA else setting
    plot = Plot(
        f"sweep-{re.sub(r'[^A-Za-z0-9_-]', '_', setting)}",
        f"Test {score.name} against {name}, with 95% intervals; {score.hint}. "
        + captions.budget(swept)
        + " Only the first lines and panels are drawn." * (shown != every),
        panels=len(shown),
        height=2.1,
    )
    inferred = [m for m in models if setting == _SIGMA and m.spec.sigma.value is None]
    for axes, (title, lines) in zip(plot.panels, shown.items(), strict=True):
        _draw(axes, score, lines, styles, inferred)
        axes.set(title=wrapped(title, 32), xlabel=wrapped(name, 32))
    plot.label_left(f"Test {score.name}")
    return plot.with_legend()


def sweep_plots(models: Models) -> Iterator[Plot]:
    """Draw a figure for each swept setting of a study, with a panel for each dataset."""
    score = headline(models)
    models = [model for model in models if math.isfinite(score.estimate(model).mean)]
    for setting in dict.fromkeys(s for m in models for s in (*m.words, *m.dataset_settings)):
        if every := _sweeps(models, setting):
            yield _plot(score, setting, every, models)
