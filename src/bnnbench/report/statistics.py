"""A study's means with their errors, its paired differences and its mean ranks, as tidy tables."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from bnnbench.metrics import significance
from bnnbench.metrics.metric import Metric
from bnnbench.metrics.significance import Noise, means_of, noise_of
from bnnbench.planning.study import TIMES, StudyModel
from bnnbench.report.results import StudyResults
from bnnbench.report.sampling import SHARED, Design, design_of, row_terms

TEST_SPLITS = ("in_domain", "out_of_domain")
MOST_PAIRED = 50  # of more models than this on a dataset, each meets only the best


@dataclass(frozen=True)
class _Sample:
    """One metric of the models that have it, on one split of one dataset."""

    place: dict[str, str]
    metric: Metric
    design: Design
    models: Sequence[StudyModel]
    values: np.ndarray  # (models, seeds), with NaN for a seed that a model lacks
    terms: np.ndarray | None  # (models, rows), on a shared split

    @property
    def losses(self) -> np.ndarray:
        return means_of(self.values) * (-1 if self.metric.better == "higher" else 1)

    def sources(self, pairs: Sequence[tuple[int, int]] = ()) -> list[Noise]:
        """Of the noise in each model's mean, or else in the difference of each of `pairs`."""
        values = np.array([self.values[i] - self.values[j] for i, j in pairs] or self.values)
        seeds = noise_of(values, self.design.overlap)
        if self.design.kind != SHARED:
            return [seeds]
        if self.terms is None:  # the seeds alone would make a deterministic method look certain
            return [Noise(seeds.variance * np.nan, seeds.df)]
        alone = np.isnan(seeds.df)
        seeds = Noise(np.where(alone, 0, seeds.variance), np.where(alone, 1, seeds.df))
        rows = (self.terms[i] - self.terms[j] for i, j in pairs) if pairs else self.terms
        return [seeds, Noise(*np.array([noise_of(each) for each in rows]).T)]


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
    sources = sample.sources()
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


def _differences(sample: _Sample) -> pd.DataFrame:
    """Holm's family is all pairs, since which model is the best is itself read from the data."""
    count, best = len(sample.models), int(np.argsort(sample.losses)[0])
    pairs = (
        list(combinations(range(count), 2))
        if count <= MOST_PAIRED
        else [(other, best) for other in range(count) if other != best]
    )
    first, second = np.array(pairs).T
    values = sample.values[first] - sample.values[second]
    sources = sample.sources(pairs)
    p = significance.p_values(means_of(values), sources)
    tests = {"p_value": p, "p_holm": significance.holm(p, math.comb(count, 2) - len(pairs))}
    names = np.array([model.name for model in sample.models])
    return pd.concat(
        pd.DataFrame(
            sample.place
            | {"model": names[own], "against": names[other]}
            | _estimates("difference", sign * values, sources)
            | tests
        )
        for own, other, sign in ((first, second, 1), (second, first, -1))
    )


def _samples(results: StudyResults, dataset: str, split: str) -> Iterator[_Sample]:
    models = results.study.models_on(dataset)
    metrics = results.known_metrics(models[0])
    having = {name: [m for m in models if len(results.values(m, name, split))] for name in metrics}
    if not any(having.values()):
        return
    design = design_of(results, dataset, split)
    terms = {
        model.name: dict(row_terms(results, model, split, metrics))
        for model in (models if design.kind == SHARED else ())
    }
    for name, own in having.items():
        # The rest describe a run, and are in metrics.nc.
        if own and (metrics[name].better or metrics[name].terms):
            place = {"dataset": dataset, "split": split, "metric": name, "design": design.kind}
            values = np.array([results.by_seed(model, name, split) for model in own])
            rows = [terms[model.name][name] for model in own if name in terms.get(model.name, ())]
            by_row = np.array(rows) if len(rows) == len(own) else None
            yield _Sample(place, metrics[name], design, own, values, by_row)


def _ranks(samples: Sequence[_Sample]) -> Iterator[pd.DataFrame]:
    """Of the entrants that are on every dataset, or else on the datasets that have them all."""
    losses = pd.DataFrame(
        [dict(zip((m.entrant for m in s.models), s.losses, strict=True)) for s in samples]
    )
    complete = (losses.dropna(axis=1), losses.dropna(axis=0))
    if (block := next((each for each in complete if min(each.shape) > 1), None)) is not None:
        ranks, (datasets, entrants) = significance.ranks_of(block.to_numpy()), block.shape
        yield pd.DataFrame(
            {name: samples[0].place[name] for name in ("split", "metric")}
            | {"entrant": block.columns, "mean_rank": ranks.mean(axis=0), "datasets": datasets}
            | {"friedman_p": significance.friedman_p(ranks)}
            | {"critical_difference": significance.critical_difference(entrants, datasets)}
        )


def _times(results: StudyResults) -> pd.DataFrame:
    """Apart from the metrics, which are the same whenever the same runs are trained."""
    return pd.DataFrame(
        {"dataset": model.dataset, "model": model.name, "seed": seed}
        | {name: run.provenance.get(name, math.nan) for name in TIMES}
        for model in results.study.models
        for seed, run in zip(model.runs, results.runs(model), strict=True)
    )


def statistics(results: StudyResults) -> dict[str, pd.DataFrame]:
    """By the name of their files."""
    parts: dict[str, list[pd.DataFrame]] = {"means": [], "differences": [], "ranks": []}
    # A score may be infinite, or too large to square. Then it has no error and no test.
    with np.errstate(all="ignore"):
        for split in TEST_SPLITS:
            by_metric: dict[str, list[_Sample]] = {}
            for dataset in results.study.datasets:
                for sample in _samples(results, dataset, split):
                    parts["means"].append(_means(sample))
                    if sample.metric.better and len(sample.models) > 1:
                        parts["differences"].append(_differences(sample))
                    if sample.metric.better:
                        kept = replace(sample, terms=None)
                        by_metric.setdefault(sample.place["metric"], []).append(kept)
            parts["ranks"] += [part for each in by_metric.values() for part in _ranks(each)]
    tables = {name: pd.concat(each, ignore_index=True) for name, each in parts.items() if each}
    return tables | {"times": _times(results)}
