from snakemake.utils import min_version

min_version("9.27")

from hubwarp.planning.engine import Engine, choose_status_command, stop_scheduling

ENGINE = Engine(workflow)
HOME = ENGINE.home

# A file given with --configfile replaces the demo; Snakemake would merge the two.
if not ENGINE.config_files:

    configfile: HOME / "config/config.yaml"


report: "workflow/report/workflow.rst"


include: "workflow/rules/folder.smk"
include: "workflow/rules/common.smk"
include: "workflow/rules/files.smk"
include: "workflow/rules/resources.smk"
include: "workflow/rules/warm.smk"
include: "workflow/rules/outcome.smk"
include: "workflow/rules/data.smk"
include: "workflow/rules/partition.smk"
include: "workflow/rules/train.smk"
include: "workflow/rules/summarize.smk"
include: "workflow/rules/plot.smk"
include: "workflow/rules/page.smk"
include: "workflow/rules/benchmark.smk"


localrules:
    all,
    data,
    partitions,
    train,
    figures,
    benchmarks,


rule all:
    """Everything: tables, figures and reports."""
    default_target: True
    input:
        all_tables(),
        all_figures(),
        all_pages(),
        all_benchmarks(),
    message:
        "All tables and figures are ready"


rule data:
    """Download, import and reorder the data sets."""
    input:
        stores(PLAN.graphs),
    message:
        "The data sets are ready"


rule partitions:
    """Partition the data sets."""
    input:
        partitions(PLAN.partitions),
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
        all_benchmarks(),
    message:
        "The benchmarks are ready"


onstart:
    tell_run_titles()
    prepare_jobs()
    remove_stale_tables()
    local_gpus()
    start_warm_server()
    choose_status_command(ENGINE.executor_settings)


onsuccess:
    stop_scheduling()
    print_outcome()


onerror:
    tell_of_diverged_trials()
