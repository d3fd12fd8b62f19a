# Digests in the paths decide what reruns, so modification times are ignored: ancient().


rule fetch:
    output:
        jobs.data_dir / "{source}" / "{file}",
    wildcard_constraints:
        source=jobs.data_folders,
        file=r"[^/]+\.(txt|gz)",
    localrule: True
    shell:
        BNNBENCH + " fetch --file={output:q}"


rule dataset:
    input:
        ancient(jobs.downloads),
    output:
        folder.dataset("{dataset}"),
    localrule: True
    resources:
        mem_mb=jobs.dataset_memory_mb,
    params:
        spec=jobs.dataset_spec,
    shell:
        BNNBENCH + " dataset --spec={params.spec:q} --data={jobs.data_dir:q} --output={output:q}"


# The run file is left undeclared, because Snakemake deletes declared outputs.
rule train:
    input:
        ancient(jobs.dataset),
    output:
        folder.receipt("{run}"),
    log:
        folder.log("{run}"),
    threads: jobs.threads
    resources:
        **jobs.resources(),
    params:
        arguments=jobs.train_arguments,
    shell:
        BNNBENCH + " train {params.arguments:q} --threads={threads} >{log:q} 2>&1"


rule probe:
    input:
        ancient(jobs.dataset),
        jobs.trained,
    output:
        folder.probe("{run}-{probing}"),
    threads: jobs.threads
    resources:
        **jobs.resources(),
    params:
        arguments=jobs.probe_arguments,
    shell:
        BNNBENCH + " probe {params.arguments:q} --threads={threads} --output={output:q}"


rule score:
    input:
        jobs.trained_for_scoring,
        ancient(jobs.probed),
    output:
        folder.scores("{scored}", pipeline.plan.score_digest),
    localrule: True
    params:
        arguments=jobs.score_arguments,
    shell:
        BNNBENCH + " score {params.arguments:q} --output={output:q}"
