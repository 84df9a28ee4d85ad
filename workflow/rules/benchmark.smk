for benchmark_name, timing in PLAN.benchmarks.items():

    rule:
        name:
            f"benchmark_{benchmark_name}"
        input:
            stores(timing.graphs),
        output:
            table=reported([table_of(benchmark_name)], "table", benchmark_name)[0],
        log:
            f"{LOGS}/benchmark/{benchmark_name}.log",
        conda:
            ENVIRONMENT
        threads: threads_for(benchmark_needs(timing))
        resources:
            **resources_for(benchmark_needs(timing)),
        params:
            stores=verbatim([f"{STORES}/{graph}" for graph in timing.graphs]),
            settings=verbatim(timing.settings),
            own_code=digest(timing.source_hashes),
            version=RESULT_VERSIONS["benchmark"],
        message:
            "Measuring {output.table}"
        shell:
            "hubwarp --job --log {log:q} benchmark {params.stores:q}"
            " --settings {params.settings:q} --out {output.table:q}"

    rule:
        name:
            f"view_{benchmark_name}"
        input:
            table_of(benchmark_name),
        output:
            reported(views_of(benchmark_name), timing.kind, benchmark_name),
        log:
            f"{LOGS}/plot_benchmark/{benchmark_name}.log",
        localrule: True
        conda:
            ENVIRONMENT
        params:
            out=subpath(output[0], parent=True),
            code=installed_code(),
        message:
            "Drawing {input[0]}"
        shell:
            "hubwarp --job --log {log:q} plot-benchmarks {input[0]:q}" " --out {params.out:q}"


rule reference_figures:
    """Draw the tables that come with hubwarp. It needs no GPU, and trains nothing."""
    input:
        sorted(HOME.glob("results/reference/*.csv")),
    log:
        f"{LOGS}/reference_figures.log",
    localrule: True
    conda:
        ENVIRONMENT
    message:
        "Drawing the reference tables into results/figures"
    shell:
        "hubwarp --job --log {log:q} plot-benchmarks {input:q} --out results/figures"
        " --prefix reference-"
