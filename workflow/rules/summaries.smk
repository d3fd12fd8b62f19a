# These outputs have fixed names, so each job also writes a stamp that is named by digest.

for summary in pipeline.summaries:

    rule:
        name:
            f"aggregate_{summary.study.name}"
        input:
            ancient(pipeline.scores(summary)),
        output:
            summary.folder / "metrics.nc",
            summary.folder / "metrics.csv",
            stamp=summary.aggregate_stamp,
        localrule: True
        params:
            manifest=summary.manifest.stem,
        shell:
            BNNBENCH
            + " aggregate --results={folder.root:q} --manifest={params.manifest} --stamp={output.stamp:q}"

    rule:
        name:
            f"report_{summary.study.name}"
        input:
            ancient([summary.aggregate_stamp, *pipeline.read_by_report(summary)]),
        output:
            report(
                directory(summary.folder / "tables"),
                patterns=["{table}.tex"],
                category=summary.study.name,
            ),
            report(
                directory(summary.folder / "figures"),
                patterns=["{figure}.png"],
                category=summary.study.name,
            ),
            stamp=summary.report_stamp,
        localrule: True
        params:
            manifest=summary.manifest.stem,
        shell:
            BNNBENCH
            + " report --results={folder.root:q} --manifest={params.manifest} --stamp={output.stamp:q}"


rule document:
    input:
        ancient([summary.report_stamp for summary in pipeline.summaries]),
    output:
        folder.document,
        folder.page,
        stamp=pipeline.document_stamp,
    localrule: True
    params:
        studies=",".join(summary.study.name for summary in pipeline.summaries),
    shell:
        BNNBENCH
        + " document --results={folder.root:q} --studies={params.studies} --stamp={output.stamp:q}"
