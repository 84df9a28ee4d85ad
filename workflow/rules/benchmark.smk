for benchmark_name, timing in PLAN.benchmarks.items():

    rule:
        name:
            f"benchmark_{benchmark_name}"
        input:
            expand(rules.reorder.output, graph=timing.graphs),
        output:
            table=reported([table_of(benchmark_name)], "table", benchmark_name)[0],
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

    rule:
        name:
            f"view_{benchmark_name}"
        input:
            stamped(timings_of(benchmark_name)),
        output:
            reported(views_of(benchmark_name)[:-1], timing.kind, benchmark_name),
            stamp=views_of(benchmark_name)[-1],
        log:
            f"{LOGS}/plot_benchmark/{benchmark_name}.log",
        localrule: True
        conda:
            ENVIRONMENT
        params:
            out=VIEWS,
        message:
            "Drawing {input[0]}"
        shell:
            "hubwarp --log {log:q} --stamp {output.stamp:q} plot-benchmarks {input[0]:q}"
            " --out {params.out:q}"


rule reference_figures:
    """Draw the tables that come with hubwarp. It needs no GPU, and trains nothing."""
    input:
        sorted(ROOT.glob("results/reference/*.csv")),
    log:
        f"{LOGS}/reference_figures.log",
    localrule: True
    conda:
        ENVIRONMENT
    message:
        "Drawing the reference tables into results/figures"
    shell:
        "hubwarp --log {log:q} plot-benchmarks {input:q} --out results/figures --prefix reference-"
