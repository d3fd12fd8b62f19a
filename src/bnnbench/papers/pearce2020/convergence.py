"""Ensembles against the Gaussian process: on a toy problem, and as they gain width and members."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.distributions.base import stored_sd
from bnnbench.metrics.significance import noise_of
from bnnbench.report.figures.fits import fits_plot, has_one_input
from bnnbench.report.figures.palette import COLOURS
from bnnbench.report.figures.plot import Plot
from bnnbench.report.figures.scales import log_axis
from bnnbench.report.results.model import TEST, ModelResults, Models
from bnnbench.report.results.sampling import designs
from bnnbench.report.results.study import StudyResults
from bnnbench.report.tables.table import TextTable
from bnnbench.report.text.numbers import MISSING, with_error

_IDEAL = "ideal"
_IDEAL_REPEATS = 200


def gaussian_kl(first: Arrays, second: Arrays) -> float:
    """Return KL(first ‖ second) between two stored splits, averaged over the rows."""
    ratio = (stored_sd(first) / stored_sd(second)) ** 2
    distance = ((first["mean"] - second["mean"]) / stored_sd(second)) ** 2
    return float(np.mean(ratio + distance - 1 - np.log(ratio)) / 2)


def ideal_kl(process: Arrays, members: int, seed: int) -> float:
    """Return the KL to an ensemble whose members are samples of the process itself."""
    shape = (members, _IDEAL_REPEATS, len(process["mean"]))
    draws = process["epistemic_sd"] * np.random.default_rng(seed).standard_normal(shape)
    moments = {"mean": process["mean"] + draws.mean(0), "epistemic_sd": draws.std(0, ddof=1)}
    return gaussian_kl(process, process | moments)


def _divergences(reference: ModelResults, models: Models) -> dict[str, dict[int, list[float]]]:
    """Return the KL of each seed, by network and then by the number of members."""
    lines: dict[str, dict[int, list[float]]] = defaultdict(dict)
    process = dict(zip(reference.runs, reference.predictions(), strict=True))
    for model in (model for model in models if model.spec.params.get("members", 0) > 1):
        seeds = zip(model.runs, model.predictions(), strict=True)
        if values := [gaussian_kl(process[seed], ours) for seed, ours in seeds if seed in process]:
            lines[str(model.spec.architecture)][model.spec.params["members"]] = values
    for members in sorted({members for line in lines.values() for members in line}):
        lines[_IDEAL][members] = [ideal_kl(each, members, seed) for seed, each in process.items()]
    return lines


def convergence_items(results: StudyResults) -> Iterator[TextTable | Plot]:
    """Yield the divergence from the study's Gaussian process, by width and members."""
    reference = next((model for model in results.models if model.spec.method == "gp"), None)
    models = results.by_dataset[reference.dataset] if reference else []
    if not reference or not (lines := _divergences(reference, models)):
        return
    caption = (
        "KL(GP ‖ ensemble) of the predictive distributions at the test rows, with its standard "
        "error corrected for the rows that splits share. The ideal ensemble's members are samples "
        "of the GP."
    )
    overlap, sizes = designs(models)[TEST].overlap, list(lines[_IDEAL])
    plot = Plot("convergence", caption, results.models, height=2.5)
    header = ["Network", *(f"{size} members" for size in sizes)]
    table, axes = TextTable("convergence", caption, header, results.models), plot.axes
    for index, (name, line) in enumerate(lines.items()):
        means = [float(np.mean(values)) for values in line.values()]
        errors = [noise_of(np.array(values), overlap).variance ** 0.5 for values in line.values()]
        colour, style = ("black", "--") if name == _IDEAL else (COLOURS[index % len(COLOURS)], ".-")
        axes.errorbar(list(line), means, errors, fmt=style, color=colour).lines[0].set_label(name)
        cells = dict(zip(line, map(with_error, means, errors), strict=True))
        table.add(name, *(cells.get(size, MISSING) for size in sizes))
    log_axis(axes, "y", np.array([np.mean(v) for line in lines.values() for v in line.values()]))
    axes.set(xscale="log", xlabel="Members", ylabel="KL(GP ‖ ensemble)")
    axes.set_xticks(sizes, list(map(str, sizes)))
    axes.minorticks_off()
    yield from (plot.with_legend(), table)


def _title(model: ModelResults) -> str:
    return f"{model.coordinates['method']}, {model.spec.activation}"


def toy_plots(results: StudyResults) -> Iterator[Plot]:
    """Yield Pearce et al.'s two figures: the methods by activation, and three kinds of ensemble."""
    models = sorted(
        filter(has_one_input, results.models), key=lambda m: m.spec.activation != "relu"
    )
    contrasted = ("unconstrained", "regularized")
    if methods := [model for model in models if model.spec.method not in contrasted]:
        yield fits_plot("methods", "Each method under the same prior.", methods, _title, columns=5)
    relus = [model for model in models if model.spec.activation == "relu"]
    if ensembles := [
        m for name in (*contrasted, "anchored") for m in relus if m.spec.method == name
    ]:
        caption = "Ensembles, with their members in grey."
        yield fits_plot("ensembles", caption, ensembles, _title, members=True)
