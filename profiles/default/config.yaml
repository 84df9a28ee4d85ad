# Snakemake applies this to every run, over any --profile, so it holds no resources.
rerun-incomplete: true
scheduler: greedy
# Reasons list every file. `--quiet host` on the command line shows them again.
quiet: [reason]
