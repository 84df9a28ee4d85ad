from snakemake.utils import min_version

min_version("9.27")

HOME = workflow.current_basedir.get_path_or_uri(secret_free=False)

# A file given with --configfile replaces the demo; Snakemake would merge the two.
if not workflow.overwrite_configfiles:

    configfile: f"{HOME}/config/config.yaml"


report: "workflow/report/workflow.rst"


include: "workflow/rules/folder.smk"
include: "workflow/rules/common.smk"
include: "workflow/rules/reruns.smk"
include: "workflow/rules/resources.smk"
include: "workflow/rules/warm.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/partition.smk"
include: "workflow/rules/train.smk"
include: "workflow/rules/lasting.smk"
include: "workflow/rules/summarize.smk"
include: "workflow/rules/plot.smk"
include: "workflow/rules/benchmark.smk"


localrules:
    all,
    data,
    partitions,
    train,
    figures,
    benchmarks,


rule all:
    """Everything: tables and figures."""
    default_target: True
    input:
        all_tables(),
        all_figures(),
        all_timings(),
    message:
        "All tables and figures are ready"


rule data:
    """Download, import and reorder the data sets."""
    input:
        expand(rules.reorder.output, graph=PLAN.graphs),
    message:
        "The data sets are ready"


rule partitions:
    """Partition them."""
    input:
        expand(rules.partition.output, partition=PLAN.partitions),
    message:
        "The partitions are ready"


rule train:
    """Probe, train, evaluate and summarize."""
    input:
        all_tables(),
    message:
        "The tables are ready"


rule figures:
    """Draw the figures, after any training that they need."""
    input:
        all_figures(),
    message:
        "The figures are ready"


rule benchmarks:
    """Measure and draw what the config's `benchmarks` ask for."""
    input:
        all_timings(),
    message:
        "The benchmarks are ready"


if workflow.is_main_process:
    date_tables_and_figures()


onstart:
    keep_edited_outputs()
    mark_forced_jobs()
    start_warm_server()


onsuccess:
    print_outcome()


onerror:
    for line in diverged_trials(PLAN.studies, Path(LOGS, "train")):
        logger.error(line)
