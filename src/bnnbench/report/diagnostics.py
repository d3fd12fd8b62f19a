"""Figures that check predictions against the test rows."""

from collections.abc import Iterator

import numpy as np

from bnnbench.metrics.regression import CALIBRATION_LEVELS, coverage, predictive_sd
from bnnbench.report import captions
from bnnbench.report.plot import COLOURS, Plot, pages, panels, plain
from bnnbench.report.results import SPLIT_TITLES, StudyResults
from bnnbench.store.runs import Run

_MOST_POINTS = 300
_HALF_WIDTH_90 = 1.645
_DIAGONAL = {"color": "0.5", "linewidth": 0.6, "linestyle": "--"}


def _coverage_curve(run: Run, split: str) -> np.ndarray:
    points = run.predictions[split]
    return coverage((points["y"] - points["mean"]) / predictive_sd(points), CALIBRATION_LEVELS)


def calibration_plots(results: StudyResults, dataset: str) -> Iterator[Plot]:
    for page in pages(results.study.models_on(dataset)):
        splits = [split for split in results.splits(page.models[0]) if split != "train"]
        figure, (*grid, legend) = panels(len(splits) + 1, len(splits) + 1, 2.6)
        for model, colour in zip(page.models, COLOURS, strict=False):
            seeds = [[_coverage_curve(r, s) for s in splits] for r in results.runs(model, *splits)]
            for axes, covered in zip(grid, np.mean(seeds, axis=0), strict=True):
                axes.plot(CALIBRATION_LEVELS, covered, color=colour, label=model.name)
        for axes, split in zip(grid, splits, strict=True):
            axes.plot([0, 1], [0, 1], **_DIAGONAL)  # type: ignore[arg-type]
            axes.set(title=SPLIT_TITLES[split], xlabel="Interval's level", ylabel="Share covered")
        legend.legend(*grid[0].get_legend_handles_labels(), loc="center")
        legend.set_axis_off()
        yield Plot(
            f"calibration-{dataset}{page.suffix}",
            f"Calibration on {dataset}, averaged across seeds. A curve under the diagonal is "
            f"overconfident. {captions.budget(page.models)}{page.note}",
            figure,
        )


def prediction_plots(results: StudyResults, dataset: str) -> Iterator[Plot]:
    for page in pages(results.study.models_on(dataset)):
        figure, grid = panels(len(page.models), min(len(page.models), 4), 2.1, share=True)
        for axes, model, colour in zip(grid, page.models, COLOURS, strict=False):
            run = results.first_run(model, "in_domain")
            points = run.predictions["in_domain"]
            shown = slice(None, None, -(-len(points["y"]) // _MOST_POINTS))
            y, mean, sd = points["y"][shown], points["mean"][shown], predictive_sd(points)[shown]
            reach = _HALF_WIDTH_90 * sd
            axes.vlines(y, mean - reach, mean + reach, color=colour, alpha=0.2, linewidth=0.5)
            axes.plot(y, mean, ".", color=colour, markersize=2)
            axes.plot([y.min(), y.max()], [y.min(), y.max()], **_DIAGONAL)  # type: ignore[arg-type]
            axes.set_title(model.name, fontsize=min(8, 210 / len(model.name)))
        figure.supxlabel(f"Observed {plain(run.target)}", fontsize="medium")
        figure.supylabel("Predicted", fontsize="medium")
        yield Plot(
            f"predictions-{dataset}{page.suffix}",
            f"Predicted against observed {run.target} on {dataset}, with 90% intervals: up to "
            f"{_MOST_POINTS} test rows, for each model's first seed.{page.note}",
            figure,
        )
