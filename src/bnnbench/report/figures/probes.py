"""What a classifier of images or text was shown, and how confident it was."""

import textwrap
from collections import defaultdict
from typing import cast

import numpy as np

from bnnbench.core.arrays import Arrays
from bnnbench.core.benchmarks import BENCHMARKS
from bnnbench.core.specs import LabelledDataset
from bnnbench.datasets.labelled.encoding import to_text
from bnnbench.distributions.storage import from_stored
from bnnbench.metrics.classification import HIGH_CONFIDENCE
from bnnbench.report.figures.plot import IDEAL, Plot, line_of, plain
from bnnbench.report.results.model import TEST, ModelResults, Models
from bnnbench.report.text.captions import input_set

_BINS = 20
_SHOWN_TEXTS, _SHOWN_CHARACTERS = 3, 110


def _sets(model: ModelResults, seed: int) -> dict[str, Arrays]:
    """Return one seed's sets of inputs, by title."""
    sets = model.read(seed, TEST).predictions
    return {input_set(name): sets[name] for name in model.probed_sets if name in sets}


def samples_plot(model: ModelResults) -> Plot:
    """Show a few inputs of each set."""
    sets, words = (
        _sets(model, min(model.runs)),
        (model.outlines[0].encoding or {}).get("vocabulary"),
    )
    note = "An unknown word is “?”." if words else "Noise is far above white."
    caption = f"Sample inputs for {model.dataset_label}. {note}"
    plot = Plot(f"inputs-{model.dataset}", caption, panels=len(sets), height=0.85, columns=1)
    for axes, (title, arrays) in zip(plot.panels, sets.items(), strict=True):
        axes.set(xticks=[], yticks=[], frame_on=False)
        axes.set_ylabel(title, rotation=0, ha="right", va="center")
        if words:
            texts = (to_text(tokens, words) for tokens in arrays["samples"][:_SHOWN_TEXTS])
            lines = (textwrap.shorten(text, _SHOWN_CHARACTERS, placeholder=" …") for text in texts)
            axes.text(0.02, 0.5, plain("\n".join(lines)), va="center", size=7, linespacing=1.5)
        else:
            shape = BENCHMARKS[cast(LabelledDataset, model.spec.dataset).benchmark].shape
            images = arrays["samples"].reshape(-1, *shape).transpose(0, 2, 3, 1).clip(0, 1)
            spaced = np.pad(images, [(0, 0), (0, 0), (1, 1), (0, 0)], constant_values=1)
            axes.imshow(
                np.hstack([*spaced]).squeeze(), "gray", vmin=0, vmax=1, interpolation="nearest"
            )
    return plot


def confidence_plot(models: Models) -> Plot:
    """Draw histograms of the top probability, with a panel for each set of inputs."""
    edges = np.linspace(1 / len(models[0].target.classes), 1, _BINS + 1)
    counts: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((len(models), _BINS)))
    for index, model in enumerate(models):
        for title, stored in (item for seed in model.runs for item in _sets(model, seed).items()):
            confidence = from_stored(stored).mean.max(axis=1).clip(edges[0], 1)
            counts[title][index] += np.histogram(confidence, edges)[0]
    plot = Plot(
        f"confidence-{models[0].dataset}",
        f"Confidence on each set of inputs for {models[0].dataset_label}, over all seeds. The "
        "dotted line is the threshold of high confidence.",
        models,
        len(counts),
        height=1.9,
    )
    for axes, (title, by_model) in zip(plot.panels, counts.items(), strict=True):
        for model, own in zip(models, by_model, strict=True):
            axes.stairs(own / own.sum(), edges, **line_of(model))
        axes.axvline(HIGH_CONFIDENCE, **IDEAL)
        axes.set(title=title, xlabel="Top probability")
    plot.label_left("Share of inputs")
    return plot.with_legend()
