"""Fits to data with one input."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bnnbench.distributions.base import FORM, stored_sd
from bnnbench.planning.study import StudyModel
from bnnbench.report import captions
from bnnbench.report.palette import method_colours
from bnnbench.report.plot import COLUMN, WIDTH, Plot, pages, panels, wrapped
from bnnbench.report.results import StudyResults
from bnnbench.report.table import number
from bnnbench.store.runs import Run

BAND_SDS = 3
_SPLITS = ("train", "in_domain", "out_of_domain")
_MARGIN = 0.3  # of the training inputs' range, shown on either side


def _draw(axes: Axes, run: Run, colour: str, members: bool) -> None:
    train = run.predictions["train"]
    tests = [split for name, split in run.predictions.items() if name != "train"]
    names = [name for name in train if not name.startswith(FORM)]
    joined = {name: np.concatenate([test[name] for test in tests]) for name in names}
    low, high = train["x"].min(), train["x"].max()
    low, high = low - _MARGIN * (high - low), high + _MARGIN * (high - low)
    order = np.argsort(joined["x"])
    order = order[(low <= joined["x"][order]) & (joined["x"][order] <= high)]
    line = {name: values[order] for name, values in joined.items()}
    bands = {"total": (stored_sd(line), 0.15)}
    if "epistemic_sd" in line:
        bands["epistemic"] = (line["epistemic_sd"], 0.25)
    for name, (sd, alpha) in bands.items():
        edges = line["mean"] - BAND_SDS * sd, line["mean"] + BAND_SDS * sd
        label = f"within {BAND_SDS} {name} SD"
        axes.fill_between(line["x"], *edges, color=colour, alpha=alpha, linewidth=0, label=label)
    if members:
        axes.plot(line["x"], line["components"], color="0.3", linewidth=0.4)
    axes.plot(line["x"], line["mean"], color=colour, label="mean")
    size = 6 if len(train["x"]) < 20 else 2.5
    axes.plot(train["x"], train["y"], ".", color="black", markersize=size, label="training rows")
    middle, reach = (train["y"].max() + train["y"].min()) / 2, 1.5 * np.ptp(train["y"]) or 1
    axes.set(xlim=(low, high), ylim=(middle - reach, middle + reach))


def fits_figure(
    results: StudyResults,
    models: Sequence[StudyModel],
    title: Callable[[StudyModel], str],
    columns: int,
    members: bool = False,
) -> Figure:
    """A panel for each model's first seed; with `members`, its components are drawn too."""
    height, width = 2.6 if len(models) <= columns else 2.0, WIDTH if columns > 1 else COLUMN
    figure, grid = panels(len(models), columns, height, share=True, width=width)
    colours = method_colours(results.study)
    for axes, model in zip(grid, models, strict=True):
        _draw(
            axes, results.first_run(model, *_SPLITS), colours[model.coordinates["method"]], members
        )
        axes.set_title(title(model) + captions.marks(results, model))
    legend = grid[0].get_legend_handles_labels()
    figure.legend(*legend, loc="outside lower center", ncols=4 if columns > 1 else 2)
    return figure


def is_one_dimensional(results: StudyResults, dataset: str) -> bool:
    """Only then do runs keep their inputs."""
    model = results.study.models_on(dataset)[0]
    return "x" in results.first_run(model, "train").predictions["train"]


def fit_plots(results: StudyResults, dataset: str) -> Iterator[Plot]:
    """Nine models to a figure."""

    def title(model: StudyModel) -> str:
        if not len(noise := results.values(model, "noise_sd_mean", "train")):
            return wrapped(model.label, 30)
        inferred = "" if model.spec.sigma.value else ", inferred"
        return f"{wrapped(model.label_without('sigma_spec'), 30)}\nσ = {number(noise[0])}{inferred}"

    for page in pages(results.study.models_on(dataset), size=9):
        yield Plot(
            f"fits-{dataset}{page.suffix}",
            f"Fits to {results.label(dataset)}, for each model's first seed. "
            f"{captions.budget(results, page.models)}"
            f"{captions.explanations(results, page.models)}{page.note}",
            fits_figure(results, page.models, title, min(len(page.models), 3)),
        )
