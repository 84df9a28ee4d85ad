rule download:
    output:
        f"{DOWNLOADS}/{{dataset}}/{{file}}",
    log:
        f"{LOGS}/download/{{dataset}}/{{file}}.log",
    localrule: True
    conda:
        ENVIRONMENT
    message:
        "Downloading {wildcards.dataset}/{wildcards.file}"
    shell:
        "hubwarp --log {log:q} --tied download {wildcards.dataset:q} {wildcards.file:q}"
        " --out {output:q}"


rule import_graph:
    input:
        downloads_of,
    output:
        stamp=stamp("import", "{graph}"),
    log:
        f"{LOGS}/import/{{graph}}.log",
    conda:
        ENVIRONMENT
    threads: threads_for(import_needs)
    resources:
        **resources_for(import_needs),
    params:
        dataset=dataset_of,
        after=after_option,
        out=result_folder("import"),
    message:
        "Importing {wildcards.graph}"
    shell:
        "hubwarp --log {log:q} --stamp {output.stamp:q} import {params.dataset:q}"
        " {params.after:q} --out {params.out:q}"


rule reorder:
    input:
        imported=rules.import_graph.output,
    output:
        stamp=stamp("reorder", "{graph}"),
    log:
        f"{LOGS}/reorder/{{graph}}.log",
    conda:
        ENVIRONMENT
    threads: threads_for(reorder_needs)
    resources:
        **resources_for(reorder_needs),
    params:
        store=result_folder("import"),
        out=result_folder("reorder"),
    message:
        "Reordering {wildcards.graph} by out-degree"
    shell:
        "hubwarp --log {log:q} --stamp {output.stamp:q} reorder {params.store:q}"
        " --out {params.out:q}"


rule preaggregate:
    input:
        store=outputs_of(rules.reorder, "graph"),
    output:
        stamp=stamp("preaggregate", "{sum}"),
    log:
        f"{LOGS}/preaggregate/{{sum}}.log",
    conda:
        ENVIRONMENT
    threads: threads_for(preaggregate_needs)
    resources:
        **resources_for(preaggregate_needs),
    params:
        hubwarp=warm_hubwarp,
        store=result_folder("reorder", "graph"),
        kind=planned("kind"),
    message:
        "Summing the neighbours of {wildcards.sum}"
    shell:
        "{params.hubwarp:q} --log {log:q} --stamp {output.stamp:q} preaggregate {params.store:q}"
        " --kind {params.kind}"
