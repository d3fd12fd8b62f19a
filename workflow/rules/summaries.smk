# These outputs have fixed names, so each job also writes a stamp that is named by digest.


def is_forced():
    return workflow.dag_settings.forceall or bool(workflow.dag_settings.forcerun)


for summary in call.summaries:
    study = summary.study

    # Also writes statistics.nc with a CSV file for each of its groups, and any selection.csv.
    rule:
        name:
            f"aggregate_{study.name}"
        input:
            ancient(lambda wildcards, study=study: call.scores(study, is_forced())),
            ancient(call.probes(study)),
        output:
            summary.folder / "metrics.nc",
            summary.folder / "metrics.csv",
            stamp=summary.aggregate_stamp,
        localrule: True
        params:
            study=study.name,
        shell:
            BNNBENCH
            + " aggregate --plan={call.plan_file:q} --name={params.study} --stamp={output.stamp:q}"

    # Writes <study>/tables and <study>/figures. Snakemake empties a declared folder, and users keep
    # files of their own in those, so it is given copies.
    rule:
        name:
            f"report_{study.name}"
        input:
            ancient([summary.aggregate_stamp, *call.probes(study)]),
        output:
            report(
                directory(folder.exhibits(study.name)),
                patterns=["tables/{table}.tex", "figures/{figure}.png"],
                category=study.name,
            ),
            stamp=summary.report_stamp,
        localrule: True
        params:
            study=study.name,
        shell:
            BNNBENCH
            + " report --plan={call.plan_file:q} --name={params.study} --stamp={output.stamp:q}"


rule document:
    input:
        ancient([summary.report_stamp for summary in call.summaries]),
    output:
        folder.document,
        folder.page,
        stamp=call.document_stamp,
    localrule: True
    shell:
        BNNBENCH + " document --plan={call.plan_file:q} --stamp={output.stamp:q}"
