"""`bnnbench.compare` and `bnnbench.run`, for scripts and notebooks."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import xarray as xr

from bnnbench.api.loading import load, open_study
from bnnbench.api.served import ServedModel
from bnnbench.config.load import load_settings, user_settings
from bnnbench.config.yaml_files import as_plain, save_config
from bnnbench.core.digests import digest
from bnnbench.core.errors import UserError
from bnnbench.core.files import write_atomically
from bnnbench.core.wording import listing
from bnnbench.datasets.tables.frames import as_pandas
from bnnbench.launch import messages
from bnnbench.launch.comparison import Outcome, carry_out
from bnnbench.launch.field import Field, read_targets
from bnnbench.launch.snakemake import count_cores, run_watched
from bnnbench.launch.standby import Standby
from bnnbench.planning.planner import make_plan
from bnnbench.report.results.scores import ranked, ranking_scores
from bnnbench.report.text.verdicts import verdict_on
from bnnbench.store.folder import COMPARISON, ResultsFolder


@dataclass(frozen=True, repr=False)
class Comparison:
    """What `compare` found."""

    ranking: pd.DataFrame  # best first for each target, with each score and its standard error
    verdict: str
    notices: list[str]
    models: dict[str, ServedModel]  # by target: the winners, on all rows
    report: Path
    summary: str = ""  # the verdict in plain words, then how the rows were split and any cautions

    @property
    def model(self) -> ServedModel:
        """The winner, where there is one target."""
        if len(self.models) != 1:
            why = (
                f"Choose {listing(self.models, 'or')} from `models`."
                if self.models
                else self.notices[-1]
            )
            raise UserError(f"There is no one model. {why}")
        return next(iter(self.models.values()))

    def __repr__(self) -> str:
        ranking = self.ranking.to_string(index=False)
        return "\n\n".join([self.summary, *self.notices, ranking, self.verdict])


def _stored(frame: pd.DataFrame, folder: ResultsFolder) -> Path:
    """Write a frame, without its index, to a file that jobs can read."""
    names = list(frame.columns)
    if repeated := {name for name in names if names.count(name) > 1}:
        raise UserError(
            f"The table has several columns named {listing(sorted(repeated))}. Rename them."
        )
    mixed = [n for n in names if pd.api.types.infer_dtype(frame[n]) in ("mixed", "mixed-integer")]
    content = frame.astype(dict.fromkeys(mixed, "string")).to_parquet(index=False)
    path = folder.frame(hashlib.sha256(content).hexdigest()[:10])
    if not path.exists():
        write_atomically(path, content)
    return path


def _ranking(outcome: Outcome) -> pd.DataFrame:
    results, rows = outcome.results, []
    for target in outcome.targets:
        models = ranked(results.by_dataset[target.dataset])
        scores = ranking_scores(models)
        for rank, model in enumerate(models, 1):
            row = {"target": target.column, "rank": rank, "model": model.label}
            for score in scores:
                found = model.estimate(score.metric)
                row |= {score.key: found.mean, f"{score.key}_error": found.standard_error}
            rows.append(row | {"p_holm": scores[0].difference(model, models[0]).p_holm})
    return pd.DataFrame(rows)


def _as_list(given: Any) -> list[Any]:
    return [] if given is None else list(given) if pd.api.types.is_list_like(given) else [given]


def _needed_levels(table: Any, settings: list[Any]) -> list[str]:
    """Return the levels of a frame's index that a setting names, or that hold dates."""
    named = [name for setting in settings for name in _as_list(setting) if isinstance(name, str)]
    index = getattr(table, "index", None)
    has_dates = isinstance(index, pd.DatetimeIndex | pd.PeriodIndex) and index.name
    return [*named, index.name] if has_dates else named  # type: ignore[union-attr]


def compare(
    table: pd.DataFrame | str | Path,
    target: str | Sequence[str] | None = None,
    *,
    methods: str | Sequence[str] | None = None,
    effort: str = "medium",
    name: str = COMPARISON,
    splits: int | None = None,
    results_dir: str | Path = "results",
    cores: int | str = "all",
    device: str = "cpu",
    **keys: Any,
) -> Comparison:
    """Do what `bnnbench compare` does, on a frame or a file. `keys` are those of a table."""
    field, folder = Field(_as_list(methods), effort), ResultsFolder(Path(results_dir).expanduser())
    if (
        frame := as_pandas(table, _needed_levels(table, [target, *keys.values()]))
    ) is None and not isinstance(table, str | Path):
        raise UserError(
            f"The table is a {type(table).__name__}. Give a DataFrame, or a file's name."
        )
    path = Path(table) if frame is None else _stored(frame, folder)
    targets = read_targets(path, [str(each) for each in _as_list(target)], as_plain(keys))
    settings = {"results_dir": str(results_dir), "device": device}
    with Standby() as snakemake:
        outcome = carry_out(snakemake, targets, field, name, splits, cores, **settings)
    return Comparison(
        _ranking(outcome),
        "\n".join(verdict_on(outcome.results.by_dataset[each.dataset]) for each in targets),
        outcome.notices,
        {column: load(file, outcome.code) for column, file in outcome.models.items()},
        outcome.page,
        "\n\n".join(text for each in targets for text in outcome.openings[each.dataset]),
    )


def run(
    config: Mapping[str, Any] | str | Path | None = None, *, cores: int | str = "all"
) -> dict[str, xr.Dataset]:
    """Run the pipeline on these settings, a file or bnnbench.yaml. Return each study's metrics."""
    count_cores(cores)
    files = [] if config is None or isinstance(config, Mapping) else [Path(config)]
    settings = as_plain(config) if isinstance(config, Mapping) else user_settings(files, {})
    plan = make_plan(load_settings(settings))
    file = files[0] if files else plan.folder.state / "configs" / f"{digest(settings)}.yaml"
    if not files:
        save_config(file, settings)
    for line in messages.before(plan):
        print(line)
    with Standby() as snakemake:
        run_watched(snakemake, plan, file, cores, "The pipeline")
    print(messages.success(plan))
    return {
        n: open_study(plan.folder.study(n)) for n, study in plan.studies.items() if study.models
    }
