"""The probe stage measures the memory that training needs, and sizes the cache from the rest."""

import gc
import sys
from itertools import pairwise

import torch

from hubwarp.cache.division import edge_cache_in, shrunk
from hubwarp.cache.preaggregate import training_features
from hubwarp.cache.storage import FeatureTable, host_features
from hubwarp.config.settings import Settings
from hubwarp.config.sizes import cache_rows, format_bytes
from hubwarp.errors import HubwarpError
from hubwarp.hashing import digest
from hubwarp.inference.resident import resident_bytes
from hubwarp.loading.batches import RankBatches
from hubwarp.loading.builder import MemoryLayout
from hubwarp.models.build import model_for
from hubwarp.partition.parts import PARTITION
from hubwarp.plugins import Plugin
from hubwarp.progress import log
from hubwarp.result_versions import is_current, made_by
from hubwarp.runtime.host import thread_budget
from hubwarp.runtime.job import Job, probed_settings
from hubwarp.runtime.memory import allowance, peak_during, rows_that_fit
from hubwarp.runtime.world import World
from hubwarp.sampling.device import EdgeCache, topology_bytes
from hubwarp.sampling.draws import CpuSampler, Sizes
from hubwarp.sampling.steps import TrainingExamples
from hubwarp.store.store import GraphStore
from hubwarp.tasks import new_task
from hubwarp.tasks.task import Task
from hubwarp.training.embedding import check_table_fits
from hubwarp.training.trainer import Trainer
from hubwarp.versioned import Made, Record

_STEPS = 8
# These counts are generous, since they serve an upper bound on the peak.
_MATRICES_A_LAYER = 6
_COPIES_OF_A_PARAMETER = 8
_BYTES_AN_EDGE = 128
_LIBRARIES_BYTES = 256 * 2**20


class ProbeRecord(Made):
    """A `probe.json` records the memory that a rank needs to train without a cache."""

    store: str
    """The store is named by its id."""
    device: str
    peak_bytes: int
    measured: bool = True
    """If false, the peak is a generous bound, and the bound and all rows fit twice over."""
    allowed_bytes: int
    row_bytes: int
    staging_bytes: int = 0
    """This part of the peak holds the missed rows."""
    layout: MemoryLayout | None = None
    cache_rows: int
    """This many rows fit beside the peak."""
    made_for: str | None = None
    """This is a hash of the parts and the settings that were probed."""


PROBE = Record("hubwarp-probe", 3, "probe.json", ProbeRecord)


def run_rank(job: Job, world: World) -> None:
    probed = probe(job, world, GraphStore(job.store))
    if world.rank == 0:
        PROBE.write(job.out, probed)


def probe(job: Job, world: World, store: GraphStore, *, measure: bool = False) -> ProbeRecord:
    """Runs real steps and a validation with no cache, unless everything plainly fits."""
    table = training_features(store, job.settings)
    nodes = store.meta.nodes
    dense = store.meta.nonzeros is None
    row_bytes = host_features(table, job.settings.train.storage, world.device).row_bytes
    allowed = int(world.min(allowance(world))[0])
    check_table_fits(job.settings, nodes, allowed)
    task = new_task(job.settings, store, world.device)
    batches = RankBatches(job, world, store, task.training_examples())
    layout = plan_layout(job, world, store, row_bytes, allowed)
    peak = _bound_on_peak(job.settings, store, table, task, batches.examples)
    measure = measure or not _plainly_fits(peak, nodes * row_bytes, allowed)
    if measure:
        peak = int(world.max(_rehearse(job, world, store, layout))[0])
        gc.collect()
        torch.cuda.empty_cache()
        allowed = int(world.min(allowance(world))[0])
    staging = layout.staged_rows(nodes) * row_bytes if layout and dense else 0
    for_rows = allowed
    if layout and not layout.resident and job.settings.samples_on_device:
        cached = _plan_edge_cache(job, world, batches, row_bytes, _room(allowed, peak))
        layout = layout.model_copy(update={"edge_cache": cached})
        for_rows -= cached.bytes_in(store.csr)
        log.info("%s go to a cache of the edges", format_bytes(allowed - for_rows))
    rows = rows_that_fit(for_rows, peak, staging, row_bytes, nodes)
    log.info(
        "a rank %s %s of the %s that it may use, which leaves room for %s of %s rows",
        "peaks at" if measure else "needs less than",
        format_bytes(peak),
        format_bytes(allowed),
        f"{rows:,}",
        f"{nodes:,}",
    )
    return ProbeRecord(
        store=store.id,
        device=world.device_name,
        peak_bytes=peak,
        measured=measure,
        allowed_bytes=allowed,
        row_bytes=row_bytes,
        staging_bytes=staging,
        layout=layout,
        cache_rows=rows,
        made_for=_made_for(job),
        **made_by("probe"),
    )


