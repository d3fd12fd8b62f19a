# Digests in the paths decide what reruns, so modification times are ignored: ancient().
# Each job finds its settings in the plan file, under the name that it is given.

ON_A_DEVICE = (
    " --plan={call.plan_file:q} --name={wildcards.run:q} --threads={threads}"
    " --device={params.device} --jobs-per-gpu={placement.jobs_per_gpu}"
)


def dataset_of_run(wildcards):
    return folder.dataset(plan.runs[wildcards.run].dataset)


def device_of_run(wildcards):
    return placement.device(plan.runs[wildcards.run])


def threads_of_run(wildcards):
    return placement.threads(plan.runs[wildcards.run])


rule fetch:
    output:
        plan.data_dir / "{source}" / "{file}",
    wildcard_constraints:
        source="|".join(FOLDERS),
        file=r"[^/]+\.(txt|gz|parquet)",
    localrule: True
    shell:
        BNNBENCH + " fetch --file={output:q}"


rule dataset:
    input:
        ancient(lambda wildcards: call.missing_downloads(wildcards.dataset)),
    output:
        folder.dataset("{dataset}"),
    localrule: True
    resources:
        mem_mb=lambda wildcards, attempt: int(plan.datasets[wildcards.dataset].megabytes * attempt),
    shell:
        BNNBENCH + " dataset --plan={call.plan_file:q} --name={wildcards.dataset:q}"


# Writes folder.run("{run}"), which is left undeclared because Snakemake deletes declared outputs.
rule train:
    input:
        ancient(dataset_of_run),
    output:
        folder.receipt("{run}", "train"),
    log:
        folder.log("{run}"),
    # Longest first, so that the short jobs fill the cores that the last ones leave idle.
    priority: lambda wildcards: plan.runs[wildcards.run].needs.cpu_minutes
    threads: threads_of_run
    resources:
        **placement.resources(),
    params:
        device=device_of_run,
    shell:
        BNNBENCH + " train" + ON_A_DEVICE + " >{log:q} 2>&1"


# The same for `select` and `stack`, once `train` has made each candidate's trial.
rule refit:
    input:
        ancient(dataset_of_run),
        lambda wildcards: plan.awaited(wildcards.run),
    output:
        folder.receipt("{run}", "refit"),
    log:
        folder.log("{run}"),
    threads: threads_of_run
    resources:
        **placement.resources(),
    params:
        device=device_of_run,
    shell:
        BNNBENCH + " train" + ON_A_DEVICE + " >{log:q} 2>&1"


rule probe:
    input:
        ancient(dataset_of_run),
        lambda wildcards: plan.receipts(wildcards.run),
    output:
        folder.probe("{run}-{probing}"),
    threads: threads_of_run
    resources:
        **placement.resources(),
    params:
        device=device_of_run,
    shell:
        BNNBENCH + " probe" + ON_A_DEVICE + " --probing={wildcards.probing}"


rule score:
    input:
        lambda wildcards: call.scoring(wildcards.scored).awaited,
        ancient(lambda wildcards: call.scoring(wildcards.scored).probes),
    output:
        folder.scores("{scored}", plan.options.score_digest),
    localrule: True
    params:
        scoring=lambda wildcards: call.scoring(wildcards.scored),
    shell:
        BNNBENCH
        + " score --plan={call.plan_file:q} --name={wildcards.scored:q}"
        + " --source={params.scoring.source:q} --members={params.scoring.members}"
