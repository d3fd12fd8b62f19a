"""How an anchored ensemble nears the Gaussian process as it gains width and members."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure

from bnnbench.config.study import Model
from bnnbench.metrics.regression import Predictions, predictive_sd
from bnnbench.report import captions
from bnnbench.report.numbers import plus_minus, standard_error
from bnnbench.report.plot import COLOURS, WIDTH, Plot, log_axis
from bnnbench.report.results import StudyResults
from bnnbench.report.table import MISSING, Row, Table

_IDEAL = "ideal"
_IDEAL_REPEATS = 200


def gaussian_kl(first: Predictions, second: Predictions) -> float:
    """KL(first ‖ second) between the predictive distributions, averaged over the points."""
    ratio = (predictive_sd(first) / predictive_sd(second)) ** 2
    distance = ((first["mean"] - second["mean"]) / predictive_sd(second)) ** 2
    return float(np.mean(ratio + distance - 1 - np.log(ratio)) / 2)


def ideal_kl(process: Predictions, members: int, seed: int) -> float:
    """For an ensemble whose members are samples of the process itself."""
    shape = (members, _IDEAL_REPEATS, len(process["mean"]))
    draws = process["epistemic_sd"] * np.random.default_rng(seed).standard_normal(shape)
    moments = {"mean": process["mean"] + draws.mean(0), "epistemic_sd": draws.std(0, ddof=1)}
    return gaussian_kl(process, process | moments)


def _by_seed(results: StudyResults, model: Model) -> dict[int, Predictions]:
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
        if (model.spec.members or 0) > 1:
            pairs = ((process.get(seed), ours) for seed, ours in _by_seed(results, model).items())
            if values := [gaussian_kl(theirs, ours) for theirs, ours in pairs if theirs]:
                lines[str(model.spec.architecture)][model.spec.members or 0] = np.array(values)
    for members in sorted({members for line in lines.values() for members in line}):
        lines[_IDEAL][members] = np.array([ideal_kl(p, members, s) for s, p in process.items()])
    return lines


def _figure(lines: dict[str, dict[int, np.ndarray]]) -> Figure:
    figure = Figure(figsize=(0.7 * WIDTH, 3.2))
    axes = figure.subplots()
    for index, (name, line) in enumerate(lines.items()):
        means, errors = zip(
            *((v.mean(), standard_error(v) or 0) for v in line.values()), strict=True
        )
        colour, style = ("black", "--") if name == _IDEAL else (COLOURS[index % len(COLOURS)], ".-")
        axes.errorbar(list(line), means, errors, fmt=style, color=colour, label=name)
    log_axis(axes, "y", np.array([v.mean() for line in lines.values() for v in line.values()]))
    axes.set(xscale="log", xlabel="Members", ylabel="KL(GP ‖ ensemble)")
    axes.set_xticks(list(lines[_IDEAL]), list(map(str, lines[_IDEAL])))
    axes.minorticks_off()
    figure.legend(loc="outside right center")
    return figure


def convergence_items(results: StudyResults) -> Iterator[Table | Plot]:
    if not (lines := _divergences(results)):
        return
    caption = (
        "KL(GP ‖ ensemble) of the predictive distributions at the test rows: mean ± 1 standard "
        "error across splits. The ideal ensemble's members are samples of the GP. "
        + captions.budget(results.study.models)
    )
    sizes = list(lines[_IDEAL])

    def cell(values: np.ndarray | None) -> str:
        return MISSING if values is None else plus_minus(values.mean(), standard_error(values))

    rows: list[Row] = [[name, *(cell(line.get(n)) for n in sizes)] for name, line in lines.items()]
    yield Plot("convergence", caption, _figure(lines))
    yield Table("convergence", caption, ["Network", *(f"{n} members" for n in sizes)], {"": rows})
