"""Our results beside the published ones: on the standard UCI splits, and out of distribution."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import pandas as pd

from bnnbench.core.specs import UciDataset
from bnnbench.planning.study import Model
from bnnbench.report import captions
from bnnbench.report.classification_tables import labelled, shown_sets
from bnnbench.report.results import StudyResults
from bnnbench.report.table import MISSING, Row, Table, number, plus_minus, standard_error

_PUBLISHED_NAMES = {"in_domain": "in_distribution", "cifar10": "cifar"}
_PUBLISHED_NETWORKS = {"fashion": "3x100", "cifar10": "convnet", "imdb": "textnet"}


@cache
def published(name: str) -> pd.DataFrame:
    """One of this folder's CSV files."""
    return pd.read_csv(Path(__file__).with_name(f"{name}.csv"))


def _standard_set(model: Model) -> str | None:
    dataset = model.spec.dataset
    is_standard = isinstance(dataset, UciDataset) and dataset == UciDataset(dataset.name)
    return dataset.name if is_standard else None  # type: ignore[union-attr]


def _published_nll(dataset: str, method: str) -> str:
    cells = pd.concat([published("uci"), published("uci_baselines")])
    for cell in cells[(cells.dataset == dataset) & (cells.method == method)].itertuples():
        return plus_minus(
            cell.nll, None if pd.isna(cell.standard_error) else cell.standard_error, 2
        )
    return MISSING


def benchmark_tables(results: StudyResults) -> Iterator[Table]:
    """For the models on a UCI set with its standard splits, if there are any."""
    parts: dict[str, list[Row]] = defaultdict(list)
    models = [model for model in results.study.models if _standard_set(model)]
    for model in models:
        dataset = str(_standard_set(model))
        nll = -results.values(model, "log_likelihood", "in_domain")
        rmse = results.values(model, "rmse", "in_domain")
        parts[dataset].append(
            [
                model.title + captions.marks(results, model),
                captions.seeds(model),
                plus_minus(rmse.mean(), standard_error(rmse)),
                plus_minus(nll.mean(), standard_error(nll), 2) if len(nll) else MISSING,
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
        f"{captions.budget(results, models)}{captions.explanations(results, models)}",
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


def _published_rows(models: list[Model], columns: list[str]) -> list[Row]:
    """Every published row of the benchmark, if some model has the published network."""
    benchmark, cells = labelled(models[0]).benchmark, published("ood")
    if all(str(model.spec.architecture) != _PUBLISHED_NETWORKS[benchmark] for model in models):
        return []
    rows: list[Row] = []
    names = ["accuracy", *(_PUBLISHED_NAMES.get(name, name) for name in columns)]
    groups = cells[cells.dataset == benchmark].groupby(["method", "members"], sort=False)
    for (method, members), group in groups:
        values = dict(zip(group.column, group.value, strict=True))
        shown = (number(values[name], 3) if name in values else MISSING for name in names)
        rows.append([f"{members} × {method}", *shown])
    return rows


def with_published_rows(table: Table, models: list[Model]) -> Table:
    """A classification dataset's table of confidence, with the paper's under ours."""
    if not (theirs := _published_rows(models, shown_sets(models[0]))):
        return table
    caveat = (
        " The threshold, the priors and the generated inputs are this project's choices, so the "
        "published rows compare only in their pattern."
    )
    parts = {"Ours": table.parts[""], "Pearce et al. (2020)": theirs}
    return replace(table, caption=table.caption + caveat, parts=parts)
