"""Our results beside those of Hønsi (2023), cell by cell."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from bnnbench.core.specs import Dataset, SyntheticDataset
from bnnbench.planning.study import StudyModel
from bnnbench.report import captions
from bnnbench.report.plot import COLOURS, WIDTH, Plot, log_axis
from bnnbench.report.results import StudyResults
from bnnbench.report.table import MISSING, Bold, Row, Table, number, plus_minus

EPOCHS, PARTICLES = 10_000, 10
ABSOLUTE_SLACK, RELATIVE_SLACK = 0.01, 0.03
_RULE = (
    f"Ours agrees with a cell if it is within the published 2 SD, plus {ABSOLUTE_SLACK}, plus "
    f"{RELATIVE_SLACK:.0%} of the published mean."
)
_THESIS_DATASETS: dict[Dataset, str] = {
    SyntheticDataset("sin10", 10, 10_000, 2.0, 0.3): "sin10",
    SyntheticDataset("multisin", 10, 10_000, 3.0, 0.5): "multisin10",
    SyntheticDataset("multisin", 20, 20_000, 3.0, 0.5): "multisin20",
}
_THESIS_BATCH_SIZE = 512  # its protocol weights the KL terms by batch, so this is part of the model


@cache
def _published() -> pd.DataFrame:
    return pd.read_csv(Path(__file__).with_name("published.csv"), dtype={"table": str})


def is_short_of_thesis(model: StudyModel) -> bool:
    """Whether a model follows the thesis's protocol on less than its budget."""
    training = model.spec.training
    is_exact = model.spec.architecture.depth < 2  # then particles make no difference
    too_few = training.particles < PARTICLES and not is_exact
    return model.spec.params.get("protocol") == "thesis" and (training.epochs < EPOCHS or too_few)


def agrees(ours: float, mean: float, two_sd: float) -> bool:
    """By the rule that the captions state."""
    return abs(ours - mean) <= two_sd + ABSOLUTE_SLACK + RELATIVE_SLACK * abs(mean)


def _published_cells(model: StudyModel) -> pd.DataFrame:
    """The cells of the same model on the same data, whatever the user has named them."""
    spec, cells = model.spec, _published().fillna({"split": ""})
    definition = (
        spec.method,
        spec.params.get("protocol"),
        spec.activation,
        spec.prior,
        spec.training.batch_size,
    )
    dataset = _THESIS_DATASETS.get(spec.dataset)
    if not dataset or definition != ("mfvi", "thesis", "relu", None, _THESIS_BATCH_SIZE):
        return cells[:0]
    cells = cells[cells.model.str.startswith(f"{dataset}-{spec.architecture}-")]
    is_inferred = cells.model.str.endswith("-sl")
    if spec.sigma.value is None:
        return cells[is_inferred]
    fixed = cells[~is_inferred & (cells.metric == "sigma") & (cells["mean"] == spec.sigma.value)]
    return cells[:0] if spec.sigma.standardized else cells[cells.model.isin(fixed.model)]


def compare(results: StudyResults) -> pd.DataFrame:
    """One row a published cell. A cell that the thesis prints twice, unchanged, counts once."""
    rows = []
    for model in results.study.models:
        cells = _published_cells(model).drop_duplicates(["split", "metric", "mean", "two_sd"])
        for cell in cells.itertuples():
            ours = results.mean(model, cell.metric, cell.split)
            rows.append(
                {
                    "model": model.name,
                    "thesis_table": cell.table,
                    "split": cell.split,
                    "metric": cell.metric,
                    "ours": ours,
                    "published": cell.mean,
                    "published_two_sd": cell.two_sd,
                    "agrees": agrees(ours, cell.mean, cell.two_sd),
                    "seeds": len(model.runs),
                    "published_seeds": cell.runs,
                    "epochs": model.spec.training.epochs,
                    "particles": model.spec.training.particles,
                    "shorter_budget": is_short_of_thesis(model),
                }
            )
    return pd.DataFrame(rows)


def _by_domain(cells: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The thesis's out-of-domain sample is lost, so those cells can miss by chance."""
    outside = cells.split == "out_of_domain"
    return cells[~outside], cells[outside]


def _tally(results: StudyResults, cells: pd.DataFrame) -> str:
    inside, outside = (f"{part.agrees.sum()} of {len(part)}" for part in _by_domain(cells))
    names = set(cells.model)
    models = [model for model in results.study.models if model.name in names]
    return (
        f"Of the cells published by Hønsi (2023), {outside} agree out of domain, where the samples "
        f"differ, and {inside} elsewhere. {captions.budget(results, models)}"
    )


def sentences(results: StudyResults) -> Iterator[str]:
    """How many cells agree, if the study has a published model."""
    if not (cells := compare(results)).empty:
        yield _tally(results, cells)


def _table(cells: pd.DataFrame, caption: str) -> Table:
    parts: dict[str, list[Row]] = {}
    for cell in cells.itertuples():
        parts.setdefault(cell.model, []).append(
            [
                cell.metric,
                cell.split or MISSING,
                cell.thesis_table,
                number(cell.ours, 2),
                plus_minus(cell.published, cell.published_two_sd, 2),
                "yes" if cell.agrees else Bold("no"),
            ]
        )
    header = ["Metric", "Split", "Thesis table", "Ours", "Published", "Agrees"]
    return Table("comparison", caption, header, parts, text_columns=2)


def _figure(cells: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(WIDTH, 3.6))
    titles = ("Train, in domain and whole run", "Out of domain")
    for axes, title, part in zip(figure.subplots(1, 2), titles, _by_domain(cells), strict=True):
        for agreed, marker, colour in ((True, "o", COLOURS[0]), (False, "x", COLOURS[1])):
            chosen = part[part.agrees == agreed]
            label = f"{'agrees' if agreed else 'disagrees'} ({len(chosen)})"
            style = {"fmt": marker, "color": colour, "ms": 3.5, "elinewidth": 0.5, "label": label}
            axes.errorbar(chosen.published, chosen.ours, xerr=chosen.published_two_sd, **style)
        values = part[["published", "ours"]].to_numpy()
        axes.plot(*[[values.min(), values.max()]] * 2, color="0.6", linewidth=0.6, zorder=0)
        for axis in "xy":
            log_axis(axes, axis, values)
        axes.set(title=title, xlabel="Published, ± 2 SD", ylabel="Ours")
        axes.legend()
    return figure


def comparison_items(results: StudyResults) -> Iterator[Table | Plot]:
    """Ours against the published, if the study has a published model."""
    if not (cells := compare(results)).empty:
        caption = f"{_tally(results, cells)} {_RULE}"
        yield Plot("comparison", caption, _figure(cells))
        yield _table(cells, caption)
