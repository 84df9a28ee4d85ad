"""This module defines a run's settings. Defaults are frozen, as folder names leave them out."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    JsonValue,
    Tag,
    field_validator,
    model_validator,
)

from hubwarp.config.limits import MAX_HEAD_WIDTH, MAX_OPTIONS_CHARACTERS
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
from hubwarp.config.tasks import TASK_TERMS, MetricName, TaskName, kind_of_metric
from hubwarp.errors import HubwarpError, within
from hubwarp.files import user_path
from hubwarp.hashing import sha256
from hubwarp.pins import pinned
from hubwarp.plugins import Plugin

PHASES = ("sampling", "loading", "compute", "exchange")
"""The phases of a step that `train.time_phases` times."""
PHASE_COLUMNS = tuple(f"{phase}_seconds" for phase in PHASES)

WHOLE_HEADS = ("gatv2", "transformer")
"""The layers to which `MAX_HEAD_WIDTH` applies."""
ATTENTION = ("gat", *WHOLE_HEADS)
_MODELS = ("gcn", "sage", "gin", *ATTENTION, "mlp", "lightgcn", "relational", "two_tower")
_OF_EMBEDDINGS = ("lightgcn", "two_tower")
_ModelName = Annotated[str, *one_of(*_MODELS)]
_Method = Annotated[str, *one_of("auto", "pagraph", "stream", "metis", "hash")]
_Policy = Annotated[str, *one_of("degree", "presample", "vip", "random", "none")]


def _all_is(word: object, *, instead_of: object) -> BeforeValidator:
    """Returns a validator that refuses `instead_of`, and says that `word` means all."""

    def check(given: object) -> object:
        if given == instead_of or (isinstance(given, list) and instead_of in given):
            raise ValueError(f"{instead_of} is not valid here; to take all, write {word}")
        return given

    return BeforeValidator(check)


def _check_fanouts(fanouts: list[int] | int) -> list[int] | int:
    listed = fanouts if isinstance(fanouts, list) else [fanouts]
    if any(fanout < 1 and fanout != -1 for fanout in listed):
        raise ValueError(f"each must be at least 1, or -1 for all neighbours, got {fanouts}")
    return fanouts


def _cache_size(given: object) -> str:
    cache_rows(given, nodes=1, row_bytes=1)
    return "0%" if given == 0 else str(given).replace(" ", "")


def _memory(given: object) -> str:
    parse_bytes(given)
    return str(given).replace(" ", "")


# With these tags, a fault is reported for the form that was meant, and not for both.
_Fanouts = Annotated[
    Annotated[list[Integer], Field(min_length=1), Tag("[list]")] | Annotated[Integer, Tag("[one]")],
    Discriminator(lambda given: "[list]" if isinstance(given, list | tuple) else "[one]"),
    _all_is(-1, instead_of="all"),
    AfterValidator(_check_fanouts),
]
_BatchSize = Annotated[
    Annotated[Count, Tag("[number]")] | Annotated[Literal["all"], Tag("[word]")],
    Discriminator(
        lambda given: "[word]" if isinstance(given, str) and given.isalpha() else "[number]"
    ),
    _all_is("all", instead_of=-1),
]
_SCIENTIFIC = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)[eE][+-]?\d+")
_KEYS_OF_ONE_TASK = {
    ("train", "class_weight"): "classification",
    ("train", "label_smoothing"): "classification",
    ("model", "decoder"): "links",
    ("sampler", "negatives"): "links",
    ("sampler", "shared_negatives"): "links",
    ("sampler", "hide_links"): "links",
    ("evaluate", "negatives"): "links",
}
_GIVEN_TO_A_MODEL = ("in_channels", "out_channels", "num_layers", "hidden", "dropout")


class ModelSettings(Section):
    """The network."""

    name: _ModelName = "gcn"
    """The kind of layer, or your own `file.py:Net`."""
    layers: Count | None = Field(default=None, le=1000)
    """By default one for each of `sampler.fanouts`, or 2 if that is a single number."""
    hidden: Count = 16
    """The width between layers; with attention, that of each head."""
    dropout: Rate = 0.5
    """The share of hidden values that a training step drops."""
    input_dropout: Rate = 0.0
    """The share of the features that a training step drops."""
    norm: Literal["none", "layer", "batch"] = "none"
    """The norm in each hidden layer, before its activation."""
    residual: Literal["none", "identity", "linear"] = "none"
    """Adds a layer's input to its output: as it is where the widths agree, or mapped linearly."""
    activation: Literal["relu", "gelu", "elu", "leaky_relu"] = "relu"
    """The activation of the hidden layers."""
    encoder: bool = False
    """Whether a linear map takes the features to the hidden width before the first layer."""
    head: bool = False
    """Whether every layer is hidden, and a linear map follows."""
    jumping: Literal["none", "sum", "cat"] = "none"
    """Gives the head all layers' outputs, added or side by side. It implies a head."""
    aggr: Literal["mean", "sum", "max"] = "mean"
    """How `sage` reduces the neighbours."""
    heads: Count = 4
    """The attention heads of the hidden layers, which are concatenated."""
    output_heads: Count = 1
    """The attention heads of the last layer, which are averaged."""
    attention_dropout: Rate = 0.0
    """The share of the attention coefficients that a training step drops."""
    counts: bool | None = None
    """Whether each layer also reads the logarithm of a node's number of neighbours. By default it
    does so only for links on a graph without features, and not in `lightgcn` or `two_tower`."""
    preaggregate: bool = False
    """Whether the first layer reads exact neighbour sums that a stage has computed once."""
    embedding: Whole = Field(default=0, le=2**16)
    """The width of a learnt embedding for each node, which is put beside its features."""
    decoder: Literal["dot", "mlp"] = "dot"
    """How the outputs at a link's two ends make its score. `dot` scores both directions alike, so
    an experiment on a directed graph of one kind of node takes `mlp` unless it names one."""
    options: dict[str, JsonValue] = Field(default={})
    """Further keyword arguments of your own model."""

    @property
    def width(self) -> int:
        """The width between layers, with all heads together."""
        if self.name in _OF_EMBEDDINGS:
            return self.embedding_width
        return self.hidden * (self.heads if self.name in ATTENTION else 1)

    @property
    def embedding_width(self) -> int:
        """The width of the node embedding. lightgcn and two_tower always have one."""
        if self.name in _OF_EMBEDDINGS:
            return self.embedding or self.hidden
        return self.embedding

    @property
    def reads_weights(self) -> bool:
        return self.name in ("gcn", "lightgcn") or bool(Plugin.named(self.name))

    @property
    def reads_both_directions(self) -> bool:
        """Whether a node of a directed graph of events reads its out-edges too."""
        return self.name in ("relational", "two_tower")

    @property
    def targets_read_links(self) -> bool:
        """Whether a link's target is computed from its neighbours, as its source is."""
        return self.name != "two_tower"

    @property
    def has_head(self) -> bool:
        return self.head or self.jumping != "none"

    @property
    def first_sum(self) -> str | None:
        """The kind of neighbour sum that is preaggregated, or None without `preaggregate`."""
        kinds = {"gcn": "gcn", "gin": "sum", "sage": self.aggr}
        return kinds[self.name] if self.preaggregate else None

    @model_validator(mode="after")
    def _check_preaggregate(self) -> Self:
        obstacles = {
            f"name: {self.name}": self.name not in ("gcn", "sage", "gin"),
            "aggr: max": self.name == "sage" and self.aggr == "max",
            "encoder": self.encoder,
            "embedding": self.embedding > 0,
            "input_dropout": self.input_dropout > 0,
        }
        found = [name for name, holds in obstacles.items() if holds]
        if self.preaggregate and found:
            raise fault(
                "preaggregate",
                f"cannot serve `{found[0]}`: it needs gcn, gin or sage's mean or sum, straight "
                "on the features; remove one of the two",
            )
        return self

    @field_validator("options")
    @classmethod
    def _check_options(cls, options: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if len(json.dumps(options)) > MAX_OPTIONS_CHARACTERS:
            raise ValueError(
                f"takes over {MAX_OPTIONS_CHARACTERS:,} characters; keep long values in your "
                "model's file"
            )
        for name in options:
            if not name.isidentifier() or name in _GIVEN_TO_A_MODEL:
                raise fault(name, "is no Python name, or is one that hubwarp passes; rename it")
        # YAML reads 5e-4 as text.
        return {
            name: float(str(value)) if _SCIENTIFIC.fullmatch(str(value)) else value
            for name, value in options.items()
        }


class SamplerSettings(Section):
    """The mini-batches, and who draws them."""

    fanouts: _Fanouts = Field(default=[10, 10])
    """Neighbours drawn at each hop, from the targets outward, without replacement; -1 takes all. A
    list has one for each layer, and a single number serves all layers."""
    strategy: Literal["auto", "uniform", "latest", "labor"] = "auto"
    """Which neighbours training draws. `auto` is `latest` where examples have times, and else
    `uniform`. With `labor`, a batch's nodes tend to draw the same ones, so it reads fewer rows."""
    batch_size: _BatchSize = 1024
    """Targets or links in a step, for each rank. `all` with fan-outs of -1 is full-batch
    training."""
    global_batch_size: Count | None = None
    """In place of `batch_size`: the most targets in a step over all ranks, so that an epoch has as
    many updates with any number of ranks."""
    steps: Count | None = None
    """The most steps in an epoch, which then takes a fresh random share of the examples."""
    negatives: Count = Field(default=1, le=1024)
    """The negatives of each link in a step: pairs of its source and a random target."""
    shared_negatives: Count = Field(default=2048, le=2**16)
    """With `train.loss: softmax`, the targets against which all links of a step are ranked."""
    hide_links: bool = True
    """Whether a step's own links are left out of the graph that it samples."""
    shuffle: Literal["local", "global"] = "local"
    """Each rank shuffles its own part, or all ranks share one part and one shuffle."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where neighbours are drawn, with the same result. `auto` is where the model trains, or the
    CPU if there are workers."""
    workers: Whole = Field(default=0, le=256)
    """For each rank: pairs of processes, one that samples and one that loads the rows that the
    cache lacks. With 0, the rank does both itself."""
    threads: Count | None = None
    """The threads of each such process, by default 1. Without workers, those of the CPU's sampler,
    by default the rank's."""

    @property
    def labor(self) -> bool:
        return self.strategy == "labor"

    @model_validator(mode="after")
    def _check_combination(self) -> Self:
        if self.global_batch_size is not None and "batch_size" in self.model_fields_set:
            raise fault("global_batch_size", "takes the place of batch_size; remove one of them")
        if self.workers and self.device == "cuda":
            raise fault("workers", "sample on the CPU; set them to 0, or sampler.device to cpu")
        return self


class PartitionSettings(Section):
    """The division of the graph among the ranks."""

    method: _Method = "auto"
    """How the training nodes are divided among the ranks, or your own `file.py:function`. `auto` is
    `pagraph`, or `stream` where that would be slow."""


class CacheSettings(Section):
    """The feature rows that a rank keeps on its device."""

    policy: _Policy = "degree"
    """Which rows are cached first, or your own `file.py:function`. `none` means no cache, whatever
    the size."""
    size: Annotated[str, BeforeValidator(_cache_size)] = "auto"
    """For each rank: `auto` (what the probe finds room for), a share of all nodes (`20%`) or memory
    (`4GiB`)."""
    shared: bool = False
    """Whether the ranks of a host cache different rows, and read each other's."""


class KernelSettings(Section):
    """The GPU's kernels."""

    assignment: Literal["auto", "hardware", "software", "paper"] = "auto"
    """How a GPU's warps get their nodes. It changes the speed, and never the result."""


class TrainSettings(Section):
    """The optimizer, the validation, and where a run trains."""

    epochs: Count = 200
    """The most passes over the training nodes. Raising it goes on from the finished run."""
    init_from: str | None = Field(default=None, min_length=1)
    """A finished run's folder, from whose weights training starts. Nothing that it has learnt from
    is scored."""
    refit: bool = False
    """Whether the experiment's best run is trained once more, on all labelled examples. `predict`
    and `export` then use that model, and the scores stay those of the held-out examples."""
    lr: Positive = 0.01
    """The learning rate; with a schedule, its peak."""
    weight_decay: NonNegative = 5e-4
    """For `adam` an L2 penalty, and for `adamw` a decay apart from the gradient."""
    embedding_penalty: NonNegative = 1e-4
    """The weight of the squares of the rows of `model.embedding` that a step reads."""
    optimizer: Literal["adam", "adamw"] = "adam"
    """The two differ in what `weight_decay` means."""
    schedule: Literal["constant", "cosine"] = "constant"
    """With `cosine`, the rate falls at each step after the warm-up, to 0 at the end of `epochs`."""
    warmup: Whole = Field(default=0, lt=2**31)
    """The epochs over which the rate first rises, step by step, to `lr`."""
    clip: Positive | None = None
    """The longest that a step's gradient may be, in the 2-norm over all parameters. That of
    `model.embedding` is clipped apart."""
    label_smoothing: Rate = 0.0
    """The share of each label that is spread evenly over the classes, or over yes and no."""
    eval_every: Count = 1
    """Epochs between validations. The last epoch is always validated."""
    patience: Count | None = None
    """Stop at the first validation at which the best score is this many epochs old."""
    metric: MetricName = "auto"
    """The score that is reported, and that chooses the best epoch. `auto` goes by the task and the
    data set."""
    loss: Literal["auto", "squared", "absolute", "huber", "binary", "bpr", "softmax"] = "auto"
    """`auto` is cross entropy for classes, `squared` for a regression, and `binary` for links, or
    `softmax` with `two_tower`. `absolute` and `huber` are for a regression, and `bpr` is for
    links."""
    class_weight: Literal["none", "balanced"] = "none"
    """With `balanced`, each class weighs the same in the loss."""
    ranks: Count = 1
    """Training processes, each with a part and a cache. They share GPUs if there are fewer."""
    hosts: Count = 1
    """Machines that one run spans, each with an equal share of the ranks."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """`auto` takes a GPU if there is one, and logs its choice."""
    precision: Literal["fp32", "tf32", "bf16"] = "tf32"
    """The precision of the matrix products. On the CPU, `tf32` is `fp32`."""
    memory_limit: Annotated[str, BeforeValidator(_memory)] | None = None
    """The most that all ranks on one GPU reserve, CUDA's contexts aside, such as `8GiB`. On the CPU
    it only sizes the cache and the evaluation's chunks."""
    storage: Literal["fp32", "fp16", "bf16", "int8"] = "fp32"
    """The dense features' type on the host and in the cache. `fp16` and `bf16` halve their memory
    and traffic, and `int8` quarters them. Each rounds the features."""
    capture: bool = True
    """Whether a GPU replays the step as a CUDA graph."""
    checkpoint_seconds: NonNegative = 10.0
    """The time after which an epoch's end saves a checkpoint; 0 saves one after every epoch."""
    tensorboard: bool = False
    """Whether to write event files into the run's folder, for `tensorboard --logdir results/_runs`.
    It needs `pip install tensorboard`. Runs that lack them are trained again."""
    time_phases: bool = False
    """Whether to time sampling, loading, compute and the exchange of gradients. They then take
    turns, so the epoch is slower."""

    @property
    def earlier_run(self) -> Path | None:
        return user_path(self.init_from) if self.init_from else None


class EvaluateSettings(Section):
    """Validation and prediction."""

    fanouts: _Fanouts | None = None
    """Neighbours sampled at each hop, as in `sampler.fanouts`. By default all, which is exact; on a
    graph of events, those of training."""
    history: Literal["rolling", "frozen"] = "rolling"
    """What a held-out example reads of a graph of events: all before its own time, or nothing after
    its split's first time."""
    nodes: Literal["all", "labelled"] = "all"
    """The nodes that get a prediction."""
    negatives: Count | None = Field(default=None, le=10_000)
    """The negatives of each held-out link, unless the data set has its own. By default 1, or 100
    for `mrr`."""
    parquet: bool = False
    """Whether `predictions.parquet` is written beside `predictions.csv`."""


class Settings(Section):
    """All settings of one run."""

    task: TaskName = "classification"
    """What is predicted: the nodes' classes, numbers for them, or links between them. For a
    forecast of a sum, a count or a mean, the default is `regression`."""
    model: ModelSettings = ModelSettings()
    sampler: SamplerSettings = SamplerSettings()
    partition: PartitionSettings = PartitionSettings()
    cache: CacheSettings = CacheSettings()
    kernel: KernelSettings = KernelSettings()
    train: TrainSettings = TrainSettings()
    evaluate: EvaluateSettings = EvaluateSettings()

    @classmethod
    def from_dump(cls, dump: Mapping[str, Any]) -> Self:
        """Parses a record that spells out the defaults too, which then do not count as given."""
        defaults = cls().model_dump(mode="json")
        changed = {
            name: {
                key: v for key, v in section.items() if defaults.get(name, {}).get(key, ...) != v
            }
            for name, section in dump.items()
            if name != "task"
        }
        return cls.parse(changed | {"task": dump.get("task", defaults["task"])})

    @property
    def fanouts(self) -> list[int]:
        """The fan-out of each layer. An mlp and a preaggregated layer draw no neighbours."""
        given = self.sampler.fanouts
        layers = 1 if self.model.name == "two_tower" else self.model.layers
        if not isinstance(given, list):
            given = [given] * (layers or 2)
        # Only the default list can differ, since `_check_across_sections` refuses any other.
        elif layers and layers != len(given):
            given = given[:1] * layers
        return self._as_drawn(given)

    @property
    def evaluation_fanouts(self) -> list[int] | None:
        """The fan-out of each layer in evaluation, or None if evaluation is exact."""
        given = self.evaluate.fanouts
        listed = given if isinstance(given, list) else [given or -1] * len(self.fanouts)
        drawn = self._as_drawn(listed)
        return drawn if max(drawn) > 0 else None

    @property
    def event_fanouts(self) -> list[int]:
        """The fan-out of each layer in evaluation on a graph of events, which always samples."""
        if self.evaluate.fanouts is None:
            return self.fanouts
        return self.evaluation_fanouts or self._as_drawn([-1] * len(self.fanouts))

    @property
    def loss(self) -> str:
        """`train.loss`, with the `auto` of two_tower spelled out."""
        is_softmax = self.train.loss == "auto" and self.model.name == "two_tower"
        return "softmax" if is_softmax else self.train.loss

    def _as_drawn(self, fanouts: list[int]) -> list[int]:
        if self.model.name == "mlp":
            return [0] * len(fanouts)
        return [*fanouts[:-1], 0] if self.model.preaggregate else fanouts

    def output_width(self, classes: int, *, of_edges: bool = False) -> int:
        """Returns the width of a node's output, given how many classes, tasks or targets exist."""
        if self.model.name == "two_tower":
            return 2 * self.model.width
        return self.model.width if self.task == "links" or of_edges else classes

    @property
    def samples_on_device(self) -> bool:
        """Whether a GPU that trains also draws the batches."""
        return not (self.sampler.device == "cpu" or self.sampler.workers or self.full_batch)

    @property
    def full_batch(self) -> bool:
        """Whether every step is the same: all training nodes, with all their neighbours."""
        return self.sampler.batch_size == "all" and max(self.fanouts) <= 0 and self.task != "links"

    @property
    def wanted_device(self) -> tuple[str, str]:
        """The device to train on, and the key that asks for it."""
        if self.sampler.device == "cuda" and self.train.device == "auto":
            return "cuda", "sampler.device"
        return self.train.device, "train.device"

    def source_hashes(self) -> dict[str, str]:
        """Hashes the user's own code and initial weights, under the keys that name them."""
        named = {
            "model.name": self.model.name,
            "partition.method": self.partition.method,
            "cache.policy": self.cache.policy,
        }
        hashes: dict[str, str] = {}
        for key, text in named.items():
            with within(key):
                if own := Plugin.named(text):
                    hashes[key] = own.source_hash()
        if earlier_run := self.train.earlier_run:
            weights = earlier_run / "model.pt"
            if not weights.is_file():
                raise HubwarpError(
                    f"there is no {weights} (looked from {Path.cwd()}); name a "
                    "finished run's folder, as in the run_dir column of a summary.csv",
                    where="train.init_from",
                )
            hashes["train.init_from"] = pinned(str(weights), sha256(weights))
        return hashes

    @model_validator(mode="after")
    def _check_task(self) -> Self:
        task = self.task
        train = self.train
        terms = TASK_TERMS[task]
        for key, own in (("metric", terms.metrics), ("loss", terms.losses)):
            given = getattr(train, key)
            if kind_of_metric(given) not in ("auto", *own):
                choices = ", ".join(("auto", *own))
                fix = f"change `task`, or take {choices}"
                raise fault(f"train.{key}", f"{given} is not for {terms.noun}; {fix}")
        for (section, key), owner in _KEYS_OF_ONE_TASK.items():
            given = getattr(self, section)
            if owner != task and getattr(given, key) != type(given).model_fields[key].default:
                named = "links" if owner == "links" else "classes"
                raise fault(
                    f"{section}.{key}", f"is for {named}, and the task is {task}; remove it"
                )
        return self

    @model_validator(mode="after")
    def _check_head_width(self) -> Self:
        model = self.model
        if model.name not in WHOLE_HEADS:
            return self
        if model.hidden > MAX_HEAD_WIDTH:
            raise fault(
                "model.hidden",
                f"a head of {model.name} is at most {MAX_HEAD_WIDTH:,} wide; lower it, and raise "
                "model.heads",
            )
        # For links, each head of the last layer gives the whole hidden width.
        if self.task == "links" and not model.has_head and model.width > MAX_HEAD_WIDTH:
            raise fault(
                "model.hidden",
                f"times model.heads is {model.width:,}, and {model.name}'s last layer gives at "
                f"most {MAX_HEAD_WIDTH:,} outputs; set `model.head: true`",
            )
        return self

    @model_validator(mode="after")
    def _check_two_tower(self) -> Self:
        if self.model.name != "two_tower":
            return self
        if self.task != "links":
            raise fault("model.name", "two_tower recommends links; set `task: links`")
        if self.model.decoder != "dot":
            raise fault("model.decoder", "is always dot in two_tower; remove it")
        fanouts = self.sampler.fanouts
        is_given = "fanouts" in self.sampler.model_fields_set
        if (is_given and isinstance(fanouts, list) and len(fanouts) > 1) or (
            self.model.layers not in (None, 1)
        ):
            raise fault(
                "sampler.fanouts",
                "two_tower reads one hop; give one number of latest links, and no model.layers",
            )
        return self

    @model_validator(mode="after")
    def _check_hiding(self) -> Self:
        if self.task != "links" or not self.sampler.hide_links:
            return self
        fix = "or set sampler.hide_links to false"
        if self.sampler.batch_size == "all" and self.model.name != "mlp":
            raise fault("sampler.batch_size", f"all would hide every link; give a number, {fix}")
        if self.model.preaggregate:
            raise fault("model.preaggregate", f"sums the links that a step hides; remove it, {fix}")
        return self

    @model_validator(mode="after")
    def _check_across_sections(self) -> Self:
        fanouts = self.sampler.fanouts
        layers = self.model.layers
        given = "fanouts" in self.sampler.model_fields_set
        if given and isinstance(fanouts, list) and layers not in (None, len(fanouts)):
            raise fault(
                "sampler.fanouts",
                f"lists {len(fanouts)}, but model.layers is {layers}; give one number for all "
                "layers, or remove model.layers",
            )
        listed = self.evaluate.fanouts
        if isinstance(listed, list) and len(listed) != len(self.fanouts):
            raise fault(
                "evaluate.fanouts",
                f"lists {len(listed)}, but the model has {len(self.fanouts)} layers; give one for "
                "each, or one number for all",
            )
        if self.train.storage == "int8" and self.model.preaggregate:
            raise fault(
                "train.storage",
                "int8 would round the sums of model.preaggregate, which a new or exported graph "
                "does not have; take fp16, or remove model.preaggregate",
            )
        if self.train.warmup > self.train.epochs:
            raise fault(
                "train.warmup",
                f"counts epochs, and {self.train.warmup} is more than the {self.train.epochs} of "
                "train.epochs; lower it",
            )
        size = self.sampler.global_batch_size
        ranks = self.train.ranks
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
