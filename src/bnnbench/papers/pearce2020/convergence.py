"""Ensembles against the Gaussian process: on a toy problem, and as they gain width and members."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from bnnbench.core.arrays import Arrays
from bnnbench.distributions.base import stored_sd
from bnnbench.planning.study import StudyModel
from bnnbench.report import captions
from bnnbench.report.fits import fits_figure, is_one_dimensional
from bnnbench.report.plot import COLOURS, COLUMN, Plot, legend_below, log_axis
from bnnbench.report.results import StudyResults
from bnnbench.report.sampling import design_of
from bnnbench.report.table import MISSING, Row, Table, standard_error, with_error

_IDEAL = "ideal"
_IDEAL_REPEATS = 200


def gaussian_kl(first: Arrays, second: Arrays) -> float:
    """KL(first ‖ second) between the predictive distributions, averaged over the points."""
    ratio = (stored_sd(first) / stored_sd(second)) ** 2
    distance = ((first["mean"] - second["mean"]) / stored_sd(second)) ** 2
    return float(np.mean(ratio + distance - 1 - np.log(ratio)) / 2)


def ideal_kl(process: Arrays, members: int, seed: int) -> float:
    """For an ensemble whose members are samples of the process itself."""
    shape = (members, _IDEAL_REPEATS, len(process["mean"]))
    draws = process["epistemic_sd"] * np.random.default_rng(seed).standard_normal(shape)
    moments = {"mean": process["mean"] + draws.mean(0), "epistemic_sd": draws.std(0, ddof=1)}
    return gaussian_kl(process, process | moments)


def _by_seed(results: StudyResults, model: StudyModel) -> dict[int, Arrays]:
    runs = results.runs(model, "in_domain")
    return {run.spec.seed: run.predictions["in_domain"] for run in runs}


def _divergences(results: StudyResults) -> dict[str, dict[int, np.ndarray]]:
    """Line -> members -> the KL of each split."""
    lines: dict[str, dict[int, np.ndarray]] = defaultdict(dict)
    reference = next((model for model in results.study.models if model.spec.method == "gp"), None)
    if reference is None:
        return lines
    process = _by_seed(results, reference)
    for model in results.study.models_on(reference.dataset):
        if model.spec.params.get("members", 0) > 1:
            pairs = ((process.get(seed), ours) for seed, ours in _by_seed(results, model).items())
            if values := [gaussian_kl(theirs, ours) for theirs, ours in pairs if theirs]:
                lines[str(model.spec.architecture)][model.spec.params["members"]] = np.array(values)
    for members in sorted({members for line in lines.values() for members in line}):
        lines[_IDEAL][members] = np.array([ideal_kl(p, members, s) for s, p in process.items()])
    return lines


def _figure(lines: dict[str, dict[int, np.ndarray]], overlap: float) -> Figure:
    figure = Figure(figsize=(COLUMN, 2.5))
    axes = figure.subplots()
    for index, (name, line) in enumerate(lines.items()):
        means, errors = zip(
            *((v.mean(), standard_error(v, overlap) or 0) for v in line.values()), strict=True
        )
        colour, style = ("black", "--") if name == _IDEAL else (COLOURS[index % len(COLOURS)], ".-")
        axes.errorbar(list(line), means, errors, fmt=style, color=colour).lines[0].set_label(name)
    log_axis(axes, "y", np.array([v.mean() for line in lines.values() for v in line.values()]))
    axes.set(xscale="log", xlabel="Members", ylabel="KL(GP ‖ ensemble)")
    axes.set_xticks(list(lines[_IDEAL]), list(map(str, lines[_IDEAL])))
    axes.minorticks_off()
    legend_below(figure, [axes])
    return figure


def convergence_items(results: StudyResults) -> Iterator[Table | Plot]:
    """The divergence from the study's Gaussian process, by width and members."""
    if not (lines := _divergences(results)):
        return
    caption = (
        "KL(GP ‖ ensemble) of the predictive distributions at the test rows, with its standard "
        "error corrected for the rows that splits share. The ideal ensemble's members are samples "
        f"of the GP. {captions.budget(results)}"
    )
    reference = next(model for model in results.study.models if model.spec.method == "gp")
    overlap = design_of(results, reference.dataset, "in_domain").overlap
    sizes = list(lines[_IDEAL])

    def cell(values: np.ndarray | None) -> str:
        if values is None:
            return MISSING
        return with_error(values.mean(), standard_error(values, overlap))

    rows: list[Row] = [[name, *(cell(line.get(n)) for n in sizes)] for name, line in lines.items()]
    yield Plot("convergence", caption, _figure(lines, overlap))
    yield Table("convergence", caption, ["Network", *(f"{n} members" for n in sizes)], {"": rows})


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

    def title(model: StudyModel) -> str:
        return f"{model.coordinates['method']}, {model.spec.activation}"

    for name, subject, chosen, columns in (
        ("methods", "Each method under the same prior", methods, 5),
        ("ensembles", "Ensembles, with their members in grey", ensembles, 3),
    ):
        if chosen:
            caption = (
                f"{subject}. "
                f"{captions.budget(results, chosen)}{captions.explanations(results, chosen)}"
            )
            figure = fits_figure(results, chosen, title, columns, members=name == "ensembles")
            yield Plot(name, caption, figure)
