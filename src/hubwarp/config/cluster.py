"""Where a cluster's jobs go, and the Snakemake profile that says so."""

import json
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from hubwarp.config.section import Section, quoted
from hubwarp.errors import HubwarpError
from hubwarp.files import new_file

# Empty text stands for "not set", since Snakemake turns a profile's null into the word None.
Word = Annotated[str, BeforeValidator(quoted), Field(pattern=r"^[\w.,@-]*$")]


class Cluster(Section):
    account: Word = ""
    """The account that jobs are charged to; by default, Slurm's choice."""
    queue: Word = ""
    """Slurm's partition; by default, its default one."""
    gpu_queue: Word = ""
    """That of the jobs with GPUs, if it is another."""
    gpu_type: Word = ""
    """As `sinfo -o %G` names it; by default, any."""


def profile_text(cluster: Cluster) -> str:
    values = "".join(f"    {key}: {json.dumps(v)}\n" for key, v in cluster.model_dump().items())
    return f"""\
# For `snakemake --profile` with this folder, on a login node. docs/clusters.md explains it.
executor: slurm
jobs: 50
# Each retry asks for twice the memory and time.
retries: 2
latency-wait: 60
# This works without Slurm's accounting too.
slurm-status-command: squeue
config:
  # Leave "" for the cluster's default.
  cluster:
{values}"""


def write_profile(folder: Path, cluster: Cluster) -> Path:
    if (path := folder / "config.yaml").exists():
        raise HubwarpError(f"{path} exists; edit it, or delete it first")
    with new_file(path) as draft:
        draft.write_text(profile_text(cluster), encoding="utf-8")
    return path
