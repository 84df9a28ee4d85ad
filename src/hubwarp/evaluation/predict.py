"""`hubwarp predict`: a trained model on its own graph, or on a new one with the same features."""

import tempfile
from pathlib import Path

import numpy as np

from hubwarp.config.settings import Settings
from hubwarp.config.sources import FileSource
from hubwarp.datasets.layout import source_files
from hubwarp.datasets.stage import import_like
from hubwarp.errors import HubwarpError
from hubwarp.evaluation.link_tables import pair_tables, read_pairs, top_tables
from hubwarp.evaluation.outputs import check_outputs
from hubwarp.evaluation.predictions import write_embeddings, write_tables
from hubwarp.evaluation.records import TRAINED_ON, find_store
from hubwarp.evaluation.run import FinishedRun
from hubwarp.graph.store import STORE, GraphStore
from hubwarp.progress import log
from hubwarp.runtime.world import join
from hubwarp.tasks import new_task
from hubwarp.tasks.links import Links


def predict(
    run_dir: Path,
    out: Path,
    *,
    source: FileSource | None = None,
    embeddings: Path | None = None,
    store_dir: Path | None = None,
    device: str = "auto",
    pairs: Path | None = None,
    top: int | None = None,
) -> None:
    """Without a `source` it scores the store that the run was trained on.

    A model of links writes `out` for the `pairs`, or with the `top` targets of each source.
    """
    run = FinishedRun(run_dir)
    settings = run.settings(ranks=1, hosts=1, device=device)
    _check_request(settings, source, embeddings, pairs, top)
    inputs = [*run_dir.iterdir(), *(source_files(source).values() if source else ())]
    recorded = (run_dir / TRAINED_ON.file_name).exists()
    fitted = TRAINED_ON.read(run_dir) if recorded else _own_store(run, store_dir).meta
    table = out if settings.task != "links" or pairs or top else None
    check_outputs(table, embeddings, filter(None, [*inputs, pairs]), fitted.hashes.values())

    (beside := (table or embeddings or out).parent).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=beside, prefix=".hubwarp-") as scratch:
        if source is None:
            store = _own_store(run, store_dir)
        else:
            import_like(source, fitted, Path(scratch, "store"))
            store = GraphStore(Path(scratch, "store"))
        asked = None if pairs is None else read_pairs(pairs, store)
        nodes: np.ndarray = np.arange(store.meta.nodes, dtype=np.int32)
        if asked is not None and not embeddings:
            nodes = np.unique(asked)
        with join(settings, distributed=False) as world:
            task = new_task(settings, store, world.device, detailed=True)
            embeds = bool(embeddings) and settings.task != "links"
            _, (kept, hidden) = run.infer(
                settings, store, task, world, Path(scratch), nodes=nodes, embed=embeds
            )
            if not isinstance(task, Links):
                blocks = task.predictions(nodes, kept, run.thresholds)
            elif asked is not None:
                blocks = pair_tables(store, asked, task.scorer(nodes, kept))
            elif top:
                blocks = top_tables(store, task, task.scorer(nodes, kept), top)
            if table:
                log.info("wrote %s: %s rows", table, f"{write_tables(table, blocks):,}")
        if embeddings:
            write_embeddings(embeddings, store.ids, kept if hidden is None else hidden, store.sides)
            log.info("wrote %s: %s nodes", embeddings, f"{len(nodes):,}")


def _check_request(
    settings: Settings,
    source: FileSource | None,
    embeddings: Path | None,
    pairs: Path | None,
    top: int | None,
) -> None:
    model = settings.model
    if source and model.embedding_width:
        raise HubwarpError(
            "the model has learnt a vector for each node of its own graph, so it cannot score "
            "another; leave the graph out, or train without model.embedding"
        )
    if settings.task == "links":
        if (pairs and top) or not (pairs or top or embeddings):
            raise HubwarpError(
                "the model predicts links; give one of --pairs FILE and --top K, or --embeddings"
            )
    elif pairs or top:
        raise HubwarpError(
            f"--pairs and --top are for links, and the run's task is {settings.task}; leave them "
            "out, or train with `task: links`"
        )
    elif (
        embeddings
        and len(settings.fanouts) == 1
        and not (model.has_head or model.name == "lightgcn")
    ):
        raise HubwarpError(
            "a model of one layer has no embeddings; train with more, or set model.head"
        )


def _own_store(run: FinishedRun, given: Path | None) -> GraphStore:
    if given:
        run.check_store(store := GraphStore(given))
        return store
    if place := find_store(run.folder):
        return GraphStore(place)
    if (recorded := run.folder / run.record.store_dir).is_dir():
        STORE.read(recorded)  # It says so, if the record is damaged.
    raise HubwarpError(
        f"the graph store that {run.folder} was trained on is gone; name its folder with --store, "
        "or give the graph's files with --edges and --features"
    )
