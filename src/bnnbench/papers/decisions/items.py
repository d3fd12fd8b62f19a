"""What the testbed and the optimisations add to a report."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from bnnbench.core.specs import OptimisationProblem, TestbedProblems
from bnnbench.metrics.significance import ranks_of
from bnnbench.report.figures.plot import Plot, line_of, plain
from bnnbench.report.page.contents import Item
from bnnbench.report.results.model import TEST, ModelResults
from bnnbench.report.results.study import StudyResults
from bnnbench.report.tables.table import TextTable
from bnnbench.report.text.numbers import number

_SINGLE_NETWORK = "map"  # the method that the testbed's scores are divided by


def testbed_items(results: StudyResults) -> Iterator[Item]:
    """Yield each method's KLs over a single network's, on the dyadic problems and on the others."""
    models = [m for m in results.models if isinstance(m.spec.dataset, TestbedProblems)]
    caption = (
        "KL divergence from the truth, for one label and for ten together, over that of "
        f"“{_SINGLE_NETWORK}”, a single network. Lower is better. Each is a ratio of means over "
        "the problems and seeds."
    )
    table = TextTable("over-one-network", caption, ["Method", "Marginal", "Joint"], models)
    for is_dyadic, heading in ((True, "Dyadic batches"), (False, "Independent batches")):
        own = [m for m in models if m.spec.dataset.is_dyadic == is_dyadic]  # type: ignore[union-attr]
        rows = [(m.label, m.mean("marginal_kl"), m.mean("joint_kl")) for m in own]
        means = pd.DataFrame(rows, columns=["method", "marginal", "joint"]).groupby("method").mean()
        if _SINGLE_NETWORK in means.index:
            for label, ratios in (
                (means / means.loc[_SINGLE_NETWORK]).sort_values("joint").iterrows()
            ):
                table.add(label, *(number(ratio, 2) for ratio in ratios), under=heading)
    yield table


def _regret_plot(groups: list[list[ModelResults]]) -> Plot:
    caption = "Regret against the number of measurements, as the mean over the seeds."
    plot = Plot("regret", caption, [m for own in groups for m in own], len(groups), height=2.1)
    for axes, models in zip(plot.panels, groups, strict=True):
        for model in models:
            seeds = [model.read(seed, "posterior").posterior for seed in model.runs]
            regrets = np.mean([each["regret"] for each in seeds], axis=0)
            axes.plot(seeds[0]["measurements"], regrets, **line_of(model))
        axes.set(title=plain(models[0].dataset_label), xlabel="Measurements", ylim=(0, None))
    plot.label_left("Regret")
    return plot.with_legend()


def _ranks(groups: list[list[ModelResults]], metric: str, sign: int) -> np.ndarray:
    """Rank the methods within each problem and seed, as (problems × seeds, methods)."""
    losses = [sign * np.array([m.scores[metric, TEST] for m in own]).T for own in groups]
    losses = np.vstack(losses)  # type: ignore[assignment]
    return ranks_of(np.array(losses)[~np.isnan(losses).any(axis=1)])


def optimisation_items(results: StudyResults) -> Iterator[Item | str]:
    """Yield the regret's curves, and how well each predictive score foretells the last regret."""
    groups = [
        own
        for own in results.by_dataset.values()
        if isinstance(own[0].spec.dataset, OptimisationProblem)
    ]
    if not groups:
        return
    yield _regret_plot(groups)
    scores = {"marginal": "mixture_log_likelihood", "joint": "joint_log_likelihood"}
    # Random choice has no model to speak of, and would make any score look good.
    groups = [[m for m in own if m.spec.method != "mean"] for own in groups]
    is_whole = all(m.has(score) for own in groups for m in own for score in scores.values())
    if is_whole and len(sizes := set(map(len, groups))) == 1 and min(sizes) > 2:
        regrets = _ranks(groups, "regret", 1).ravel()
        found = {
            n: np.corrcoef(regrets, _ranks(groups, m, -1).ravel())[0, 1] for n, m in scores.items()
        }
        yield (
            "Within a problem and a seed, a method's rank by regret has a correlation of "
            f"{found['marginal']:.2f} with its rank by marginal log-likelihood, and of "
            f"{found['joint']:.2f} with its rank by joint log-likelihood."
        )
