# bnnbench: dataset → train → score → aggregate → tables and figures.
#
#     snakemake --cores 8 --resources gpu=1 [--configfile my.yaml]
#
# The rules only name files and call `bnnbench`; the logic is in src/bnnbench.

import sys
from pathlib import Path

# A copy of this folder runs its own code, not whichever bnnbench is installed.
sys.path.insert(0, str(Path(workflow.basedir) / "src"))

from bnnbench.planning.pipeline import Pipeline

pipeline = Pipeline(workflow)
folder, jobs = pipeline.folder, pipeline.jobs
BNNBENCH = pipeline.command


rule all:
    input:
        pipeline.targets(),
    localrule: True


include: "workflow/rules/runs.smk"
include: "workflow/rules/summaries.smk"


onstart:
    pipeline.on_start()


onsuccess:
    pipeline.on_success()


onerror:
    pipeline.on_error()
