# For `snakemake --profile` with this folder, on a login node. docs/clusters.md explains it.
executor: slurm
jobs: 50
# Each retry asks for twice the memory and time.
retries: 2
latency-wait: 60
# A job that is preempted, or whose node fails, goes back into the queue and resumes.
slurm-requeue: true
# Keep both pairs of quotes. Empty ones leave the choice to Slurm.
default-resources:
  account: "''"
  queue: "''"
  gpu_queue: "''"
  gpu_type: "''"
