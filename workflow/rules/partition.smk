rule partition:
    input:
        store=outputs_of(rules.reorder, "graph"),
    output:
        stamp=stamp("partition", "{partition}"),
    log:
        f"{LOGS}/partition/{{partition}}.log",
    conda:
        ENVIRONMENT
    threads: threads_for(partition_needs)
    resources:
        **resources_for(partition_needs),
    params:
        store=result_folder("reorder", "graph"),
        out=result_folder("partition"),
        parts=planned("parts"),
        hops=planned("hops"),
        method=planned("method"),
    message:
        "Partitioning {wildcards.partition}"
    shell:
        "hubwarp --log {log:q} --stamp {output.stamp:q} partition {params.store:q}"
        " --parts {params.parts} --hops {params.hops} --method {params.method:q}"
        " --out {params.out:q}"
