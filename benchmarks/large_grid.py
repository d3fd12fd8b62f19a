"""Planning and aggregating 3,000 runs. One run is trained, and its files stand in for the others.

python -m benchmarks.large_grid
"""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks.timing import measure_command, print_table
from bnnbench.config.load import load_settings
from bnnbench.launch.snakemake import snakemake_options
from bnnbench.planning.planner import make_plan
from bnnbench.targets.scoring import SEEDS_WITH_TERMS

GRID = {
    "datasets": ["sin10-s03", "multisin10-s05", "multisin20-s05"],
    "architectures": ["linear", "1x16", "1x64", "2x32", "3x64"],
    "sigmas": [0.03, 0.05, 0.1, 0.3, 0.5, 1, 3, 5, 10, "inferred"],
    "seeds": 20,
}


def snakemake(folder: Path, grid: dict, *options: str) -> list[str]:
    (folder / "bnnbench.yaml").write_text(json.dumps({"run": "grid", "studies": {"grid": grid}}))
    return measure_command(
        [sys.executable, "-P", "-m", "snakemake", *snakemake_options([*options])], folder
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        rows = {"plan (a dry run)": snakemake(folder, GRID, "--dry-run")}
        one = {"datasets": "sin10-s03", "architectures": "linear", "sigmas": 1, "seeds": 1}
        snakemake(folder, one, "--until=score")
        settings = {"results_dir": str(folder / "results"), "run": "grid"}
        plan = make_plan(load_settings(settings | {"studies": {"grid": GRID}}))
        (run,), (scores,) = folder.glob("results/runs/*"), folder.glob("results/scores/*.json")
        for planned in plan.pending:
            plan.folder.run(planned.stem).hardlink_to(run)
            copy = plan.folder.scores(planned.stem, plan.options.score_digest)
            copy.hardlink_to(scores)
            if planned.spec.seed < SEEDS_WITH_TERMS:  # as the score job does
                copy.with_suffix(".npz").hardlink_to(scores.with_suffix(".npz"))
        rows["plan and aggregate"] = snakemake(folder, GRID, "--until=aggregate_grid")
    print_table([f"{len(plan.runs):,} runs", "seconds", "peak MB"], rows)


if __name__ == "__main__":
    main()
