"""Under which methods, priors and temperatures the thesis's conclusions about σ hold."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from bnnbench.core.specs import Params, RunSpec, Sigma
from bnnbench.papers.honsi2023.conclusions import verdicts
from bnnbench.papers.honsi2023.tables import has_true_sigma
from bnnbench.planning.study import StudyModel
from bnnbench.report import captions
from bnnbench.report.contents import Item
from bnnbench.report.plot import COLOURS, Plot, fit_axis, legend_below, panels
from bnnbench.report.results import StudyResults
from bnnbench.report.table import MISSING, Row, Table, number

_SHOWN = {
    "Train RMSE": ("rmse", "train"),
    "Test RMSE": ("rmse", "in_domain"),
    "Epistemic SD": ("epistemic_sd_mean", "in_domain"),
    "Test log-likelihood": ("log_likelihood", "in_domain"),
    "90% coverage": ("coverage_90", "in_domain"),
}
_DRAWN = ("Test RMSE", "Epistemic SD", "Test log-likelihood")


def tally_table(results: StudyResults) -> Iterator[Table]:
    """The table of conclusions, counted over the datasets and networks."""
    judged, tallies = verdicts(results), defaultdict(lambda: defaultdict(list))  # type: ignore[var-annotated]
    for conclusion, group in judged.items():
        for verdict in group:
            label = verdict.model.label_without("architecture", "sigma_spec")
            tallies[label][conclusion].append(verdict.holds)
    rows: list[Row] = [
        [label, *(f"{sum(own[c])} of {len(own[c])}" if own[c] else MISSING for c in judged)]
        for label, own in tallies.items()
    ]
    if rows:
        yield Table(
            "conclusions-counted",
            "In how many cases each of the thesis's conclusions holds. The table of conclusions "
            f"has the cases and the criteria. {captions.budget(results)}",
            ["Posterior", *judged],
            {"": rows},
            may_span=True,
        )


def _temperature(model: StudyModel) -> float:
    return model.spec.params.get("temperature", 1.0)


def _fitted_sigma(model: StudyModel) -> float:
    """A power of a Gaussian likelihood is, as a function of the weights, another Gaussian."""
    return (model.spec.sigma.value or math.nan) * math.sqrt(_temperature(model))


def _family(model: StudyModel) -> RunSpec:
    """All but its σ and its temperature."""
    return replace(model.spec, sigma=Sigma(), params=Params(model.spec.params, temperature=None))


def cold_items(results: StudyResults) -> Iterator[Item]:
    """A wrong σ at T = 1, beside the true σ at the temperature that gives the same posterior."""
    fixed = [model for model in results.study.models if model.spec.sigma.value]
    tempered = [model for model in fixed if has_true_sigma(model) and _temperature(model) != 1]
    if not tempered:
        return
    models = [model for model in fixed if _family(model) == _family(tempered[0])]
    lines = {
        "σ varies, T = 1": [model for model in models if _temperature(model) == 1],
        "true σ, T varies": [model for model in models if has_true_sigma(model)],
    }
    shown = sorted({m.name: m for line in lines.values() for m in line}.values(), key=_fitted_sigma)
    figure, grid = panels(len(_DRAWN), len(_DRAWN), 2)
    for axes, title in zip(grid, _DRAWN, strict=True):
        for (label, line), colour, marker in zip(lines.items(), COLOURS, "ox", strict=False):
            line = sorted(line, key=_fitted_sigma)
            values = [results.mean(model, *_SHOWN[title]) for model in line]
            axes.plot(
                list(map(_fitted_sigma, line)), values, marker=marker, color=colour, label=label
            )
        axes.set(xscale="log", xlabel="σ √T", ylabel=title)
        fit_axis(axes, "y", [results.estimate(model, *_SHOWN[title]) for model in shown])
    legend_below(figure, grid)
    caption = (
        "Models with the same σ √T have the same posterior over the weights, and differ in the "
        f"noise that their predictions add. {captions.budget(results, shown)}"
    )
    yield Plot("cold", caption, figure)
    rows: list[Row] = [
        [
            f"{_fitted_sigma(model):.2g}{captions.marks(results, model)}",
            *(f"{value:g}" for value in (model.spec.sigma.value, _temperature(model))),
            *(number(results.mean(model, *key), 2) for key in _SHOWN.values()),
        ]
        for model in shown
    ]
    caption += captions.explanations(results, shown)
    yield Table("cold", caption, ["σ √T", "σ", "T", *_SHOWN], {"": rows}, may_span=True)
