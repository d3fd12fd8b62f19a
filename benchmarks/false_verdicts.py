"""How often a comparison finds a winner in noise, on tables whose rows depend on each other.

    python -m benchmarks.false_verdicts [tables of each kind] [kind ...]

Each table is read, split, scored and judged as by `compare --effort low`. To be quick, the runs
stay in memory, and the models are a small `boosting`, scikit-learn's BayesianRidge and `mean`.
"""

import os
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

os.environ.setdefault("OMP_NUM_THREADS", "1")

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from bnnbench.config.load import load_settings
from bnnbench.datasets.tables.loading import load_table
from bnnbench.distributions.storage import from_stored
from bnnbench.fitting.fit import fit
from bnnbench.launch.field import Field, read_targets
from bnnbench.planning.planner import make_plan
from bnnbench.report.results.aggregation import aggregated
from bnnbench.report.results.model import TEST, ModelResults
from bnnbench.report.results.scores import headline, ranked
from bnnbench.report.results.statistics import statistics
from bnnbench.report.results.study import StudyResults
from bnnbench.report.text.verdicts import verdict_on
from bnnbench.targets.scoring import score

KINDS = ("independent", "grouped", "ar", "walk", "copied")
METHODS, ROWS = ("boosting", "sklearn.linear_model:BayesianRidge", "mean"), 200
SMALL = {"folds": 3, "trees": 15, "learning_rate": 0.3}
_plans: dict = {}


def noise(kind: str, random: np.random.Generator, rows: int = ROWS) -> pd.DataFrame:
    """Return a table whose target `y` has nothing to do with its inputs."""
    values, more = random.normal(size=(rows, 4)), {}
    if kind == "grouped":
        more = {"patient_id": 1000 + np.arange(rows) // 5}
        values = values[np.arange(rows) // 5] + [0, 0, 1, 0.3] * random.normal(size=(rows, 4))
    elif kind == "copied":
        values = values[random.integers(rows // 3, size=rows)]
    elif kind != "independent":
        more = {"day": pd.date_range("2022-01-01", periods=rows)}
        values = lfilter([1], [1, -0.9 if kind == "ar" else -1], values, axis=0)
    return pd.DataFrame(more | dict(zip(["a", "b", "c", "y"], values.T.round(3), strict=True)))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class InMemory(ModelResults):
    fitted: dict
    table: object

    def read(self, seed: int, *parts: str) -> object:
        return self.fitted[self.runs[seed]].run

    def content(self) -> object:
        return self.table


def compared(
    path: Path, methods: tuple = METHODS, splits: int | None = None, **keys: object
) -> list[InMemory]:
    """Return the models of a comparison on a file, best first."""
    (target,) = read_targets(path, [str(keys.pop("target", "y"))], keys)
    config = Field(methods, "low").config("noise", [target], splits)
    for grid in config["studies"]["noise"]:
        grid |= SMALL if grid["methods"] == "boosting" else {}
    if (plan := _plans.get(key := repr(config))) is None:  # a fit takes its rows from `table`
        plan = _plans[key] = make_plan(load_settings(config | {"results_dir": str(path.parent)}))
    study, table = plan.studies["noise"], load_table(target.spec)
    fitted = {stem: fit(plan.runs[stem].spec, table) for stem in study.scored}
    kind, scores = target.kind, {}
    shown = {
        n: kind.built_in_metrics()[n] for n in (kind.ranked_by, kind.companions[0], kind.coverage)
    }
    for stem, model in fitted.items():
        stored = model.run.predictions[TEST]
        scores[stem] = {TEST: score(from_stored(stored), stored["y"], shown)}
    results = StudyResults(study, aggregated(study, scores), plan)
    models = [InMemory(**vars(model), fitted=fitted, table=table) for model in results.models]
    estimates = replace(results, statistics=statistics([models]))._estimates()
    return ranked([replace(model, estimates=estimates) for model in models])


def beats_the_mean(models: list[InMemory]) -> bool:
    """Whether the tests show any model to be better than `mean`."""
    by, mean = headline(models), next(m for m in models if m.spec.method == "mean")
    return any(by.difference(model, mean).is_significant for model in models[: models.index(mean)])


def main(tables: int, kinds: list[str], path: Path) -> None:
    print("| rows | false winners | did not help | too few rows | new rows covered |")
    for kind in kinds:
        found = []
        for seed in range(tables):
            random = np.random.default_rng([KINDS.index(kind), seed])
            every = noise(kind, random, ROWS + 100)
            new = noise(kind, random) if kind == "copied" else every[ROWS:]
            every[:ROWS].to_csv(path, index=False)
            models = compared(path, task="regression")
            final = fit(replace(models[0].spec, final=True), models[0].table)
            lower, upper = final.distribution(new).quantile([0.05, 0.95])
            said = [words in verdict_on(models) for words in ("did not help", "whether the inputs")]
            found.append([beats_the_mean(models), *said, new.y.between(lower, upper).mean()])
        print(f"| {kind} |", *(f"{share:.1%} |" for share in np.mean(found, axis=0)), flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        count = int(sys.argv[1]) if sys.argv[1:] else 200
        main(count, sys.argv[2:] or list(KINDS), Path(folder, "noise.csv"))
