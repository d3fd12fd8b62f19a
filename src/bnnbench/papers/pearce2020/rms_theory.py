"""Randomised MAP sampling in two dimensions, and how Gaussian a network's likelihood is."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from bnnbench.datasets.kinds import rows_of
from bnnbench.fitting.model import Model
from bnnbench.papers.pearce2020.rms import (
    DataFactor,
    Moments,
    estimates,
    exact_anchors,
    posterior,
    sample,
)
from bnnbench.report.figures.palette import COLOURS
from bnnbench.report.figures.plot import Plot, wrapped
from bnnbench.report.results.model import ModelResults
from bnnbench.report.results.study import StudyResults
from bnnbench.report.tables.table import TextTable
from bnnbench.report.text.numbers import number

_PRIOR = Moments(np.zeros(2), np.eye(2))
_PINNED = 1e4  # the precision of a direction that the data fix
_LIKELIHOODS = {
    "General case": DataFactor(np.array([1.2, 0.8]), np.array([[2.0, -1.1], [-1.1, 1.4]])),
    "θ₂ untouched by the data": DataFactor(np.array([1.2, 0.0]), np.diag([2.0, 0.0])),
    "Perfect correlation": DataFactor(np.array([1.0, 0.0]), _PINNED * np.outer([1, -1], [1, -1])),
}
_DRAWS, _REACH, _CONTOUR_SDS = 150, 3.5, 2
_SLICES, _POINTS = 4, 61
_FIRST_REACH, _WIDEST_REACH = 2.0**-8, 16
_DROP = 5  # a slice ends where the log-likelihood has fallen by this much


def _anchors(likelihood: DataFactor) -> dict[str, Moments]:
    return {"Exact RMS": exact_anchors(_PRIOR, likelihood), "Anchors from the prior": _PRIOR}


def _ellipse(axes: Axes, gaussian: Moments, colour: str, label: str, style: str) -> None:
    angles = np.linspace(0, 2 * np.pi, 200)
    circle = _CONTOUR_SDS * np.array([np.cos(angles), np.sin(angles)])
    points = gaussian.mean[:, None] + np.linalg.cholesky(gaussian.covariance) @ circle
    axes.plot(*points, style, color=colour, label=label)


def _shade(axes: Axes, likelihood: DataFactor) -> None:
    """The likelihood may be a ridge, so it is drawn as a density and not as an ellipse."""
    side = np.linspace(-_REACH, _REACH, 300)
    offsets = np.stack(np.meshgrid(side, side), axis=-1) - likelihood.mean
    squares = np.einsum("...i,ij,...j", offsets, likelihood.precision, offsets)
    extent = (-_REACH, _REACH, -_REACH, _REACH)
    axes.imshow(np.exp(-squares / 2), "Greys", vmin=0, vmax=2.5, extent=extent, origin="lower")


def _algorithm_plot() -> Plot:
    plot = Plot(
        "rms",
        "Randomised MAP sampling with two parameters. The likelihood is grey, and ellipses are at "
        f"{_CONTOUR_SDS} SD. Anchors from the prior give the right mean but too little variance, "
        "except along a direction that the data leave alone or pin.",
        panels=3 * len(_LIKELIHOODS),
        share=True,
    )
    for row, (case, likelihood) in enumerate(_LIKELIHOODS.items()):
        first, *others = plot.panels[3 * row : 3 * row + 3]
        _shade(first, likelihood)
        _ellipse(first, _PRIOR, COLOURS[2], "prior", "-")
        first.set(title=case, ylabel="θ₂")
        for axes, (title, anchors) in zip(others, _anchors(likelihood).items(), strict=True):
            _, solutions = sample(_PRIOR, likelihood, anchors, _DRAWS, seed=0)
            axes.plot(*solutions.T, ".", color=COLOURS[1], markersize=2, label="anchored estimates")
            exact = estimates(_PRIOR, likelihood, anchors)
            _ellipse(axes, exact, COLOURS[1], "their distribution", "-")
            axes.set(title=title, aspect="equal", xlim=(-_REACH, _REACH), ylim=(-_REACH, _REACH))
        for axes in (first, *others):
            _ellipse(axes, posterior(_PRIOR, likelihood), COLOURS[0], "posterior", "--")
    for axes in plot.panels[-3:]:
        axes.set_xlabel("θ₁")
    return plot.with_legend()


def _moments_table() -> TextTable:
    caption = "The posterior beside the distribution of the anchored estimate, in closed form."
    table = TextTable("rms", caption, ["", "Mean θ1", "Mean θ2", "SD θ1", "SD θ2", "Correlation"])
    for case, likelihood in _LIKELIHOODS.items():
        found = {name: estimates(_PRIOR, likelihood, a) for name, a in _anchors(likelihood).items()}
        for name, (mean, covariance) in (
            {"Posterior": posterior(_PRIOR, likelihood)} | found
        ).items():
            sds = np.sqrt(np.diag(covariance))
            values = (*mean, *sds, covariance[0, 1] / sds.prod())
            table.add(name, *(number(value, 3) for value in values), under=case.replace("₂", "2"))
    return table


def _reach(at: Callable[[float], float], direction: int) -> float:
    reach, floor = _FIRST_REACH, at(0) - _DROP
    while reach < _WIDEST_REACH and at(direction * reach) > floor:
        reach *= 2
    return direction * reach


def _draw_slices(grid: Sequence[Axes], model: ModelResults) -> None:
    """Draw the training likelihood of an ensemble's first member, along weights its seed picks."""
    run = model.first_run("posterior", "train")
    (x, y), trained = (
        rows_of(run.spec, model.content()).splits["train"],
        run.posterior["parameters"][:1],
    )

    def log_likelihood(weight: int, shift: float) -> float:
        moved = trained.copy()
        moved[0, weight] += shift
        chunks = Model(replace(run, posterior=run.posterior | {"parameters": moved})).chunks(x)
        return run.target.joined(list(chunks)).log_density(y).sum(dtype=float)

    weights = np.random.default_rng(run.spec.seed).permutation(trained.size)
    for axes, weight in zip(grid, weights, strict=False):
        at = partial(log_likelihood, weight)
        shifts = np.linspace(_reach(at, -1), _reach(at, 1), _POINTS)
        values = np.array([at(shift) for shift in shifts])
        axes.plot(trained[0, weight] + shifts, np.exp(values - values.max()))
        axes.axvline(trained[0, weight], color="grey", linestyle=":", linewidth=0.8)
        axes.set(xlabel=f"Weight {weight:,}", ylim=(-0.05, 1.05))
    grid[0].set_ylabel("Relative likelihood")
    grid[0].set_title(wrapped(model.title, 24))


def rms_items(results: StudyResults) -> Iterator[TextTable | Plot]:
    """Yield the closed-form examples, and the slices if the study's models are ensembles."""
    yield from (_algorithm_plot(), _moments_table())
    if all("parameters" in model.first_run("posterior").posterior for model in results.models):
        plot = Plot(
            "slices",
            "The likelihood of the training rows along random weights of a trained network, with "
            "the other weights held. The dotted line is the trained value. A flat slice is a "
            "weight that the data do not touch.",
            results.models,
            _SLICES * len(results.models),
            height=1.9,
            columns=_SLICES,
        )
        for row, model in enumerate(results.models):
            _draw_slices(plot.panels[_SLICES * row : _SLICES * (row + 1)], model)
        yield plot
