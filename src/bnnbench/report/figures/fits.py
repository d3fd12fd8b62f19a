"""Fits to data with one input."""

from collections.abc import Callable, Iterator

import numpy as np
from matplotlib.axes import Axes
from scipy.special import ndtr

from bnnbench.core.specs import SyntheticDataset
from bnnbench.distributions.storage import from_stored
from bnnbench.report.figures.palette import method_colours
from bnnbench.report.figures.plot import Plot, paged, wrapped
from bnnbench.report.results.model import ModelResults, Models
from bnnbench.report.text.captions import marks
from bnnbench.report.text.numbers import number
from bnnbench.targets.scoring import TEST_SPLITS

_BAND_SDS = 3  # the interval holds as much as this many SDs of a Gaussian
_MARGIN = 0.3  # of the training inputs' range, shown on either side


def _draw(axes: Axes, model: ModelResults, members: bool) -> None:
    splits = model.first_run("train", *TEST_SPLITS).predictions
    train, ends = splits.pop("train"), ndtr([-_BAND_SDS, _BAND_SDS])
    tests = [each | {"band": from_stored(each).quantile(ends).T} for each in splits.values()]
    names = tests[0].keys() & {"x", "mean", "band", "epistemic_sd", "components"}
    line = {name: np.concatenate([test[name] for test in tests]) for name in names}
    low, high = train["x"].min(), train["x"].max()
    low, high = low - _MARGIN * (high - low), high + _MARGIN * (high - low)
    order = np.argsort(line["x"])
    order = order[(low <= line["x"][order]) & (line["x"][order] <= high)]
    line = {name: values[order] for name, values in line.items()}
    middle, reach = (train["y"].max() + train["y"].min()) / 2, 1.5 * np.ptp(train["y"]) or 1
    x, colour = line["x"], method_colours(model.study)[model.coordinates["method"]]
    band = line["band"].T.clip(middle - reach, middle + reach)  # a conformal one may be infinite
    axes.fill_between(
        x, *band, color=colour, alpha=0.25, lw=0, label=f"{np.ptp(ends):.1%} interval"
    )
    if "epistemic_sd" in line:
        band = line["mean"] + np.outer([-_BAND_SDS, _BAND_SDS], line["epistemic_sd"])
        label = f"within {_BAND_SDS} epistemic SD"
        axes.fill_between(x, *band, ec=colour, fc="none", ls="--", lw=0.7, label=label)
    if members:
        axes.plot(x, line["components"], color="0.3", linewidth=0.4)
    axes.plot(x, line["mean"], color=colour, label="mean")
    size = 6 if len(train["x"]) < 20 else 2.5
    axes.plot(train["x"], train["y"], ".", color="black", markersize=size, label="training rows")
    axes.set(xlim=(low, high), ylim=(middle - reach, middle + reach))


def fits_plot(
    name: str,
    caption: str,
    models: Models,
    title: Callable[[ModelResults], str],
    columns: int = 3,
    members: bool = False,
) -> Plot:
    """Draw a panel for each model's first seed. With `members`, its components are drawn too."""
    height = 2.6 if len(models) <= columns else 2.0
    plot = Plot(name, caption, models, len(models), height, columns, share=True)
    for axes, model in zip(plot.panels, models, strict=True):
        _draw(axes, model, members)
        axes.set_title(title(model) + marks(model))
    return plot.with_legend()


def _title(model: ModelResults) -> str:
    if not len(noise := model.values("noise_sd_mean", "train")):
        return wrapped(model.label, 30)
    inferred = "" if model.spec.sigma.value else ", inferred"
    return f"{wrapped(model.label_without('sigma_spec'), 30)}\nσ = {number(noise[0])}{inferred}"


def has_one_input(model: ModelResults) -> bool:
    """Return whether the model's dataset is a synthetic one of a single input."""
    return isinstance(model.spec.dataset, SyntheticDataset) and model.spec.dataset.dimensions == 1


def fit_plots(models: Models) -> Iterator[Plot]:
    """Draw the fits to a synthetic dataset of one input, nine to a figure."""
    name = f"fits-{models[0].dataset}"
    caption = f"Fits to {models[0].dataset_label}, for each model's first seed."
    drawn = list(filter(has_one_input, models))
    return paged(lambda page: fits_plot(name, caption, page, _title), drawn, size=9)
