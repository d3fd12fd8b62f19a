"""A study's means with their errors, its paired differences and its mean ranks, as tidy tables."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from bnnbench.metrics import significance
from bnnbench.metrics.metric import Metric
from bnnbench.metrics.significance import Noise, means_of, noise_of
from bnnbench.report.results.model import TEST, Estimate, ModelResults, Models
from bnnbench.report.results.sampling import FORWARD, Design, designs, errors_of, row_errors
from bnnbench.targets.scoring import TEST_SPLITS, metrics_for

MOST_PAIRED = 50  # of more models than this on a dataset, each meets only the best


@dataclass(frozen=True)
class _Sample:
    """One metric of the models that have it, on one split of one dataset."""

    place: dict[str, str]
    metric: Metric
    design: Design
    models: Models
    values: np.ndarray  # (models, seeds), with NaN for a seed that a model lacks
    errors: Sequence[np.ndarray]  # on a shared split, each model's `row_errors` if all have them

    @property
    def losses(self) -> np.ndarray:
        return means_of(self.values) * (-1 if self.metric.better == "higher" else 1)

    def sources(self, values: np.ndarray, pairs: Sequence[tuple[int, int]] = ()) -> list[Noise]:
        """Return the noise in the means of `values`: the models', or the pairs' differences."""
        seeds = noise_of(values, self.design.overlap)
        if not self.design.is_by_rows:
            return [seeds]
        if not self.errors:  # the seeds alone would make a deterministic method look certain
            return [Noise(seeds.variance * np.nan, seeds.df)]
        # Seeds that have their own origins differ by their rows, which the errors cover.
        alone, count = np.isnan(seeds.df) | (self.design.kind == FORWARD), len(self.errors[0])
        seeds = Noise(np.where(alone, 0, seeds.variance), np.where(alone, 1, seeds.df))
        errors = (self.errors[i] - self.errors[j] for i, j in pairs) if pairs else self.errors
        squares, df = np.array([each @ each for each in errors]), count - 1 or np.nan
        return [seeds, Noise(squares / df / count, np.full(len(squares), df))]


def _estimates(name: str, values: np.ndarray, sources: Sequence[Noise]) -> dict[str, Any]:
    means, margins = means_of(values), significance.margin(sources)
    return {
        "seeds": (~np.isnan(values)).sum(axis=1),
        name: means,
        "standard_error": significance.standard_error(sources),
        "lower": means - margins,
        "upper": means + margins,
    }


def _means(sample: _Sample) -> pd.DataFrame:
    sources = sample.sources(sample.values)
    found = _estimates("mean", sample.values, sources)
    rows = np.array([sample.design.effective_rows(seeds) for seeds in found["seeds"]])
    if sample.metric.is_share:
        found["lower"], found["upper"] = significance.share_interval(found["mean"], sources, rows)
    elif not sample.metric.is_signed:
        found["lower"] = np.maximum(found["lower"], 0)
    names = {
        "model": [model.name for model in sample.models],
        "entrant": [model.entrant for model in sample.models],
    }
    return pd.DataFrame(sample.place | names | found | {"effective_rows": rows})


@np.errstate(all="ignore")
def gain_of(model: ModelResults, gains: list[np.ndarray], rivals: int) -> Estimate:
    """Estimate and test the mean of a gain that each seed's test rows have.

    The p allows for the model having been chosen as the best of so many `rivals`.
    """
    design, values = designs([model])[TEST], np.array([[each.mean() for each in gains]])
    terms = [{"gain": each} for each in gains]
    errors = [errors_of(terms, model, TEST, design)["gain"]] if design.is_by_rows else []
    sources = _Sample({}, Metric(np.subtract), design, [model], values, errors).sources(values)
    found = _estimates("mean", values, sources)
    found["p_holm"] = rivals * significance.p_values(found["mean"], sources)
    return Estimate(**{name: float(v[0]) for name, v in found.items() if name != "seeds"})  # type: ignore[arg-type]


def _differences(sample: _Sample) -> Iterator[pd.DataFrame]:
    """Holm's family is all pairs, since which model is the best is itself read from the data."""
    count, best = len(sample.models), int(np.argsort(sample.losses)[0])
    pairs = [(other, best) for other in range(count) if other != best]
    if count <= MOST_PAIRED:
        pairs = list(combinations(range(count), 2))
    first, second = np.array(pairs).T
    values = sample.values[first] - sample.values[second]
    sources = sample.sources(values, pairs)
    p = significance.p_values(means_of(values), sources)
    tests = {"p_value": p, "p_holm": significance.holm(p, math.comb(count, 2) - len(pairs))}
    names = np.array([model.name for model in sample.models], object)
    for own, other, sign in ((first, second, 1), (second, first, -1)):
        pair = {"model": names[own], "against": names[other]}
        found = _estimates("difference", sign * values, sources)
        yield pd.DataFrame(sample.place | pair | found | tests)


def _samples(models: Models, split: str, design: Design) -> Iterator[_Sample]:
    errors = {m: row_errors(m, split, design) if design.is_by_rows else {} for m in models}
    for name, metric in metrics_for(models[0].target, models[0].plan.metrics).items():
        own = [model for model in models if (name, split) in model.scores]
        if own and (metric.better or metric.has_terms):  # the rest only describe a run
            place = {"dataset": own[0].dataset, "split": split, "metric": name}
            values = np.array([model.scores[name, split] for model in own])
            is_by_row = (
                all(name in errors[model] for model in own)
                and len({len(errors[model][name]) for model in own}) == 1
            )
            by_row = [errors[model][name] for model in own if is_by_row]
            yield _Sample(place | {"design": design.kind}, metric, design, own, values, by_row)


def _ranks(split: str, metric: str, losses: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Rank the entrants that are on every dataset, or else on the datasets that have them all."""
    complete = (losses.dropna(axis=1), losses.dropna(axis=0))
    if (block := next((each for each in complete if min(each.shape) > 1), None)) is not None:
        ranks, (datasets, entrants) = significance.ranks_of(block.to_numpy()), block.shape
        yield pd.DataFrame(
            {"split": split, "metric": metric, "entrant": block.columns}
            | {"mean_rank": ranks.mean(axis=0), "datasets": datasets}
            | {"friedman_p": significance.friedman_p(ranks)}
            | {"critical_difference": significance.critical_difference(entrants, datasets)}
        )


@np.errstate(all="ignore")  # a score that is infinite, or too large to square, gets no error
def statistics(by_dataset: Sequence[Models]) -> dict[str, pd.DataFrame]:
    """Return the tables that have rows, by the names of their files."""
    parts: dict[str, list[pd.DataFrame]] = defaultdict(list)
    losses, drawn = defaultdict(list), [(models, designs(models)) for models in by_dataset]
    for split in TEST_SPLITS:
        tested = [(models, design[split]) for models, design in drawn if split in design]
        for sample in (s for models, design in tested for s in _samples(models, split, design)):
            parts["means"].append(_means(sample))
            if sample.metric.better:
                parts["differences"] += _differences(sample) if sample.models[1:] else []
                own = zip((model.entrant for model in sample.models), sample.losses, strict=True)
                losses[split, sample.place["metric"]].append(dict(own))
    for (split, metric), rows in losses.items():
        parts["ranks"] += _ranks(split, metric, pd.DataFrame(rows))
    return {name: pd.concat(each, ignore_index=True) for name, each in parts.items() if each}
