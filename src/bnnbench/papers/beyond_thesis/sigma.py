"""Under which methods, priors and temperatures the thesis's conclusions about σ hold."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from bnnbench.core.specs import Params, RunSpec, Sigma
from bnnbench.papers.honsi2023.conclusions import GAUSSIAN, has_true_sigma, verdicts
from bnnbench.report.figures.palette import COLOURS
from bnnbench.report.figures.plot import Plot
from bnnbench.report.figures.scales import fit_axis
from bnnbench.report.page.contents import Item
from bnnbench.report.results.model import ModelResults, Models
from bnnbench.report.results.study import StudyResults
from bnnbench.report.tables.table import TextTable
from bnnbench.report.text import captions
from bnnbench.report.text.numbers import MISSING, number

_SHOWN = {
    "Train RMSE": ("rmse", "train"),
    "Test RMSE": ("rmse", "in_domain"),
    "Epistemic SD": ("epistemic_sd_mean", "in_domain"),
    "Test log-likelihood": ("log_likelihood", "in_domain"),
    "90% coverage": ("coverage_90", "in_domain"),
}
_DRAWN = ("Test RMSE", "Epistemic SD", "Test log-likelihood")


def _tally_table(models: Models) -> TextTable:
    """Return the table of conclusions, counted over the datasets and networks."""
    judged, tallies = verdicts(models), defaultdict(lambda: defaultdict(list))  # type: ignore[var-annotated]
    for conclusion, model, _, holds in (each for group in judged.values() for each in group):
        tallies[model.label_without("architecture", "sigma_spec")][conclusion].append(holds)
    table = TextTable(
        "conclusions-counted",
        "In how many cases each of the thesis's conclusions holds. The table of conclusions has "
        f"the cases and the criteria. {captions.budget(models)}",
        ["Posterior", *judged],
        may_span=True,
    )
    for label, own in tallies.items():
        table.add(
            label, *(f"{sum(own[c])} of {len(own[c])}" if own[c] else MISSING for c in judged)
        )
    return table


def _temperature(model: ModelResults) -> float:
    return model.spec.params.get("temperature", 1.0)


def _fitted_sigma(model: ModelResults) -> float:
    """A power of a Gaussian likelihood is, as a function of the weights, another Gaussian."""
    return (model.spec.sigma.value or math.nan) * math.sqrt(_temperature(model))


def _family(model: ModelResults) -> RunSpec:
    """Return all of a model's settings but its σ and its temperature."""
    return replace(model.spec, sigma=Sigma(), params=Params(model.spec.params, temperature=None))


def _cold_items(family: Models) -> Iterator[Item]:
    """Set a wrong σ at T = 1 beside the true σ at the temperature that gives the same posterior."""
    lines = {
        "σ varies, T = 1": [model for model in family if _temperature(model) == 1],
        "true σ, T varies": [model for model in family if has_true_sigma(model)],
    }
    shown = sorted(dict.fromkeys(m for line in lines.values() for m in line), key=_fitted_sigma)
    caption = (
        "Models with the same σ √T have the same posterior over the weights, and differ in the "
        f"noise that their predictions add. {GAUSSIAN}"
    )
    plot = Plot("cold", f"{caption} {captions.budget(shown)}", panels=len(_DRAWN), height=2)
    for axes, title in zip(plot.panels, _DRAWN, strict=True):
        for (label, line), colour, marker in zip(lines.items(), COLOURS, "ox", strict=False):
            points = sorted((_fitted_sigma(model), model.mean(*_SHOWN[title])) for model in line)
            axes.plot(*zip(*points, strict=True), marker=marker, color=colour, label=label)
        axes.set(xscale="log", xlabel="σ √T", ylabel=title)
        fit_axis(axes, "y", [model.estimate(*_SHOWN[title]) for model in shown])
    yield plot.with_legend()
    table = TextTable("cold", caption, ["σ √T", "σ", "T", *_SHOWN], shown, may_span=True)
    for model in shown:
        table.add(
            f"{_fitted_sigma(model):.2g}{captions.marks(model)}",
            *(f"{value:g}" for value in (model.spec.sigma.value, _temperature(model))),
            *(number(model.mean(*key), 2) for key in _SHOWN.values()),
        )
    yield table


def sigma_items(results: StudyResults) -> Iterator[Item]:
    """Yield the count of conclusions, and the cold posteriors if the true σ was tempered."""
    yield _tally_table(results.models)
    fixed = [model for model in results.models if model.spec.sigma.value]
    if tempered := [model for model in fixed if has_true_sigma(model) and _temperature(model) != 1]:
        yield from _cold_items([model for model in fixed if _family(model) == _family(tempered[0])])
