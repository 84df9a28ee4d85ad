# Snakemake applies this to every run, over any --profile, so it holds no resources.
rerun-incomplete: true
scheduler: greedy
# Results have versions, so a reworded rule reruns nothing.
rerun-triggers: [mtime, params]
# The workflow holds a file lock instead, which a second one waits for, and which a kill releases.
nolock: true
# Reasons list every file. `--quiet host` on the command line shows them again.
quiet: [reason]
