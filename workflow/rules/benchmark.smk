for benchmark_name, timing in PLAN.benchmarks.items():

    rule:
        name:
            f"benchmark_{benchmark_name}"
        input:
            expand(rules.reorder.output, graph=timing.graphs),
        output:
            table=timings_of(benchmark_name)[0],
            stamp=timings_of(benchmark_name)[1],
        log:
            f"{LOGS}/benchmark/{benchmark_name}.log",
        conda:
            ENVIRONMENT
        threads: threads_for(benchmark_needs(timing))
        resources:
            **resources_for(benchmark_needs(timing)),
        params:
            stores=verbatim([f"{STAGES}/reorder/{graph}" for graph in timing.graphs]),
            settings=verbatim(timing.settings),
        message:
            "Measuring {output.table}"
        shell:
            "hubwarp --log {log:q} --stamp {output.stamp:q} benchmark {params.stores:q}"
            " --settings {params.settings:q} --out {output.table:q}"
