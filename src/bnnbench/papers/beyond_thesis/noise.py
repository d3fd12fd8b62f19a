"""What each likelihood loses against the process that made the data."""

from collections.abc import Iterator

import numpy as np

from bnnbench.core.specs import SyntheticDataset
from bnnbench.datasets.synthetic import generate, true_log_density
from bnnbench.planning.study import StudyModel
from bnnbench.report import captions
from bnnbench.report.across import entrants
from bnnbench.report.contents import Item
from bnnbench.report.palette import styles
from bnnbench.report.plot import Plot, legend_below, panels, plain
from bnnbench.report.results import StudyResults
from bnnbench.report.table import MISSING, Row, Table, number

METRIC = "mixture_log_likelihood"


def _truths(results: StudyResults) -> dict[str, float]:
    specs = {model.dataset: model.spec.dataset for model in results.study.models}
    return {
        name: float(true_log_density(spec, generate(spec)["in_domain"]).mean())
        for name, spec in specs.items()
        if isinstance(spec, SyntheticDataset) and spec.noise
    }


def noise_items(results: StudyResults) -> Iterator[Item]:
    """A table and a figure of the shortfall in test log-likelihood, by shape of noise."""
    if not (truths := _truths(results)):
        return
    study, first = results.study, entrants(results)
    models = {(model.entrant, model.dataset): model for model in study.models}
    shapes = [
        study.models_on(d)[0].coordinates.get("noise_shape") or results.label(d) for d in truths
    ]

    def loss(model: StudyModel | None) -> float:
        return truths[model.dataset] - results.mean(model, METRIC, "in_domain") if model else np.nan

    def part(metric: str | None) -> list[Row]:
        def cell(model: StudyModel | None) -> str:
            if not model:
                return MISSING
            return number(results.mean(model, metric, "in_domain") if metric else loss(model), 3)

        return [[m.label, *(cell(models.get((e, d))) for d in truths)] for e, m in first.items()]

    figure, (axes,) = panels(1, 1, 2.2)
    for index, (entrant, model) in enumerate(first.items()):
        places = np.arange(len(truths)) + 0.6 * ((index + 0.5) / len(first) - 0.5)
        losses = [loss(models.get((entrant, dataset))) for dataset in truths]
        colour = styles(study, model.dataset)[model.name]["color"]
        axes.vlines(places, 0, losses, color=colour, linewidth=2)
        axes.plot(places, losses, "o", color=colour, label=plain(model.label))
    axes.set_xticks(range(len(truths)), list(map(plain, shapes)))
    axes.set(xlabel="Noise", ylabel="Nats lost a test row")
    axes.axhline(0, color="black", linewidth=0.6)
    legend_below(figure, [axes])
    caption = "The true test log-likelihood less each model's; 0 is the best that is possible. "
    yield Plot("noise", caption + captions.budget(results), figure)
    yield Table(
        "noise",
        f"{caption}The RMSE includes the noise. {captions.budget(results)}",
        ["Model", *shapes],
        {
            "Nats lost a test row": part(None),
            "Test RMSE": part("rmse"),
            "Coverage of 50% intervals": part("mixture_coverage_50"),
        },
        may_span=True,
    )
