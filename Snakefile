# bnnbench: dataset → train → score → aggregate → tables and figures.
#
#     snakemake --cores 8 --resources gpu=1 [--configfile my.yaml]
#
# The rules only name files and call `bnnbench`; the logic is in src/bnnbench.

import sys
from pathlib import Path

# A copy of this folder runs its own code, not whichever bnnbench is installed.
sys.path.insert(0, str(Path(workflow.basedir) / "src"))

from bnnbench.cli.workflow import PLAN_VARIABLE, Invocation, command
from bnnbench.datasets.kinds import FOLDERS


def on_cluster():
    """While this file is read, or in a dry run, only a limit on jobs hints at the executor."""
    if workflow.executor_plugin is None or workflow.dryrun:
        return bool(workflow.remote_exec or workflow.resource_settings.nodes)
    return workflow.remote_exec or workflow.non_local_exec


call = Invocation(
    workflow.config_settings.configfiles,
    config,
    cores=workflow.resource_settings.cores,
    is_users=workflow.is_main_process,
    is_dry_run=workflow.output_settings.dryrun,
    on_cluster=on_cluster,
)
plan, folder, placement = call.plan, call.plan.folder, call.placement
BNNBENCH = command()

# Snakemake's resources are whole numbers, so a shared GPU counts as several.
gpus = workflow.global_resources.get("gpu")
if gpus is not None and gpus.value and plan.options.jobs_per_gpu > 1:
    workflow.register_resource("gpu", gpus.value * plan.options.jobs_per_gpu)


envvars:
    PLAN_VARIABLE,


rule all:
    input:
        call.targets(),
    localrule: True


include: "workflow/rules/runs.smk"
include: "workflow/rules/summaries.smk"


onstart:
    call.on_start()


onsuccess:
    call.on_success()


onerror:
    call.on_error()
