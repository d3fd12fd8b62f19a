"""What each likelihood loses against the process that made the data."""

from collections.abc import Iterator

import numpy as np

from bnnbench.core.specs import SyntheticDataset
from bnnbench.datasets.synthetic import generate, true_log_density
from bnnbench.report.figures.plot import Plot, colour_of, line_of, plain
from bnnbench.report.page.contents import Item
from bnnbench.report.results.model import TEST
from bnnbench.report.results.study import StudyResults
from bnnbench.report.tables.across import plain_table
from bnnbench.report.text.numbers import number


def noise_items(results: StudyResults) -> Iterator[Item]:
    """Yield a figure and a table of the shortfall in test log-likelihood, by shape of noise."""
    shapes, lost = [], dict[tuple[str, str], float]()
    for name, models in results.by_dataset.items():
        shapes.append(models[0].coordinates.get("noise_shape") or models[0].dataset_label)
        if isinstance(spec := models[0].spec.dataset, SyntheticDataset) and spec.noise:
            truth = true_log_density(spec, generate(spec)[TEST]).mean()
            lost |= {(m.entrant, name): truth - m.mean("mixture_log_likelihood") for m in models}
    if not lost:
        return
    caption = "The true test log-likelihood less each model's; 0 is the best that is possible."
    plot = Plot("noise", caption, results.models, is_wide=True)
    for index, (entrant, model) in enumerate(results.entrants.items()):
        places = np.arange(len(shapes)) + 0.6 * ((index + 0.5) / len(results.entrants) - 0.5)
        losses = [lost.get((entrant, dataset), np.nan) for dataset in results.by_dataset]
        plot.axes.vlines(places, 0, losses, color=colour_of(model), linewidth=2)
        plot.axes.plot(places, losses, marker="o", **line_of(model) | {"linestyle": ""})
    plot.axes.set_xticks(range(len(shapes)), list(map(plain, shapes)))
    plot.axes.set(xlabel="Noise", ylabel="Nats lost a test row")
    plot.axes.axhline(0, color="black", linewidth=0.6)
    yield plot.with_legend()
    parts = {
        "Nats lost a test row": lambda m: number(lost.get((m.entrant, m.dataset), np.nan), 3),
        "Test RMSE": lambda m: number(m.mean("rmse"), 3),
        "Coverage of 50% intervals": lambda m: number(m.mean("mixture_coverage_50"), 3),
    }
    table = plain_table(results, "noise", f"{caption} The RMSE includes the noise.", parts)
    table.header = ["Model", *shapes]
    yield table
