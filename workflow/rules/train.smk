rule probe:
    input:
        store=outputs_of(rules.reorder, "graph"),
        partition=outputs_of(rules.partition, "partition"),
        sums=outputs_of(rules.preaggregate, "sum"),
    output:
        stamp=stamp("probe", "{probe}"),
    log:
        f"{LOGS}/probe/{{probe}}.log",
    conda:
        ENVIRONMENT
    threads: threads_for(probe_needs, share_of_cores)
    resources:
        **resources_for(probe_needs),
    params:
        hubwarp=shared_hubwarp,
        store=result_folder("reorder", "graph"),
        partition=result_folder("partition", "partition"),
        out=result_folder("probe"),
        settings=planned("settings"),
    message:
        "Probing the memory of {wildcards.probe}"
    shell:
        "{params.hubwarp:q} --log {log:q} --stamp {output.stamp:q}"
        " probe {params.store:q} {params.partition:q}"
        " --settings {params.settings:q} --out {params.out:q}"


rule train_run:
    input:
        store=outputs_of(rules.reorder, "graph"),
        partition=outputs_of(rules.partition, "partition"),
        probe=outputs_of(rules.probe, "probe"),
    output:
        stamp=stamp("train", "{run}"),
    log:
        f"{LOGS}/train/{{run}}.log",
    conda:
        ENVIRONMENT
    threads: threads_for(train_needs, share_of_cores)
    resources:
        **resources_for(train_needs),
    params:
        hubwarp=shared_hubwarp,
        store=result_folder("reorder", "graph"),
        partition=result_folder("partition", "partition"),
        probe=result_folder("probe", "probe"),
        out=result_folder("train"),
        settings=planned("settings"),
        seed=planned("seed"),
        resume=resume_option,
    message:
        "Training {wildcards.run}"
    shell:
        "{params.hubwarp:q} --log {log:q} --stamp {output.stamp:q}"
        " train {params.store:q} {params.partition:q}"
        " --probe {params.probe:q} --settings {params.settings:q} --seed {params.seed}"
        " {params.resume:q} --out {params.out:q}"


rule evaluate:
    input:
        store=outputs_of(rules.reorder, "graph"),
        run=rules.train_run.output,
    output:
        stamp=stamp("evaluate", "{run}"),
    log:
        f"{LOGS}/evaluate/{{run}}.log",
    conda:
        ENVIRONMENT
    threads: threads_for(evaluate_needs, share_of_cores)
    resources:
        **resources_for(evaluate_needs),
    params:
        hubwarp=shared_hubwarp,
        store=result_folder("reorder", "graph"),
        run=result_folder("train"),
    message:
        "Evaluating {wildcards.run}"
    shell:
        "{params.hubwarp:q} --log {log:q} --stamp {output.stamp:q}"
        " evaluate {params.store:q} {params.run:q}"
