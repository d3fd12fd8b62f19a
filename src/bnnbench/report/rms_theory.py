"""Randomised MAP sampling in two dimensions, and how Gaussian a network's likelihood is."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bnnbench.methods import rms
from bnnbench.methods.ensembles.slices import likelihood_slices
from bnnbench.report import captions
from bnnbench.report.numbers import number
from bnnbench.report.plot import COLOURS, WIDTH, Plot
from bnnbench.report.results import StudyResults
from bnnbench.report.table import Row, Table

_PRIOR = rms.Gaussian(np.zeros(2), np.eye(2))
_PINNED = 1e4  # the precision of a direction that the data fix
_LIKELIHOODS = {
    "General case": rms.Likelihood(np.array([1.2, 0.8]), np.array([[2.0, -1.1], [-1.1, 1.4]])),
    "θ₂ untouched by the data": rms.Likelihood(np.array([1.2, 0.0]), np.diag([2.0, 0.0])),
    "Perfect correlation": rms.Likelihood(
        np.array([1.0, 0.0]), _PINNED * np.outer([1, -1], [1, -1])
    ),
}
_DRAWS, _REACH, _CONTOUR_SDS = 150, 3.5, 2
_SLICES = 4


def _anchors(likelihood: rms.Likelihood) -> dict[str, rms.Gaussian]:
    return {"Exact RMS": rms.exact_anchors(_PRIOR, likelihood), "Anchors from the prior": _PRIOR}


def _ellipse(axes: Axes, gaussian: rms.Gaussian, colour: str, label: str, style: str) -> None:
    angles = np.linspace(0, 2 * np.pi, 200)
    circle = _CONTOUR_SDS * np.array([np.cos(angles), np.sin(angles)])
    points = gaussian.mean[:, None] + np.linalg.cholesky(gaussian.covariance) @ circle
    axes.plot(*points, style, color=colour, label=label)


def _shade(axes: Axes, likelihood: rms.Likelihood) -> None:
    """The likelihood may be a ridge, so it is drawn as a density and not as an ellipse."""
    side = np.linspace(-_REACH, _REACH, 300)
    offsets = np.stack(np.meshgrid(side, side), axis=-1) - likelihood.mean
    squares = np.einsum("...i,ij,...j", offsets, likelihood.precision, offsets)
    extent = (-_REACH, _REACH, -_REACH, _REACH)
    axes.imshow(np.exp(-squares / 2), "Greys", vmin=0, vmax=2.5, extent=extent, origin="lower")


def _algorithm_figure() -> Figure:
    figure = Figure(figsize=(WIDTH, 7.2))
    grid = figure.subplots(len(_LIKELIHOODS), 3, sharex=True, sharey=True)
    for (first, *others), (case, likelihood) in zip(grid, _LIKELIHOODS.items(), strict=True):
        posterior = rms.posterior(_PRIOR, likelihood)
        _shade(first, likelihood)
        _ellipse(first, _PRIOR, COLOURS[2], "prior", "-")
        first.set(title=case, ylabel="θ₂")
        for axes, (title, anchors) in zip(others, _anchors(likelihood).items(), strict=True):
            _, solutions = rms.sample(_PRIOR, likelihood, anchors, _DRAWS, seed=0)
            axes.plot(*solutions.T, ".", color=COLOURS[1], markersize=2, label="anchored estimates")
            estimates = rms.estimates(_PRIOR, likelihood, anchors)
            _ellipse(axes, estimates, COLOURS[1], "their distribution", "-")
            axes.set(title=title, aspect="equal", xlim=(-_REACH, _REACH), ylim=(-_REACH, _REACH))
        for axes in (first, *others):
            _ellipse(axes, posterior, COLOURS[0], "posterior", "--")
    for axes in grid[-1]:
        axes.set_xlabel("θ₁")
    lines = [grid[0, 0].lines[0], *grid[0, 1].lines]
    figure.legend(handles=lines, loc="outside lower center", ncols=4)
    return figure


def _moments(name: str, gaussian: rms.Gaussian) -> Row:
    sds = np.sqrt(np.diag(gaussian.covariance))
    values = (*gaussian.mean, *sds, gaussian.covariance[0, 1] / sds.prod())
    return [name, *(number(value, 3) for value in values)]


def _moment_rows(likelihood: rms.Likelihood) -> list[Row]:
    estimates = {n: rms.estimates(_PRIOR, likelihood, a) for n, a in _anchors(likelihood).items()}
    gaussians = {"Posterior": rms.posterior(_PRIOR, likelihood)} | estimates
    return [_moments(name, gaussian) for name, gaussian in gaussians.items()]


def _slices_figure(results: StudyResults) -> Figure:
    models = results.study.models
    figure = Figure(figsize=(WIDTH, 1.9 * len(models)))
    for panel, model in zip(
        figure.subfigures(len(models), squeeze=False).flat, models, strict=True
    ):
        run, stored = (
            results.first_run(model, "posterior"),
            results.folder.dataset(model.dataset_stem),
        )
        panel.suptitle(model.name)
        grid = panel.subplots(1, _SLICES, sharey=True)
        for axes, cut in zip(grid, likelihood_slices(run, stored, _SLICES), strict=False):
            axes.plot(cut.values, np.exp(cut.log_likelihoods - cut.log_likelihoods.max()))
            axes.axvline(cut.trained, color="grey", linestyle=":", linewidth=0.8)
            axes.set_xlabel(f"Weight {cut.weight:,}")
        grid[0].set_ylabel("Relative likelihood")
    return figure


def rms_items(results: StudyResults) -> Iterator[Table | Plot]:
    yield Plot(
        "rms",
        "Randomised MAP sampling with two parameters. The likelihood is grey, and ellipses are at "
        f"{_CONTOUR_SDS} SD. Anchors from the prior give the right mean but too little variance, "
        "except along a direction that the data leave alone or pin.",
        _algorithm_figure(),
    )
    yield Table(
        "rms",
        "The posterior beside the distribution of the anchored estimate, in closed form.",
        ["", "Mean θ1", "Mean θ2", "SD θ1", "SD θ2", "Correlation"],
        {case.replace("₂", "2"): _moment_rows(given) for case, given in _LIKELIHOODS.items()},
    )
    if all(
        "parameters" in results.first_run(m, "posterior").posterior for m in results.study.models
    ):
        yield Plot(
            "slices",
            "The likelihood of the training rows along random weights of a trained network, with "
            "the other weights held. The dotted line is the trained value. A flat slice is a "
            f"weight that the data do not touch. {captions.budget(results.study.models)}",
            _slices_figure(results),
        )
