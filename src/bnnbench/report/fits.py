"""Fits to data with one input: the thesis's figures 2.3, 3.1 and 3.2, and the toy problem."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bnnbench.config.study import Model
from bnnbench.metrics.regression import predictive_sd
from bnnbench.report import captions, caveats
from bnnbench.report.numbers import number
from bnnbench.report.plot import COLOURS, Plot, pages, panels
from bnnbench.report.results import StudyResults
from bnnbench.store.runs import Run

BAND_SDS = 3
_SPLITS = ("train", "in_domain", "out_of_domain")
_MARGIN = 0.3  # of the training inputs' range, shown on either side


def _draw(axes: Axes, run: Run, members: bool) -> None:
    train = run.predictions["train"]
    tests = [split for name, split in run.predictions.items() if name != "train"]
    joined = {name: np.concatenate([test[name] for test in tests]) for name in train}
    low, high = train["x"].min(), train["x"].max()
    low, high = low - _MARGIN * (high - low), high + _MARGIN * (high - low)
    order = np.argsort(joined["x"])
    order = order[(low <= joined["x"][order]) & (joined["x"][order] <= high)]
    line = {name: values[order] for name, values in joined.items()}
    bands = {"total": (predictive_sd(line), 0.15), "epistemic": (line["epistemic_sd"], 0.25)}
    for name, (sd, alpha) in bands.items():
        edges = line["mean"] - BAND_SDS * sd, line["mean"] + BAND_SDS * sd
        label = f"± {BAND_SDS} {name} SD"
        axes.fill_between(
            line["x"], *edges, color=COLOURS[0], alpha=alpha, linewidth=0, label=label
        )
    if members:
        axes.plot(line["x"], line["components"], color=COLOURS[1], linewidth=0.4)
    axes.plot(line["x"], line["mean"], color=COLOURS[0], label="mean")
    size = 6 if len(train["x"]) < 20 else 2.5
    axes.plot(train["x"], train["y"], ".", color="black", markersize=size, label="training rows")
    middle, reach = (train["y"].max() + train["y"].min()) / 2, 1.5 * np.ptp(train["y"]) or 1
    axes.set(xlim=(low, high), ylim=(middle - reach, middle + reach))


def fits_figure(
    results: StudyResults,
    models: Sequence[Model],
    title: Callable[[Model], str],
    columns: int,
    members: bool = False,
) -> Figure:
    figure, grid = panels(len(models), columns, 2.6 if len(models) <= columns else 2.0, share=True)
    for axes, model in zip(grid, models, strict=True):
        _draw(axes, results.first_run(model, *_SPLITS), members)
        axes.set_title(title(model) + caveats.marks(results, model))
    figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
    return figure


def is_one_dimensional(results: StudyResults, dataset: str) -> bool:
    model = results.study.models_on(dataset)[0]
    return "x" in results.first_run(model, "train").predictions["train"]


def fit_plots(results: StudyResults, dataset: str) -> Iterator[Plot]:
    def title(model: Model) -> str:
        sigma = number(results.values(model, "noise_sd_mean", "train")[0])
        return f"{model.name}\nσ = {sigma}{'' if model.spec.sigma.value else ', inferred'}"

    for page in pages(results.study.models_on(dataset), size=9):
        yield Plot(
            f"fits-{dataset}{page.suffix}",
            f"Fits to {dataset}, for each model's first seed. {captions.budget(page.models)}"
            f"{caveats.explanations(results, page.models)}{page.note}",
            fits_figure(results, page.models, title, min(len(page.models), 3)),
        )


def toy_plots(results: StudyResults) -> Iterator[Plot]:
    """Pearce et al.'s two figures: the methods by activation, and three kinds of ensemble."""
    models = [m for m in results.study.models if is_one_dimensional(results, m.dataset)]
    contrasted = ("unconstrained", "regularized")
    methods = sorted(
        (model for model in models if model.spec.method not in contrasted),
        key=lambda model: model.spec.activation != "relu",
    )
    ensembles = [
        model
        for method in (*contrasted, "anchored")
        for model in models
        if (model.spec.method, model.spec.activation) == (method, "relu")
    ]

    def title(model: Model) -> str:
        return f"{model.spec.method}, {model.spec.activation}"

    for name, subject, chosen, columns in (
        ("methods", "Each method under the same prior", methods, 5),
        ("ensembles", "Ensembles, with their members in orange", ensembles, 3),
    ):
        if chosen:
            caption = f"{subject}. {captions.budget(chosen)}{caveats.explanations(results, chosen)}"
            figure = fits_figure(results, chosen, title, columns, members=name == "ensembles")
            yield Plot(name, caption, figure)
