"""What a classifier was shown, and how confident it was."""

import textwrap
from collections import defaultdict
from collections.abc import Iterator
from typing import cast

import numpy as np
from matplotlib.figure import Figure

from bnnbench.core.benchmarks import BENCHMARKS
from bnnbench.datasets.labelled.encoding import to_text
from bnnbench.distributions.probabilities import Probabilities
from bnnbench.metrics.classification import HIGH_CONFIDENCE
from bnnbench.planning.study import StudyModel
from bnnbench.report import captions
from bnnbench.report.classification_tables import labelled, set_title, shown_sets
from bnnbench.report.palette import styles
from bnnbench.report.plot import Plot, pages, panels, plain
from bnnbench.report.results import StudyResults
from bnnbench.store.netcdf import Groups
from bnnbench.store.runs import read_probe

_BINS = 20
_SHOWN_TEXTS, _SHOWN_CHARACTERS = 3, 110


def _probes(results: StudyResults, model: StudyModel) -> Iterator[Groups]:
    """Each seed's sets of inputs, in the order of the tables."""
    for stem in model.runs.values():
        sets = read_probe(results.folder.probe(model.probe(stem)), model.members)
        yield {name: sets[name] for name in shown_sets(model) if name in sets}


def _image_samples(sets: Groups, shape: tuple[int, ...]) -> Figure:
    figure, grid = panels(len(sets), 1, 0.85)
    for axes, (name, arrays) in zip(grid, sets.items(), strict=True):
        images = arrays["samples"].reshape(-1, *shape).transpose(0, 2, 3, 1).clip(0, 1)
        strip = np.hstack(list(np.pad(images, [(0, 0), (0, 0), (1, 1), (0, 0)], constant_values=1)))
        axes.imshow(strip.squeeze(), cmap="gray", vmin=0, vmax=1, interpolation="nearest")
        axes.set_ylabel(set_title(name), rotation=0, ha="right", va="center")
        axes.set(xticks=[], yticks=[], frame_on=False)
    return figure


def _text_samples(sets: Groups, vocabulary: list[str]) -> Figure:
    figure, grid = panels(len(sets), 1, 0.8)
    for axes, (name, arrays) in zip(grid, sets.items(), strict=True):
        texts = (to_text(tokens, vocabulary) for tokens in arrays["samples"][:_SHOWN_TEXTS])
        lines = (textwrap.shorten(text, _SHOWN_CHARACTERS, placeholder=" …") for text in texts)
        axes.text(0, 1, plain("\n".join(lines)), va="top", linespacing=1.5)
        axes.set_title(set_title(name), loc="left", weight="bold")
        axes.set_axis_off()
    return figure


def sample_plots(results: StudyResults, dataset: str) -> Iterator[Plot]:
    """A few inputs of each set."""
    model = results.study.models_on(dataset)[0]
    sets, encoding = next(_probes(results, model)), cast(dict, results.first_run(model).encoding)
    if "vocabulary" in encoding:
        figure, note = _text_samples(sets, encoding["vocabulary"]), "An unknown word is “?”."
    else:
        shape = BENCHMARKS[labelled(model).benchmark].shape
        figure, note = _image_samples(sets, shape), "Noise is far above white."
    yield Plot(f"inputs-{dataset}", f"Sample inputs for {results.label(dataset)}. {note}", figure)


def confidence_plots(results: StudyResults, dataset: str) -> Iterator[Plot]:
    """Histograms of the top probability, with a panel for each set of inputs."""
    style = styles(results.study, dataset)
    for page in pages(results.study.models_on(dataset)):
        edges = np.linspace(1 / len(page.models[0].spec.classes), 1, _BINS + 1)
        counts: dict[str, dict[str, np.ndarray]] = defaultdict(
            lambda: defaultdict(lambda: np.zeros(_BINS))
        )
        for model in page.models:
            for sets in _probes(results, model):
                for name, arrays in sets.items():
                    confidence = Probabilities(arrays["log_probabilities"], logs=True).confidence
                    counts[name][model.name] += np.histogram(confidence.clip(edges[0], 1), edges)[0]
        figure, grid = panels(len(counts), 3, 1.9 if len(counts) > 3 else 2.4)
        for axes, (name, by_model) in zip(grid, counts.items(), strict=True):
            for model in page.models:
                shares = by_model[model.name] / by_model[model.name].sum()
                axes.stairs(shares, edges, label=plain(model.label), **style[model.name])
            axes.axvline(HIGH_CONFIDENCE, color="grey", linestyle=":", linewidth=0.8)
            axes.set(title=set_title(name), xlabel="Top probability")
        for axes in grid[::3]:
            axes.set_ylabel("Share of inputs")
        figure.legend(*grid[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
        yield Plot(
            f"confidence-{dataset}{page.suffix}",
            f"Confidence on each set of inputs for {results.label(dataset)}, over all seeds. The "
            "dotted line is the threshold of high confidence. "
            f"{captions.budget(results, page.models)}{page.note}",
            figure,
        )
