rule partition:
    input:
        store=planned_file(STORE),
    output:
        record=update(PARTITION),
        flag=when_outdated("partition", "{partition}"),
    log:
        f"{LOGS}/partition/{{partition}}.log",
    priority: 2  # The job takes all cores, and would otherwise wait for the slow baselines.
    conda:
        ENVIRONMENT
    threads: threads_for(partition_needs)
    resources:
        **resources_for(partition_needs),
    params:
        store=subpath(input.store, parent=True),
        out=subpath(output.record, parent=True),
        parts=planned("parts"),
        hops=planned("hops"),
        method=planned("method"),
    message:
        "Partitioning {wildcards.partition}"
    shell:
        "hubwarp --job --log {log:q} partition {params.store:q} --parts {params.parts}"
        " --hops {params.hops} --method {params.method:q} --out {params.out:q}"
