"""This package starts a workflow's jobs from a process that has already imported torch.

Snakemake starts one `server`. A job's command is then a `client`, which has the server run the
job in a fork, its `worker`, and ends as the job does.
"""
