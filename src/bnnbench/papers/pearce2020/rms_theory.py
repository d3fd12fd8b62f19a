"""Randomised MAP sampling in two dimensions, and how Gaussian a network's likelihood is."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bnnbench.datasets.kinds import kind_of
from bnnbench.methods.context import FitContext
from bnnbench.methods.registry import runner_for
from bnnbench.papers.pearce2020 import rms
from bnnbench.planning.study import StudyModel
from bnnbench.report import captions
from bnnbench.report.plot import COLOURS, WIDTH, Plot, plain
from bnnbench.report.results import StudyResults
from bnnbench.report.table import Row, Table, number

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
_SLICES, _POINTS = 4, 61
_FIRST_REACH, _WIDEST_REACH = 2.0**-8, 16
_DROP = 5  # a slice ends where the log-likelihood has fallen by this much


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


def _reach(at: Callable[[float], float], direction: int) -> float:
    reach, floor = _FIRST_REACH, at(0) - _DROP
    while reach < _WIDEST_REACH and at(direction * reach) > floor:
        reach *= 2
    return direction * reach


def _draw_slices(grid: Sequence[Axes], results: StudyResults, model: StudyModel) -> None:
    """The training likelihood of an ensemble's first member, along weights that its seed picks."""
    run = results.first_run(model, "posterior")
    spec, trained = run.spec, run.posterior["parameters"][:1]
    data = kind_of(spec.dataset).prepare(results.content(model), spec.dataset, spec.seed)
    x, y = data.splits["train"]
    runner, context = runner_for(spec), FitContext(spec=spec, inputs=x.shape[1])

    def log_likelihood(weight: int, shift: float) -> float:
        moved = trained.copy()
        moved[0, weight] += shift
        runner.restore(run.posterior | {"parameters": moved}, context)
        chunks = (
            found.log_density(data.target.encode(y[rows])) for rows, found in runner.predict(x)
        )
        return sum(chunk.sum(dtype=float) for chunk in chunks)

    weights = np.random.default_rng(spec.seed).permutation(trained.size)
    for axes, weight in zip(grid, weights, strict=False):
        at = partial(log_likelihood, weight)
        shifts = np.linspace(_reach(at, -1), _reach(at, 1), _POINTS)
        values = np.array([at(shift) for shift in shifts])
        axes.plot(trained[0, weight] + shifts, np.exp(values - values.max()))
        axes.axvline(trained[0, weight], color="grey", linestyle=":", linewidth=0.8)
        axes.set_xlabel(f"Weight {weight:,}")
    grid[0].set_ylabel("Relative likelihood")


def _slices_figure(results: StudyResults) -> Figure:
    models = results.study.models
    figure = Figure(figsize=(WIDTH, 1.9 * len(models)))
    for panel, model in zip(
        figure.subfigures(len(models), squeeze=False).flat, models, strict=True
    ):
        panel.suptitle(plain(model.title))
        _draw_slices(panel.subplots(1, _SLICES, sharey=True), results, model)
    return figure


def rms_items(results: StudyResults) -> Iterator[Table | Plot]:
    """The closed-form examples, and the slices if the study's models are ensembles."""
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
            f"weight that the data do not touch. {captions.budget(results)}",
            _slices_figure(results),
        )
