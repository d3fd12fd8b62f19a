"""Results on the standard UCI splits, beside the published ones."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pandas as pd

from bnnbench.config.study import Model
from bnnbench.core.specs import UciDataset
from bnnbench.report import captions, caveats
from bnnbench.report.numbers import number, plus_minus, standard_error
from bnnbench.report.published import published
from bnnbench.report.results import StudyResults
from bnnbench.report.table import MISSING, Row, Table

# Each ranked metric's title, and the sign that makes lower better.
_RANKED = {
    "log_likelihood": ("NLL", -1),
    "rmse": ("RMSE", 1),
    "crps": ("CRPS", 1),
    "calibration_error": ("Calibration error", 1),
}


def _standard_set(model: Model) -> str | None:
    dataset = model.spec.dataset
    is_standard = isinstance(dataset, UciDataset) and dataset == UciDataset(dataset.name)
    return dataset.name if is_standard else None  # type: ignore[union-attr]


def _published_nll(dataset: str, method: str) -> str:
    cells = pd.concat([published("pearce2020_uci"), published("uci_baselines")])
    for cell in cells[(cells.dataset == dataset) & (cells.method == method)].itertuples():
        return plus_minus(
            cell.nll, None if pd.isna(cell.standard_error) else cell.standard_error, 2
        )
    return MISSING


def benchmark_tables(results: StudyResults) -> Iterator[Table]:
    parts: dict[str, list[Row]] = defaultdict(list)
    models = [model for model in results.study.models if _standard_set(model)]
    for model in models:
        dataset = str(_standard_set(model))
        nll = -results.values(model, "log_likelihood", "in_domain")
        rmse = results.values(model, "rmse", "in_domain")
        parts[dataset].append(
            [
                model.name + caveats.marks(results, model),
                captions.seeds(model),
                plus_minus(rmse.mean(), standard_error(rmse)),
                plus_minus(nll.mean(), standard_error(nll), 2),
                _published_nll(dataset, model.spec.method),
            ]
        )
    if not parts:
        return
    yield Table(
        "uci",
        "Test RMSE and negative log-likelihood on the standard splits: mean ± 1 standard error. "
        "The published NLL is the same method's under its authors' settings, from Pearce et al. "
        "(2020) or, for dropout, from yaringal/DropoutUncertaintyExps. "
        f"{captions.budget(models)}{caveats.explanations(results, models)}",
        ["Model", "Splits", "RMSE", "NLL", "Published NLL"],
        dict(parts),
    )
    baselines = published("uci_baselines")
    sources = baselines.groupby("method", sort=False).source.first()
    yield Table(
        "uci-published",
        "Published test NLL of other methods: "
        + "; ".join(f"{method} from {source}" for method, source in sources.items())
        + ".",
        ["Dataset", *sources.index],
        {"": [[name, *(_published_nll(name, m) for m in sources.index)] for name in parts]},
    )


def _without_dataset(model: Model) -> str:
    name = model.name.removeprefix(f"{model.dataset}-")
    return f"mfvi-{name}" if model.spec.method == "mfvi" else name  # its names leave it out


def mean_rank_table(results: StudyResults) -> Iterator[Table]:
    """Of each method and σ, over the datasets that have them all."""
    rows = [
        {
            "dataset": model.dataset,
            "model": _without_dataset(model),
            **{m: sign * results.mean(model, m, "in_domain") for m, (_, sign) in _RANKED.items()},
        }
        for model in results.study.models
    ]
    scores = pd.DataFrame(rows).pivot(index="dataset", columns="model").dropna()
    if scores.empty:
        return
    ranks = pd.DataFrame({metric: scores[metric].rank(axis=1).mean() for metric in _RANKED})
    ordered = ranks.iloc[np.argsort(ranks["log_likelihood"].to_numpy(), kind="stable")]
    yield Table(
        "mean-ranks",
        f"Mean rank over {len(scores)} datasets by each score of the test rows; 1 is the best. "
        + captions.budget(results.study.models),
        ["Model", *(title for title, _ in _RANKED.values())],
        {"": [[str(name), *(number(rank, 1) for rank in row)] for name, row in ordered.iterrows()]},
    )
