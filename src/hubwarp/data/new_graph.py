"""This module imports a graph to predict on, as the graph of a trained model was imported."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from hubwarp.config.database import DatabaseTable
from hubwarp.config.dataset import Dataset
from hubwarp.config.sources import DatabaseSource, FileSource, TablesSource
from hubwarp.config.tables import FEATURE_KEYS
from hubwarp.data.assemble import assemble, write_record, write_static
from hubwarp.data.columns.features import write_like
from hubwarp.data.events.writing import write_events_like
from hubwarp.data.formats.layout import source_files, without_paths
from hubwarp.data.opening import checked_hashes, opened_graph
from hubwarp.data.raw import RawGraph
from hubwarp.data.report import log_import
from hubwarp.data.splits.targets import no_targets
from hubwarp.errors import HubwarpError, suggest
from hubwarp.files import unchanged, user_path
from hubwarp.progress import log
from hubwarp.store.identity import new_store
from hubwarp.store.record import StoreRecord


def import_like(source: FileSource, trained: StoreRecord, out: Path) -> None:
    """Stores a graph for a trained model to predict on, given the record of the model's store.

    The features are chosen and scaled, and the edges directed, as in the model's store. Labels and
    splits are not stored.
    """
    like = {"directed": trained.directed, "normalize": trained.normalize, "split": None}
    like |= {"dtype": trained.dtype, "links": None}
    source = source.model_copy(update=like)
    if trained.typed or isinstance(source, DatabaseSource):
        source = database_like(source, trained)
    elif len(trained.node_types) > 1 and not isinstance(source, TablesSource):
        raise HubwarpError("the model was trained on two kinds of node; give the graph as tables")
    if isinstance(source, TablesSource):
        source = tables_like(source, trained)
    files = source_files(source)
    name = files.get("edges", Path(source.path or "")).name
    dataset = Dataset(name=name, source=source).for_task(trained.examples.task)
    with new_store(out) as folder, unchanged(files.values()):
        hashes = checked_hashes(files, {})
        with opened_graph(dataset, folder, trained) as raw:
            targets = no_targets(raw.num_nodes, trained.examples)
            reuse = partial(write_like, trained=trained)
            _check_types(raw, trained)
            raw = _with_inputs_of(trained, raw)
            edges = partial(write_static, raw, folder, source.directed)
            if trained.events:
                targets = targets._replace(links={})
                edges = partial(write_events_like, raw, trained, folder)
            written = assemble(raw, targets, folder, reuse, edges, featureless=trained.featureless)
        meta = write_record(dataset, raw, targets, written, hashes, folder)
    log_import(meta, targets)


def database_like(source: FileSource, trained: StoreRecord) -> FileSource:
    """Returns a typed graph's source, with the tables and keys that the model was trained on.

    A table that the source lists adds its own keys, such as its `path`.
    """
    if trained.typed is None:
        raise HubwarpError("the model was not trained on a database", "give the graph as --edges")
    if not trained.typed.tables:
        if source.format != "ogb":
            raise HubwarpError("the model was trained on a typed graph; give one in OGB's layout")
        return source
    if not isinstance(source, DatabaseSource):
        raise HubwarpError("the model was trained on a database", "give the tables as --database")
    if unknown := source.tables.keys() - trained.typed.tables.keys():
        name = min(unknown)
        raise HubwarpError(
            f"the model knows no table '{name}'; {suggest(name, trained.typed.tables)}"
        )
    is_one_file = bool(source.path) and user_path(source.path or "").is_file()
    tables = {}
    for name, recorded in trained.typed.tables.items():
        given = source.tables[name].changed() if name in source.tables else {}
        # A run's folder may be a stranger's, so its record is never asked which file to read.
        keys = without_paths(recorded)
        if "path" in given or not is_one_file:
            keys.pop("table", None)
        tables[name] = DatabaseTable.parse(keys | given, f"tables.{name}")
    return source.model_copy(update={"tables": tables, "labels": None, "split": None})


def tables_like(source: TablesSource, trained: StoreRecord) -> TablesSource:
    """Returns the source, set to read its tables as those of the model's store were read."""
    bipartite = len(trained.node_types) > 1
    if source.bipartite and not bipartite:
        raise HubwarpError("the model was trained on one kind of node", "remove `bipartite`")
    like: dict[str, object] = {
        "bipartite": bipartite,
        "unknown_nodes": source.unknown_nodes or trained.reading.unknown_nodes,
    }
    for key, earlier in zip(FEATURE_KEYS, trained.encodings(), strict=False):
        if not earlier:
            continue
        if spec := getattr(source, key):
            # The values fitted in training fill the gaps.
            missing = "mean" if earlier.gaps else spec.missing
            date_format = spec.date_format or earlier.reading.date_format
            like[key] = spec.model_copy(update={"missing": missing, "date_format": date_format})
    return source.model_copy(update=like)


def _check_types(raw: RawGraph, trained: StoreRecord) -> None:
    given = [each.name for each in raw.typing.relations] if raw.typing else []
    wanted = [each.name for each in trained.relations] if trained.typed else []
    if given != wanted:
        raise HubwarpError(
            f"the model was trained on {', '.join(wanted) or 'a plain graph'}, and this graph has "
            f"the relations {', '.join(given) or 'of a plain one'}; give the same relations"
        )


def _with_inputs_of(trained: StoreRecord, raw: RawGraph) -> RawGraph:
    """Drops the features or weights that the model does not read, and requires those it does."""
    if trained.structural and any(raw.feature_sets()):
        log.info("the features are not used: the model was trained without any")
        raw = replace(raw, features=None, tables=())
    if not trained.structural and not any(raw.feature_sets()):
        sides = zip(FEATURE_KEYS, trained.encodings(), strict=False)
        keys = " and ".join(f"`{key}`" for key, encoding in sides if encoding)
        fix = "add them" if trained.typed else f"give them as {keys}"
        raise HubwarpError("the model was trained on features, and none are given", fix)
    if trained.events:
        return raw
    if trained.weighted and raw.weights is None and trained.reading.repeats != "count":
        raise HubwarpError(
            "the model was trained on weighted edges, and these have no weights; add them (in a "
            "table, as a column named weight)"
        )
    if not trained.weighted and raw.weights is not None:
        log.info("the edge weights are not used: the model reads none")
        raw = replace(raw, weights=None)
    repeats = raw.reading.get("repeats") or trained.reading.repeats
    return replace(raw, reading={**raw.reading, "repeats": repeats if trained.weighted else None})
