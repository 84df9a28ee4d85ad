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
        "hubwarp --job --log {log:q} download {wildcards.dataset:q} {wildcards.file:q}"
        " --out {output:q}"


rule import_graph:
    input:
        downloads_of,
    output:
        record=f"{IMPORTS}/{{graph}}/meta.json",
        offsets=f"{IMPORTS}/{{graph}}/indptr.npy",
        flag=when_outdated("import", "{graph}"),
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
        out=subpath(output.record, parent=True),
    message:
        "Importing {wildcards.graph}"
    shell:
        "hubwarp --job --log {log:q} import {params.dataset:q} {params.after:q}"
        " --out {params.out:q}"


rule reorder:
    """The job deletes the imported arrays, so another reordering imports again."""
    input:
        offsets=rules.import_graph.output.offsets,
    output:
        record=update(STORE),
        flag=when_outdated("reorder", "{graph}"),
    log:
        f"{LOGS}/reorder/{{graph}}.log",
    conda:
        ENVIRONMENT
    threads: threads_for(reorder_needs)
    resources:
        **resources_for(reorder_needs),
    params:
        imported=subpath(input.offsets, parent=True),
        out=subpath(output.record, parent=True),
    message:
        "Reordering {wildcards.graph} by out-degree"
    shell:
        "hubwarp --job --log {log:q} reorder {params.imported:q} --out {params.out:q}"


rule preaggregate:
    input:
        store=STORE,
    output:
        update(SUMS),
    log:
        f"{LOGS}/preaggregate/{{graph}}-{{kind}}.log",
    conda:
        ENVIRONMENT
    threads: threads_for(preaggregate_needs)
    resources:
        **resources_for(preaggregate_needs),
    params:
        hubwarp=warm_hubwarp,
        store=subpath(input.store, parent=True),
    message:
        "Summing the neighbours of {wildcards.graph}"
    shell:
        "{params.hubwarp:q} --job --log {log:q} preaggregate {params.store:q}"
        " --kind {wildcards.kind:q}"
