"""The settings of one run. Their defaults are frozen: folder names leave them out."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from hubwarp.config.section import (
    Count,
    Integer,
    NonNegative,
    Positive,
    Rate,
    Section,
    Whole,
    fault,
    one_of,
)
from hubwarp.config.sizes import cache_rows, parse_bytes
from hubwarp.errors import HubwarpError
from hubwarp.plugins import Plugin

PHASES = ("sampling", "loading", "compute", "exchange")
"""What `train.time_phases` times."""
PHASE_COLUMNS = tuple(f"{phase}_seconds" for phase in PHASES)

_ModelName = Annotated[str, *one_of("gcn", "sage", "gin", "gat")]
_Method = Annotated[str, *one_of("auto", "pagraph", "stream", "metis", "hash")]
_Policy = Annotated[str, *one_of("degree", "presample", "vip", "random", "none")]
_SCIENTIFIC = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)[eE][+-]?\d+")
_GIVEN_TO_A_MODEL = ("in_channels", "out_channels", "num_layers", "hidden", "dropout")


class ModelSettings(Section):
    name: _ModelName = "gcn"
    """The kind of layer, or your own file.py:Net. There is a layer for each fan-out."""
    hidden: Count = 16
    """The width between layers; for gat, that of each head."""
    dropout: Rate = 0.5
    """The share of hidden values that a training step drops."""
    aggr: Literal["mean", "sum", "max"] = "mean"
    """How sage reduces the neighbours."""
    heads: Count = 4
    """The heads of gat's hidden layers, which are concatenated."""
    output_heads: Count = 1
    """The heads of gat's last layer, which are averaged."""
    attention_dropout: Rate = 0.0
    """The share of gat's attention coefficients that a training step drops."""
    options: dict[str, JsonValue] = Field(default={})
    """Further keyword arguments of your own model."""

    @property
    def width(self) -> int:
        """Between layers, of all heads together."""
        return self.hidden * (self.heads if self.name == "gat" else 1)

    @field_validator("options")
    @classmethod
    def _check_options(cls, options: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for name in options:
            if not name.isidentifier() or name in _GIVEN_TO_A_MODEL:
                raise fault(name, "is no Python name, or is one that hubwarp passes; rename it")
        # YAML reads 5e-4 as text.
        return {
            name: float(str(value)) if _SCIENTIFIC.fullmatch(str(value)) else value
            for name, value in options.items()
        }


class SamplerSettings(Section):
    fanouts: list[Integer] = Field(default=[10, 10], min_length=1)
    """Neighbours drawn for a vertex at each hop, from the targets outward; -1 takes all."""
    batch_size: Count = 1024
    """Targets in a step, for each rank."""
    global_batch_size: Count | None = None
    """Targets in a step over all ranks, in place of batch_size."""
    shuffle: Literal["local", "global"] = "local"
    """Each rank shuffles its own part, or all ranks share one shuffle of all training vertices."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where neighbours are drawn; auto is where the model trains, or the CPU with workers."""
    workers: Whole = Field(default=0, le=256)
    """For each rank: pairs of processes, one that samples and one that loads the missed rows."""
    threads: Count | None = None
    """Of each such process, by default 1; without workers, of the sampler on the CPU."""

    @field_validator("fanouts")
    @classmethod
    def _check_fanouts(cls, fanouts: list[int]) -> list[int]:
        if any(fanout < 1 and fanout != -1 for fanout in fanouts):
            raise ValueError(f"each must be at least 1, or -1 for all neighbours, got {fanouts}")
        return fanouts

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.global_batch_size is not None and "batch_size" in self.model_fields_set:
            raise fault("global_batch_size", "takes the place of batch_size; remove one of them")
        if self.workers and self.device == "cuda":
            raise fault("workers", "sample on the CPU; set them to 0, or sampler.device to cpu")
        return self


class PartitionSettings(Section):
    method: _Method = "auto"
    """How the training vertices are divided among the ranks, or file.py:function."""


class CacheSettings(Section):
    policy: _Policy = "degree"
    """Ranks the rows by out-degree, trial epochs, computed chances, a lot or file.py:function."""
    size: str = "auto"
    """For each rank: auto (all that fit), a share of all vertices (20%) or memory (4GiB)."""
    shared: bool = False
    """Whether the ranks of a host cache different rows, and read each other's."""

    @field_validator("size", mode="before")
    @classmethod
    def _check_size(cls, size: Any) -> str:
        cache_rows(size, nodes=1, row_bytes=1)
        return "0%" if size == 0 else str(size).replace(" ", "")


class KernelSettings(Section):
    assignment: Literal["auto", "hardware", "software", "paper"] = "auto"
    """How a GPU's warps get their vertices. It changes the speed, and never the result."""


class TrainSettings(Section):
    epochs: Count = 200
    """The most passes over the training vertices."""
    lr: Positive = 0.01
    """Adam's learning rate."""
    weight_decay: NonNegative = 5e-4
    """Adam's L2 penalty."""
    eval_every: Count = 1
    """Epochs between validations. The last epoch is always validated."""
    patience: Count | None = None
    """Stop when the best validation score is this many epochs old."""
    metric: Literal["auto", "accuracy", "macro_f1", "roc_auc", "average_precision"] = "auto"
    """The score; auto is the data set's own."""
    class_weight: Literal["none", "balanced"] = "none"
    """With balanced, each class weighs the same in the loss."""
    ranks: Count = 1
    """Training processes, each with a part and a cache. Ranks share cards if there are fewer."""
    hosts: Count = 1
    """Machines that one run spans, each with an equal share of the ranks."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """auto takes a GPU if there is one."""
    precision: Literal["fp32", "tf32", "bf16"] = "tf32"
    """Of the matrix products. On the CPU, tf32 is fp32."""
    memory_limit: str | None = None
    """The most memory that all ranks on one card reserve, such as 8GiB."""
    storage: Literal["fp32", "fp16", "bf16"] = "fp32"
    """Of the features, on the host and in the cache."""
    capture: bool = True
    """Whether a GPU replays the step as a CUDA graph."""
    time_phases: bool = False
    """Whether to time sampling, loading, compute and exchange, which then do not overlap."""

    @field_validator("memory_limit", mode="before")
    @classmethod
    def _check_memory_limit(cls, limit: Any) -> str | None:
        if limit is None:
            return None
        parse_bytes(limit)
        return str(limit).replace(" ", "")


class Settings(Section):
    model: ModelSettings = ModelSettings()
    sampler: SamplerSettings = SamplerSettings()
    partition: PartitionSettings = PartitionSettings()
    cache: CacheSettings = CacheSettings()
    kernel: KernelSettings = KernelSettings()
    train: TrainSettings = TrainSettings()

    @property
    def wanted_device(self) -> tuple[str, str]:
        """Where to train, and the key that says so."""
        if self.sampler.device == "cuda" and self.train.device == "auto":
            return "cuda", "sampler.device"
        return self.train.device, "train.device"

    def source_hashes(self) -> dict[str, str]:
        """Of the user's own code, under the keys that name it."""
        named = {
            "model.name": self.model.name,
            "partition.method": self.partition.method,
            "cache.policy": self.cache.policy,
        }
        hashes: dict[str, str] = {}
        for key, text in named.items():
            try:
                hashes |= {key: own.source_hash()} if (own := Plugin.named(text)) else {}
            except HubwarpError as error:
                raise HubwarpError(f"{key}: {error}") from None
        return hashes

    @model_validator(mode="after")
    def _check_across_sections(self) -> Self:
        size, ranks = self.sampler.global_batch_size, self.train.ranks
        if size is not None and size < ranks:
            raise fault(
                "sampler.global_batch_size",
                f"{size} targets cannot be shared among {ranks} ranks; raise it or lower "
                "train.ranks",
            )
        if ranks % self.train.hosts:
            raise fault(
                "train.hosts",
                f"{self.train.hosts} hosts cannot share {ranks} ranks evenly; train.ranks counts "
                "those of all hosts, so make it a multiple",
            )
        if self.sampler.device == "cuda" and self.train.device == "cpu":
            raise fault("sampler.device", "is cuda, but train.device is cpu; use auto")
        return self
