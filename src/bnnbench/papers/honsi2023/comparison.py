"""Our results beside those of Hønsi (2023), cell by cell."""

from collections.abc import Iterator

import pandas as pd

from bnnbench.core.specs import Dataset, SyntheticDataset
from bnnbench.papers.published import published
from bnnbench.planning.study import StudyModel
from bnnbench.report.figures.palette import COLOURS
from bnnbench.report.figures.plot import Plot
from bnnbench.report.figures.scales import log_axis
from bnnbench.report.page.contents import Addition, Part
from bnnbench.report.results.model import Models
from bnnbench.report.results.study import StudyResults
from bnnbench.report.tables.table import Bold, TextTable
from bnnbench.report.text import captions
from bnnbench.report.text.numbers import MISSING, number, plus_minus

_EPOCHS, _PARTICLES = 10_000, 10
_ABSOLUTE_SLACK, _RELATIVE_SLACK = 0.01, 0.03
_RULE = (
    f"Ours agrees with a cell if it is within the published 2 SD, plus {_ABSOLUTE_SLACK}, plus "
    f"{_RELATIVE_SLACK:.0%} of the published mean."
)
_DATASETS: dict[Dataset, str] = {
    SyntheticDataset("sin10", 10, 10_000, 2.0, 0.3): "sin10",
    SyntheticDataset("multisin", 10, 10_000, 3.0, 0.5): "multisin10",
    SyntheticDataset("multisin", 20, 20_000, 3.0, 0.5): "multisin20",
}
_BATCH_SIZE = 512  # the protocol weights the KL terms by batch, so this is part of the model


def follows_thesis(model: StudyModel) -> bool:
    """Return whether a model is trained by the thesis's protocol."""
    return model.spec.params.get("protocol") == "thesis"


def budget_remark(model: StudyModel) -> str:
    """Return a clause for captions, if a model follows the thesis's protocol on less budget."""
    training = model.spec.training
    is_exact = model.spec.architecture.depth < 2  # then particles make no difference
    is_short = training.epochs < _EPOCHS or (training.particles < _PARTICLES and not is_exact)
    remark = f", short of the thesis's {_EPOCHS:,} epochs at {_PARTICLES} particles"
    return remark if is_short and follows_thesis(model) else ""


def agrees(ours: float, mean: float, two_sd: float) -> bool:
    """Apply the rule that the captions state."""
    return abs(ours - mean) <= two_sd + _ABSOLUTE_SLACK + _RELATIVE_SLACK * abs(mean)


def _published_cells(model: StudyModel) -> Iterator:
    """Yield the cells of the same model on the same data, whatever the user has named them."""
    spec, dataset = model.spec, _DATASETS.get(model.spec.dataset)
    definition = (spec.method, spec.activation, spec.prior, spec.training.batch_size)
    is_theirs = follows_thesis(model) and definition == ("mfvi", "relu", None, _BATCH_SIZE)
    if not dataset or not is_theirs or spec.sigma.standardized:
        return
    cells = published("honsi2023/published").fillna({"split": ""})
    cells = cells[cells.model.str.startswith(f"{dataset}-{spec.architecture}-")]
    is_same = is_inferred = cells.model.str.endswith("-sl")
    if spec.sigma.value is not None:
        fixed = ~is_inferred & (cells.metric == "sigma") & (cells["mean"] == spec.sigma.value)
        is_same = cells.model.isin(cells.model[fixed])
    # A cell that the thesis prints twice, unchanged, counts once.
    yield from cells[is_same].drop_duplicates(["split", "metric", "mean", "two_sd"]).itertuples()


def compare(models: Models) -> pd.DataFrame:
    """Return a row for each published cell of these models."""
    return pd.DataFrame(
        {
            "model": model.name,
            "thesis_table": cell.table,
            "split": cell.split,
            "metric": cell.metric,
            "ours": model.mean(cell.metric, cell.split),
            "published": cell.mean,
            "published_two_sd": cell.two_sd,
            "agrees": agrees(model.mean(cell.metric, cell.split), cell.mean, cell.two_sd),
            "seeds": len(model.runs),
            "published_seeds": cell.runs,
            "epochs": model.spec.training.epochs,
            "particles": model.spec.training.particles,
            "shorter_budget": bool(budget_remark(model)),
        }
        for model in models
        for cell in _published_cells(model)
    )


def _by_domain(cells: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """The thesis's out-of-domain sample is lost, so those cells can miss by chance."""
    outside = cells.split == "out_of_domain"
    return {"Train, in domain and whole run": cells[~outside], "Out of domain": cells[outside]}


def _plot(cells: pd.DataFrame, caption: str) -> Plot:
    plot = Plot("comparison", caption, panels=2, height=3.6)
    for axes, (title, part) in zip(plot.panels, _by_domain(cells).items(), strict=True):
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
    return plot


def comparison_items(results: StudyResults) -> Iterator[Addition]:
    """Yield ours against the published, if the study has a published model."""
    if (cells := compare(results.models)).empty:
        return
    inside, outside = (f"{each.agrees.sum()} of {len(each)}" for each in _by_domain(cells).values())
    budget = captions.budget([model for model in results.models if model.name in set(cells.model)])
    tally = (
        f"Of the cells published by Hønsi (2023), {outside} agree out of domain, where the samples "
        f"differ, and {inside} elsewhere. {budget}"
    )
    header = ["Metric", "Split", "Thesis table", "Ours", "Published", "Agrees"]
    table = TextTable("comparison", f"{tally} {_RULE}", header, text_columns=2)
    for cell in cells.itertuples():
        place = cell.metric, cell.split or MISSING, cell.thesis_table
        values = number(cell.ours, 2), plus_minus(cell.published, cell.published_two_sd, 2)
        table.add(*place, *values, "yes" if cell.agrees else Bold("no"), under=cell.model)
    yield Part("Beside the source", [_plot(cells, table.caption), table], is_open=False)
    yield from (tally, {"comparison.csv": cells.to_csv(index=False)})
