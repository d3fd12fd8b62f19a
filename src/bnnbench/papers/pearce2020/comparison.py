"""Our results beside the published ones: on the standard UCI splits, and out of distribution."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import pandas as pd

from bnnbench.core.specs import UciDataset
from bnnbench.planning.study import StudyModel
from bnnbench.report import captions
from bnnbench.report.classification_tables import labelled, shown_sets
from bnnbench.report.results import StudyResults
from bnnbench.report.scores import score_of
from bnnbench.report.table import MISSING, Row, Table, number, with_errors

_PUBLISHED_NAMES = {"in_domain": "in_distribution", "cifar10": "cifar"}
_PUBLISHED_NETWORKS = {"fashion": "3x100", "cifar10": "convnet", "imdb": "textnet"}


@cache
def published(name: str) -> pd.DataFrame:
    """One of this folder's CSV files."""
    return pd.read_csv(Path(__file__).with_name(f"{name}.csv"))


def standard_set(model: StudyModel) -> str | None:
    """The UCI set that it is on, if the splits are those of the literature."""
    dataset = model.spec.dataset
    is_standard = isinstance(dataset, UciDataset) and dataset == UciDataset(dataset.name)
    return dataset.name if is_standard else None  # type: ignore[union-attr]


def _published_nll(dataset: str, method: str) -> str:
    cells = pd.concat([published("uci"), published("uci_baselines")])
    for cell in cells[(cells.dataset == dataset) & (cells.method == method)].itertuples():
        error = "" if pd.isna(cell.standard_error) else f" ({number(cell.standard_error, 2)})"
        return number(cell.nll, 2) + error
    return MISSING


def benchmark_tables(results: StudyResults) -> Iterator[Table]:
    """For the models on a UCI set with its standard splits, if there are any."""
    parts: dict[str, list[Row]] = defaultdict(list)
    models = [model for model in results.study.models if standard_set(model)]
    for own in map(results.study.models_on, dict.fromkeys(model.dataset for model in models)):
        dataset = str(standard_set(own[0]))
        scores = (score_of(results, name) for name in ("rmse", "log_likelihood"))
        columns = [with_errors([score.estimate(results, m) for m in own]) for score in scores]
        for model, *cells in zip(own, *columns, strict=True):
            name = model.label + captions.marks(results, model)
            theirs = _published_nll(dataset, model.spec.method)
            parts[dataset].append([name, captions.seeds(model), *cells, theirs])
    if not parts:
        return
    yield Table(
        "uci",
        "Test RMSE and negative log-likelihood on the standard splits. "
        f"{captions.errors(results, models, 'rmse')} The published ones are not corrected. "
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
        "Published test NLL of other methods, with standard errors in parentheses: "
        + "; ".join(f"{method} from {source}" for method, source in sources.items())
        + ".",
        ["Dataset", *sources.index],
        {"": [[name, *(_published_nll(name, m) for m in sources.index)] for name in parts]},
    )


def _published_rows(models: list[StudyModel], columns: list[str]) -> list[Row]:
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


def with_published_rows(table: Table, models: list[StudyModel]) -> Table:
    """A classification dataset's table of confidence, with the paper's under ours."""
    if not (theirs := _published_rows(models, shown_sets(models[0]))):
        return table
    caveat = (
        " The threshold, the priors and the generated inputs are this project's choices, so the "
        "published rows compare only in their pattern."
    )
    parts = {"Ours": table.parts[""], "Pearce et al. (2020)": theirs}
    return replace(table, caption=table.caption + caveat, parts=parts)
