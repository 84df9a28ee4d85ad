# A rule for each experiment, since the name of its stamp follows from its runs.
for experiment, study in PLAN.studies.items():

    rule:
        name:
            f"summarize_{experiment}"
        input:
            finished(study.runs),
        output:
            summary=reported(tables_of(experiment)[:1], "summary", experiment)[0],
            epochs=tables_of(experiment)[1],
            scores=reported(tables_of(experiment)[2:4], "scores", experiment),
            best=reported(tables_of(experiment)[4:-1], "best", experiment),
            stamp=tables_of(experiment)[-1],
        log:
            f"{LOGS}/summarize/{experiment}.log",
        localrule: True
        conda:
            ENVIRONMENT
        params:
            hubwarp=warm_hubwarp,
            rows=verbatim(rows_of(experiment)),
            best=best_option(experiment),
            out=folder_of("output", "summary"),
        message:
            "Summarizing into {output.summary}"
        shell:
            "{params.hubwarp:q} --log {log:q} --stamp {output.stamp:q} summarize {params.rows:q}"
            " {params.best:q} --out {params.out:q}"

    if study.baselines:

        rule:
            name:
                f"baselines_{experiment}"
            input:
                expand(rules.reorder.output, graph=dict.fromkeys(study.baselines.values())),
            output:
                table=reported(baselines_of(experiment)[:1], "baselines", experiment)[0],
                stamp=baselines_of(experiment)[1],
            log:
                f"{LOGS}/baselines/{experiment}.log",
            conda:
                ENVIRONMENT
            threads: threads_for(baseline_needs(study), 1)
            resources:
                **resources_for(baseline_needs(study)),
            params:
                cases=verbatim(list(study.baselines)),
            message:
                "Scoring the baselines into {output.table}"
            shell:
                "hubwarp --log {log:q} --stamp {output.stamp:q} baselines {params.cases:q}"
                " --out {output.table:q}"


rule list_runs:
    input:
        finished(PLAN.runs),
    output:
        table=reported(["results/runs.csv"], "runs", "settings")[0],
        stamp=stamp("summarize", "runs.csv", PLAN.listed_runs()),
    log:
        f"{LOGS}/summarize/runs.csv.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        hubwarp=warm_hubwarp,
        runs=RUNS,
    message:
        "Listing all runs in {output.table}"
    shell:
        "{params.hubwarp:q} --log {log:q} --stamp {output.stamp:q} list-runs {params.runs:q}"
        " --out {output.table:q}"