def plan_layout(
    job: Job, world: World, store: GraphStore, row_bytes: int, allowed: int
) -> MemoryLayout | None:
    """Returns the GPU's layout, or None on the CPU. Every rank must call, and all get the same."""
    if world.device.type == "cpu":
        return None
    settings = job.settings
    examples = new_task(settings, store, world.device).training_examples()
    batches = RankBatches(job, world, store, examples)
    part = batches.part
    sampler = CpuSampler(part.csr, part.csr, thread_budget())
    own = batches.capacity(sampler, settings.fanouts)
    graph_bytes, *capacity = map(int, world.max(topology_bytes(part.csr), *own))
    return layout_of(settings, Sizes(capacity), row_bytes, graph_bytes, allowed)


def layout_of(
    settings: Settings, capacity: Sizes, row_bytes: int, graph_bytes: int, allowed: int
) -> MemoryLayout:
    """Returns the layout for the largest capacity and the largest graph of any rank."""
    widest = max(row_bytes, 4 * settings.model.width)
    return MemoryLayout.plan(capacity, row_bytes=widest, graph_bytes=graph_bytes, allowed=allowed)


def _room(allowed: int, peak: int) -> int:
    """Returns the bytes that are left for the caches."""
    return rows_that_fit(allowed, peak, staging=0, row_bytes=1, nodes=sys.maxsize)


def _plan_edge_cache(
    job: Job, world: World, batches: RankBatches, row_bytes: int, room: int
) -> EdgeCache:
    """Returns the edge cache that gets a share of `room`, beside the feature cache.

    Rank 0's trial batches decide, since the ranks share one record.
    """
    sampler = CpuSampler(batches.part.csr, batches.part.csr, thread_budget(), edge_ids=True)
    draws = [
        batches.trial_batch(trial).drawn_by(sampler, job.settings.fanouts)
        for trial in range(min(_STEPS, len(batches)))
    ]
    return world.everyone.first(edge_cache_in(room, batches.part.csr, row_bytes, draws))


