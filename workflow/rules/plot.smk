for experiment in PLAN.studies:

    rule:
        name:
            f"plot_{experiment}"
        input:
            tables=stamped(tables_of(experiment)),
        output:
            reported(plots_of(experiment)[:2], "curves", experiment),
            reported(plots_of(experiment)[2:4], "diagnostics", experiment),
            reported(plots_of(experiment)[4:-1], "comparison", experiment),
            stamp=plots_of(experiment)[-1],
        log:
            f"{LOGS}/plot/{experiment}.log",
        localrule: True
        conda:
            ENVIRONMENT
        params:
            hubwarp=warm_hubwarp,
            experiment=folder_of("input", "tables"),
        message:
            "Drawing the figures of {params.experiment}"
        shell:
            "{params.hubwarp:q} --log {log:q} --stamp {output.stamp:q} plot {params.experiment:q}"


for figure_name, figure in PLAN.config.figures.items():

    rule:
        name:
            f"figure_{figure_name}"
        input:
            [stamped(tables_of(experiment)) for experiment in figure.experiments],
        output:
            reported(drawing_of(figure_name)[:-1], "comparison", "figures"),
            stamp=drawing_of(figure_name)[-1],
        log:
            f"{LOGS}/plot/figures/{figure_name}.log",
        localrule: True
        conda:
            ENVIRONMENT
        params:
            hubwarp=warm_hubwarp,
            arguments=figure_arguments(figure_name),
        message:
            "Drawing {output[0]}"
        shell:
            "{params.hubwarp:q} --log {log:q} --stamp {output.stamp:q} figure {params.arguments:q}"


rule redraw:
    """Draw the figures from the tables that there are. With no inputs, it never trains."""
    log:
        f"{LOGS}/redraw.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        commands=redraw_commands,
    message:
        "Redrawing the figures"
    shell:
        "printf '%s\\n' {params.commands:q} | xargs -L 1 hubwarp 2>&1 | tee {log:q}"
