"""The import stage turns a data set's files into a checked graph store."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from hubwarp.config.dataset import Dataset
from hubwarp.config.sources import DatabaseSource, TablesSource
from hubwarp.config.splits import TableSplit
from hubwarp.data.assemble import assemble, write_record, write_static
from hubwarp.data.columns.features import write_fitted
from hubwarp.data.events.examples import events_for
from hubwarp.data.events.writing import write_events
from hubwarp.data.formats.layout import source_files
from hubwarp.data.leaks.handling import HonestColumns, LabelLeak, handle_leaks, honest_columns
from hubwarp.data.leaks.search import LeakSearch
from hubwarp.data.opening import checked_hashes, opened_graph
from hubwarp.data.pairs import NodesById
from hubwarp.data.raw import RawGraph
from hubwarp.data.report import log_events, log_import, unseen_ends, warn_of_placeholders
from hubwarp.data.splits.examples import ExamplesById, KnownSplits
from hubwarp.data.splits.targets import Targets, of_labels, targets_for
from hubwarp.errors import HubwarpError
from hubwarp.files import unchanged
from hubwarp.progress import log
from hubwarp.store.identity import new_store
from hubwarp.store.record import MAX_RELATIONS
from hubwarp.store.store import GraphStore


def import_dataset(dataset: Dataset, out: Path, earlier: Sequence[ExamplesById] = ()) -> None:
    """Imports a data set, without the table columns that leak the labels and are not called honest.

    `earlier` holds the examples of the runs that training will start from. No example that those
    runs trained on is held out, and a random split keeps each example's earlier split.
    """
    honest = honest_columns(dataset.source)
    while True:
        try:
            return import_unless_leaky(dataset, out, honest, earlier)
        except LabelLeak as leak:
            assert isinstance(dataset.source, TablesSource | DatabaseSource)
            dataset = dataset.model_copy(update={"source": leak.removed_from(dataset.source)})
            log.warning(
                "%s: %s, and %s; if it is known before the label is, list it in `honest_columns`",
                *(leak.key, leak, leak.fate),
            )


def import_unless_leaky(
    dataset: Dataset, out: Path, honest: HonestColumns, earlier: Sequence[ExamplesById] = ()
) -> None:
    """Imports a data set, or raises `LabelLeak` if a column outside `honest` leaks the labels."""
    source = dataset.source
    files = source_files(source)
    _check_task(dataset)
    with new_store(out) as folder, unchanged(files.values()):
        hashes = checked_hashes(files, dataset.hashes)
        with opened_graph(dataset, folder) as raw:
            _check_typed(dataset, raw)
            if earlier:
                raw.earlier_splits = KnownSplits(earlier, NodesById.of_ends(raw.names()))
            events = events_for(dataset, raw) if dataset.has_events else None
            targets = events.of_nodes(raw.num_nodes) if events else targets_for(dataset, raw)
            featureless = bool(events or targets.record.are_pairs) and not any(raw.feature_sets())
            if featureless:
                # Standardizing would turn the constant feature into zeros, which teach nothing.
                source = source.model_copy(update={"normalize": "none"})
                dataset = dataset.model_copy(update={"source": source})
            for given in filter(None, raw.tables):
                given.has_future = events is not None
            labelled = events.latest_labels(raw.num_nodes) if events else targets
            searches = _search_for_leaks(dataset, raw, labelled, folder)
            fit = partial(
                write_fitted, normalize=source.normalize, targets=targets, dtype=source.dtype
            )
            edges = partial(write_static, raw, folder, source.directed)
            if events:
                edges = partial(write_events, raw, events, dataset, folder)
            written = assemble(raw, targets, folder, fit, edges, featureless=featureless)
        for search in searches:
            handle_leaks(search.features, search.leaks(), honest[search.features.key])
        meta = write_record(dataset, raw, targets, written, hashes, folder)
    if dataset.refit:
        log.info(
            "imported %s with %s examples, which all train",
            meta.name,
            f"{meta.examples.counts.train:,}",
        )
        return
    if events:
        log_import(meta, events.of_examples())
        log_events(GraphStore(out))
    else:
        log_import(meta, targets)
        if meta.examples.are_pairs:
            log.info("%s", unseen_ends(GraphStore(out)))
    if not meta.examples.measures and of_labels(dataset, "missing") is None:
        warn_of_placeholders(meta.examples.classes)


def _check_task(dataset: Dataset) -> None:
    """Refuses keys of the data set that contradict the experiment's task."""
    source = dataset.source
    if not isinstance(source, TablesSource | DatabaseSource):
        return
    name = dataset.name
    split = source.split or TableSplit()
    if of_labels(dataset, "transform") and dataset.task == "classification":
        key = "labels" if source.labels else "edges.label"
        raise HubwarpError(
            f"{name} has `{key}.transform`, which is for numbers; set the experiment's "
            "`task: regression`"
        )
    if isinstance(source, DatabaseSource):
        _refuse_links(dataset)
        if source.labels is None:
            raise HubwarpError(
                f"nothing says what to predict of {name}; set its `labels` to a table and its "
                "column, a table of labels, or a forecast"
            )
        return
    if source.edges.label and dataset.task == "links":
        raise HubwarpError(
            f"{name} has `edges.label`, which is not for links; set the experiment's task to "
            "classification or regression, or list the column in `edges.outcomes` instead"
        )
    if split.per and not dataset.has_timed_examples:
        raise HubwarpError(f"{name} has `split.per`, which needs times; set `labels.time`")
    if dataset.task == "links" and source.links and (split.per or split.test_from is not None):
        raise HubwarpError(f"{name} has `links`, which fix the split; remove them, or `split`")


def _refuse_links(dataset: Dataset) -> None:
    if dataset.task == "links":
        raise HubwarpError(
            "a typed graph has labels on nodes, and the task is links",
            "give the one table of links as `edges`, with `format: tables`",
        )


def _check_typed(dataset: Dataset, raw: RawGraph) -> None:
    if raw.typing is None:
        return
    _refuse_links(dataset)
    if dataset.source.directed:
        raise HubwarpError(
            "a typed graph has each relation in both directions", "remove `directed`"
        )
    if len(raw.typing.relations) > MAX_RELATIONS:
        raise HubwarpError(
            f"{len(raw.typing.relations)} relations are too many; the limit is {MAX_RELATIONS}"
        )


def _search_for_leaks(
    dataset: Dataset, raw: RawGraph, targets: Targets, folder: Path
) -> list[LeakSearch]:
    """Routes each file's features through a `LeakSearch`, and returns the searches."""
    if (
        not targets.record.labelled
        or targets.record.of_edges
        or dataset.source.format == "synthetic"
    ):
        return []
    if dataset.ogb_name:
        # A benchmark of the catalog fixes its features, and has no `honest_columns` to set.
        return []
    sets = raw.feature_sets()
    labelled = [raw.typing.schema.entity] if raw.typing else range(len(sets))
    searches = [
        LeakSearch(given, targets, folder / f"{given.key}.sample")
        if given and code in labelled
        else None
        for code, given in enumerate(sets)
    ]
    raw.features = None
    raw.tables = [
        search.features if search else given for search, given in zip(searches, sets, strict=True)
    ]
    return [search for search in searches if search]
