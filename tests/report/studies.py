from pathlib import Path

import numpy as np
import pandas as pd

from bnnbench.papers import additions
from bnnbench.report.page.contents import parts
from bnnbench.report.results.aggregation import aggregated
from bnnbench.report.results.study import StudyResults
from tests.stages import make_plan

LINES = Path(__file__).with_name("lines.py")


def plan_of(folder, datasets, methods, seeds, grid=None, **more):
    """`methods` has the entry of each `Line`, less its `use`."""
    grid = {"datasets": list(datasets), "methods": list(methods), "seeds": seeds} | (grid or {})
    return make_plan(
        folder / "results",
        datasets=datasets,
        methods={name: {"use": f"{LINES}:Line"} | entry for name, entry in methods.items()},
        grid=grid | {"architectures": None, "sigmas": None},
        **more,
    )


def generated(**params):
    return {"use": f"{LINES}:rows", "params": params}


def write_table(path, rows, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 2)), columns=["depth", "cost $a$"])
    table["site"] = [f"site {row // 5}" for row in range(rows)]
    table["yield"] = table["depth"] + random.normal(size=rows)
    table.to_csv(path, index=False)
    return str(path)


def contents(results):
    """Every table and figure of a study's report."""
    found = parts(results, list(additions(results)))
    return [item for part in found for item in (*part.lead, *part.details) if item]


def untrained(plan, name="mine", scores=None):
    """A study's results with made-up scores by stem, or with none."""
    study = plan.studies[name]
    return StudyResults(
        study, aggregated(study, scores or {stem: {} for stem in study.scored}), plan
    )
