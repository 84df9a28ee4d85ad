"""`hubwarp predict`: a trained model on its own graph, or on a new one with the same features."""

import tempfile
from pathlib import Path

from hubwarp.config.sources import FileSource
from hubwarp.datasets.layout import source_files
from hubwarp.datasets.stage import import_like
from hubwarp.errors import HubwarpError
from hubwarp.evaluation.outputs import check_outputs
from hubwarp.evaluation.predictions import write_embeddings, write_predictions
from hubwarp.evaluation.records import TRAINED_ON, find_store
from hubwarp.evaluation.run import FinishedRun
from hubwarp.graph.store import STORE, GraphStore
from hubwarp.progress import log
from hubwarp.runtime.world import join
from hubwarp.tasks import new_task


def predict(
    run_dir: Path,
    out: Path,
    *,
    source: FileSource | None = None,
    embeddings: Path | None = None,
    store_dir: Path | None = None,
    device: str = "auto",
) -> None:
    """Without a `source` it scores the store that the run was trained on."""
    run = FinishedRun(run_dir)
    settings = run.settings(ranks=1, hosts=1, device=device)
    everyone = settings.evaluate.model_copy(update={"nodes": "all"})
    settings = settings.model_copy(update={"evaluate": everyone})
    if embeddings and len(settings.fanouts) == 1 and not settings.model.has_head:
        raise HubwarpError(
            "a model of one layer has no embeddings; train with more, or set model.head"
        )
    inputs = [*run_dir.iterdir(), *(source_files(source).values() if source else ())]
    recorded = (run_dir / TRAINED_ON.file_name).exists()
    fitted = TRAINED_ON.read(run_dir) if recorded else _own_store(run, store_dir).meta
    check_outputs(out, embeddings, inputs, fitted.hashes.values())

    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".hubwarp-") as scratch:
        if source is None:
            store = _own_store(run, store_dir)
        else:
            import_like(source, fitted, Path(scratch, "store"))
            store = GraphStore(Path(scratch, "store"))
        with join(settings, distributed=False) as world:
            task = new_task(settings, store, world.device, detailed=True)
            nodes, found = run.infer(
                settings, store, task, world, Path(scratch), embed=bool(embeddings)
            )
        write_predictions(out, store, nodes, task, found.outputs, run.thresholds)
        if embeddings and found.embeddings is not None:
            write_embeddings(embeddings, store.ids, found.embeddings, store.sides)
    written = f"{out} and {embeddings}" if embeddings else out
    log.info("wrote %s: %s nodes", written, f"{len(found.outputs):,}")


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
