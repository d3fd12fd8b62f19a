# Digests in the paths decide what reruns, so modification times are ignored: ancient().


rule download:
    output:
        pipeline.uci_file("{name}"),
    localrule: True
    shell:
        BNNBENCH + " download --name={wildcards.name:q} --data={pipeline.data_dir:q}"


rule dataset:
    input:
        ancient(pipeline.downloads),
    output:
        folder.dataset("{dataset}"),
    localrule: True
    resources:
        mem_mb=pipeline.dataset_memory_mb,
    params:
        spec=pipeline.dataset_spec,
    shell:
        BNNBENCH
        + " dataset --spec={params.spec:q} --data={pipeline.data_dir:q} --output={output:q}"


# The run file is left undeclared, because Snakemake deletes declared outputs.
rule train:
    input:
        ancient(pipeline.run_dataset),
    output:
        folder.receipt("{run}"),
    log:
        folder.log("{run}"),
    threads: pipeline.threads
    resources:
        **pipeline.slurm_resources(),
        gpu=pipeline.gpus,
        mem_mb=pipeline.memory_mb,
        runtime=pipeline.runtime,
    params:
        arguments=pipeline.train_arguments,
    shell:
        BNNBENCH
        + " train {params.arguments:q} --dataset={input:q} --threads={threads} >{log:q} 2>&1"


rule score:
    input:
        pipeline.trained,
    output:
        folder.scores("{run}", pipeline.plan.score_digest),
    localrule: True
    shell:
        BNNBENCH + " score --results={folder.root:q} --stem={wildcards.run:q} --output={output:q}"