def _bound_on_peak(
    settings: Settings,
    store: GraphStore,
    table: FeatureTable,
    task: Task,
    examples: TrainingExamples,
) -> int:
    """Bounds the bytes needed by the largest possible batch and by a resident validation."""
    csr = store.csr
    # A user's model may allocate any amount, and the graph bounds neither trees nor a softmax.
    if Plugin.named(settings.model.name) or store.meta.events or settings.loss == "softmax":
        return sys.maxsize
    with torch.device("meta"):
        model = model_for(settings, store.meta, task.output.decoder)
    size = settings.sampler.global_batch_size or examples.batch_size
    targets = min(examples.most_targets(size), csr.num_nodes)
    step = 4 * _MATRICES_A_LAYER * (examples.most_targets(size) - size) * task.width
    input_bytes = model.input_bytes(table.rows)
    shapes = pairwise(reversed([input_bytes // 4, *model.widths[1:]]))
    for fanout, (width_out, width_in) in zip(settings.fanouts, shapes, strict=True):
        edges = csr.num_edges if fanout < 0 else min(csr.num_edges, targets * fanout)
        sources = min(csr.num_nodes, targets + edges)
        widest = max(width_out, settings.model.width) * settings.model.output_heads
        step += 4 * _MATRICES_A_LAYER * sources * (width_in + widest) + _BYTES_AN_EDGE * edges
        targets = sources
    step += 4 * _COPIES_OF_A_PARAMETER * sum(each.numel() for each in model.parameters())
    validation = resident_bytes(csr, model, input_bytes) + task.scoring_bytes
    return step + validation + topology_bytes(csr) + _LIBRARIES_BYTES


def _plainly_fits(bound: int, feature_bytes: int, allowed: int) -> bool:
    return 2 * (bound + feature_bytes) <= allowed


def _rehearse(job: Job, world: World, store: GraphStore, layout: MemoryLayout | None) -> int:
    """Runs a few training steps and a validation without a cache, and returns the peak bytes."""
    with Trainer(job, world, store, 0, layout) as trainer:

        def work() -> None:
            # Later steps run with the optimizer's state, and beside what validation keeps.
            trainer.run_epoch(1, most_steps=1)
            trainer.step.make_room()
            if store.meta.examples.counts.valid:  # A refit has no validation.
                validation = trainer.validation()
                validation.rehearse(trainer.features, job.out.parent)
            trainer.run_epoch(2, most_steps=_STEPS)
            if layout and not job.settings.full_batch:
                trainer.rehearse_slow_path()

        return peak_during(work, world.device) + trainer.task.scoring_bytes


def _made_for(job: Job) -> str:
    """Hashes all that a probe depends on, apart from the store and the device."""
    own = [known for key, known in job.settings.source_hashes().items() if key == "model.name"]
    parts = [part.model_dump() for part in PARTITION.read(job.partition).parts]
    return digest([parts, probed_settings(job.settings), *own])


def plan_training(job: Job, world: World, store: GraphStore) -> tuple[int, MemoryLayout | None]:
    """Returns the number of rows to cache, and the layout.

    Both come from the job's probe record if that still applies, and otherwise from a new probe.
    """
    probed = PROBE.read(job.probe) if job.probe else None
    found = None
    if probed and is_current(probed, "probe"):
        found = (probed.store, probed.device, probed.made_for)
    if world.max(found != (store.id, world.device_name, _made_for(job)))[0] or probed is None:
        log.info("no probe was made of this job on this device, so one is made now")
        probed = probe(job, world, store)
    allowed = int(world.min(allowance(world))[0])
    all_rows = store.csr.num_nodes * probed.row_bytes
    if not (probed.measured or _plainly_fits(probed.peak_bytes, all_rows, allowed)):
        log.info("less memory is free than the probe saw, so the peak is measured now")
        probed = probe(job, world, store, measure=True)
    rows = choose_cache_rows(job.settings, probed, allowed, len(store.features))
    log.info("each rank caches %s of %s rows", f"{rows:,}", f"{len(store.features):,}")
    layout = probed.layout
    if layout is None:
        return rows, None
    left = _room(allowed, probed.peak_bytes) - rows * probed.row_bytes
    if rows == len(store.features):
        left += probed.staging_bytes
    cached = shrunk(layout.edge_cache, left, store.csr)
    return rows, layout.model_copy(update={"edge_cache": cached})


def choose_cache_rows(settings: Settings, probed: ProbeRecord, allowed: int, nodes: int) -> int:
    """Returns how many rows each rank caches, given a probe and the bytes a rank may use now."""
    if settings.cache.policy == "none":
        return 0
    peak = probed.peak_bytes
    staging = probed.staging_bytes
    row_bytes = probed.row_bytes
    fitting = rows_that_fit(allowed, peak, staging, row_bytes, nodes)
    asked = cache_rows(settings.cache.size, nodes, row_bytes)
    if asked is None:
        return min(probed.cache_rows, fitting)
    # A cache that leaves out fewer rows than a batch has needs less staging.
    staging_buffers = probed.layout.staging_buffers if probed.layout else 0
    step = peak - staging + min(staging, staging_buffers * (nodes - asked) * row_bytes)
    if asked * row_bytes > max(0, allowed - step):
        raise HubwarpError(
            f"cache.size {settings.cache.size} is {asked:,} rows in "
            f"{format_bytes(asked * row_bytes)}, but a step beside it takes {format_bytes(step)} "
            f"of the {format_bytes(allowed)} that a rank may use; lower cache.size, set it to auto "
            f"({fitting:,} rows), or raise train.memory_limit if that is set"
        )
    return asked
