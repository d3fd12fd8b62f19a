"""Train the built-in methods, and write the scores that `baselines: shipped` takes.

    python -m benchmarks.ship [--data-dir FOLDER] [--configfile FILE] [--cores N] [STUDY ...]

The runs stay in memory. A row that today's code wrote is kept, so the command resumes. A row of
the same model and seed under other settings is dropped.
"""

import argparse
import multiprocessing
import os
from functools import cache
from pathlib import Path

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import numpy as np

from bnnbench.config.load import load_settings, user_settings
from bnnbench.core.digests import digest
from bnnbench.core.fingerprints import code_digest
from bnnbench.core.specs import Dataset, RunSpec
from bnnbench.core.splits import WHOLE_RUN
from bnnbench.core.version import __version__
from bnnbench.datasets.kinds import Content, build
from bnnbench.fitting.fit import fit
from bnnbench.planning.planner import make_plan
from bnnbench.planning.study import TIMES
from bnnbench.store import baselines
from bnnbench.store.scores import TIMING
from bnnbench.targets.scoring import BUILT_IN, row_terms, score_run

STUDIES = ["density-suite", "arena", "uci-leaderboard"]
TEST = "in_domain"
KEPT = {name for name, metric in BUILT_IN.items() if metric.better or metric.is_share}
KEPT |= {"training_rows", "rows_used", "r_hat", "drift", "sigma", "sigma_sd"}


@cache
def content(dataset: Dataset, data_dir: Path) -> Content:
    return build(dataset, data_dir)


def measured(job: tuple[dict, RunSpec, Path, bool]) -> tuple[dict, dict]:
    """Train one run. Return its row and, if they are wanted, its terms."""
    row, spec, data_dir, keeps_terms = job
    run = fit(spec, content(spec.dataset, data_dir)).run
    tested, by = run.predictions[TEST], run.target.ranked_by
    scores = score_run(run.target, {TEST: tested}, run.summary, {})
    scores[WHOLE_RUN]["training_rows"] = len(run.predictions["train"]["y"])
    scores = {part: {n: v for n, v in own.items() if n in KEPT} for part, own in scores.items()}
    scores[TIMING] = {name: run.provenance[name] for name in TIMES}
    row |= {"rows": len(tested["y"]), "targets": baselines.targets_digest(tested["y"])}
    terms = {f"{row['settings']}.{by}": row_terms(run.target, tested)[by]} if keeps_terms else {}
    return row | baselines.as_columns(scores), terms


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("studies", nargs="*")
    parser.add_argument("--data-dir", type=Path, default="data")
    parser.add_argument("--configfile", type=Path, nargs="+", default=[])
    parser.add_argument("--folder", type=Path, default=baselines.FOLDER)
    parser.add_argument("--cores", type=int, default=os.cpu_count())
    given = parser.parse_args()
    chosen = {"run": given.studies} if given.studies else {}
    plan = make_plan(load_settings({"run": STUDIES} | user_settings(given.configfile, chosen)))
    rows, jobs, current = baselines.shipped(given.folder), {}, {}
    for model in (model for study in plan.studies.values() for model in study.models):
        for seed, run in ((seed, plan.runs[stem]) for seed, stem in model.runs.items()):
            row = {"settings": digest(run.spec.identity()), "model": model.name, "seed": seed}
            row |= {"version": __version__, "code": code_digest(*run.code)}
            current[model.name, seed] = row["settings"]
            if rows.get(row["settings"], {}).get("code") != row["code"]:
                jobs[row["settings"]] = row, run.spec, given.data_dir, len(model.runs) == 1
    rows = {k: r for k, r in rows.items() if current.get((r["model"], int(r["seed"])), k) == k}
    terms = {
        n: v for n, v in np.load(given.folder / "terms.npz").items() if n.split(".")[0] in rows
    }
    baselines.write_baselines(given.folder, list(rows.values()), terms)
    with multiprocessing.Pool(given.cores) as pool:
        for done, (row, own) in enumerate(pool.imap_unordered(measured, jobs.values()), 1):
            rows[row["settings"]] = row
            terms |= own
            baselines.write_baselines(given.folder, list(rows.values()), terms)
            print(f"{done} of {len(jobs)}: {row['model']}, seed {row['seed']}", flush=True)


if __name__ == "__main__":
    main()
