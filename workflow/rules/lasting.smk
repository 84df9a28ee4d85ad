LASTING_FILE = (
    r"_stages/(?:import|reorder|partition)/[^/]+/meta\.json|_stages/probe/[^/]+/probe\.json"
    r"|_runs/[^/]+/(?:run\.json|model\.pt|epochs\.csv|scores\.json|predictions\.csv)"
)


rule lasting_file:
    """Lets a file of a store or a run be a target, or the input of a rule of yours."""
    input:
        stamps_of_file,
    output:
        update("results/{lasting}"),
    log:
        f"{LOGS}/lasting_file/{{lasting}}.log",
    wildcard_constraints:
        lasting=LASTING_FILE,
    localrule: True
    conda:
        ENVIRONMENT
    message:
        "{output} is ready"
    shell:
        "true"
