"""This module says where a cluster's jobs go, and writes the Snakemake profile for them.

The values lie among the profile's default resources, since `--config` would replace a `config` key
in the profile.
"""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from pydantic import field_validator

from hubwarp.config.section import Section
from hubwarp.files import check_new, write_new


class Cluster(Section):
    """Where jobs are submitted. An empty value leaves the choice to the site's profile or Slurm."""

    account: str = ""
    queue: str = ""
    gpu_queue: str = ""
    gpu_type: str = ""

    @classmethod
    def from_resources(cls, resources: Mapping[str, object]) -> Self:
        """Reads Snakemake's default resources, as hubwarp's profile or a site's writes them."""
        text = {name: str(value).strip("'\"") for name, value in resources.items()}
        given = {name: value for name, value in text.items() if name in cls.model_fields and value}
        # As a default resource, `gpu_model` would ask for a GPU for every job.
        if "gpu_model" in text:
            given.setdefault("gpu_type", text["gpu_model"])
        if "gpu_queue" in given and "slurm_partition" in text:
            given.setdefault("queue", text["slurm_partition"])
        return cls.parse(given, "default-resources")

    @field_validator("account", "queue", "gpu_queue")
    @classmethod
    def _check_name(cls, name: str) -> str:
        if not re.fullmatch(r"[\w.,@-]*", name):
            raise ValueError(f"{name!r} is no name in Slurm; use letters, digits and _ . , @ -")
        return name

    @field_validator("gpu_type")
    @classmethod
    def _check_gpu_type(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9_.]*", name):
            raise ValueError(
                f"give the type alone, such as h100 from gpu:h100:4, not {name!r}. Snakemake takes "
                "only letters, digits, _ and . there; for another type, name its queue instead"
            )
        return name


def profile_text(cluster: Cluster) -> str:
    values = "".join(f"  {key}: \"'{value}'\"\n" for key, value in cluster.model_dump().items())
    return f"""\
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
{values}"""


def write_profile(folder: Path, cluster: Cluster) -> Path:
    path = folder / "config.yaml"
    check_new(path)
    write_new(path, profile_text(cluster))
    return path
