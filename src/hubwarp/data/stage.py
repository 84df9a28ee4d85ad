"""The import stage turns a data set's files into a checked graph store."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path

from hubwarp.config.database import DatabaseTable
from hubwarp.config.dataset import Dataset
from hubwarp.config.sources import DatabaseSource, FileSource, SyntheticSource, TablesSource
from hubwarp.config.splits import TableSplit
from hubwarp.config.tables import FEATURE_KEYS
from hubwarp.data.assemble import Assembled, assemble, check_size, write_static
from hubwarp.data.columns.features import write_fitted, write_like
from hubwarp.data.columns.leak_search import LeakSearch
from hubwarp.data.columns.leaky_columns import (
    HonestColumns,
    LabelLeak,
    handle_leaks,
    honest_columns,
)
from hubwarp.data.events.examples import events_for
from hubwarp.data.events.writing import write_events, write_events_like
from hubwarp.data.formats.layout import source_files, without_paths
from hubwarp.data.formats.reading import opened
from hubwarp.data.pairs import NodesById
from hubwarp.data.raw import RawGraph
from hubwarp.data.report import (
    describe,
    log_events,
    log_import,
    log_unseen_ends,
    warn_of_placeholders,
)
from hubwarp.data.splits.examples import ExamplesById, KnownSplits
from hubwarp.data.splits.targets import Targets, no_targets, of_labels, targets_for
from hubwarp.errors import HubwarpError, suggest, within
from hubwarp.files import sha256, unchanged, user_path
from hubwarp.progress import log
from hubwarp.result_versions import made_by
from hubwarp.store.encoding import Encoding, Reading
from hubwarp.store.identity import new_store, seal
from hubwarp.store.record import (
    MAX_RELATIONS,
    NodeType,
    Relation,
    StoreRecord,
)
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
        hashes = _checked_hashes(files, dataset.hashes)
        with _opened(dataset, folder) as raw:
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
        meta = _record(dataset, raw, targets, written, hashes, folder)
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
            log_unseen_ends(written.edges.csr, targets.links)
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
    if dataset.task == "links" and source.links and (split.per or split.valid_from is not None):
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
        hashes = _checked_hashes(files, {})
        with _opened(dataset, folder, trained) as raw:
            targets = no_targets(raw.num_nodes, trained.examples)
            reuse = partial(write_like, trained=trained)
            _check_types(raw, trained)
            raw = _with_inputs_of(trained, raw)
            edges = partial(write_static, raw, folder, source.directed)
            if trained.events:
                targets = targets._replace(links={})
                edges = partial(write_events_like, raw, trained, folder)
            written = assemble(raw, targets, folder, reuse, edges, featureless=trained.featureless)
        meta = _record(dataset, raw, targets, written, hashes, folder)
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


@contextmanager
def _opened(
    dataset: Dataset, folder: Path, trained: StoreRecord | None = None
) -> Iterator[RawGraph]:
    """Yields the graph while its files are open. An error meanwhile gets the data set's name."""
    source = dataset.source
    has_tables = isinstance(source, TablesSource | DatabaseSource)
    where = dataset.name if has_tables or isinstance(source, SyntheticSource) else source.path
    # An error in a new graph's tables names the file, and the data set has no name of the user's.
    naming = nullcontext() if trained and has_tables else within(where)
    with naming, opened(dataset, folder, trained) as raw:
        check_size(raw.num_nodes)
        yield raw


def _record(
    dataset: Dataset,
    raw: RawGraph,
    targets: Targets,
    written: Assembled,
    hashes: dict[str, str],
    folder: Path,
) -> StoreRecord:
    """Writes the store's record, and returns it."""
    source = dataset.source
    (csr, removed, edge_arrays, events), features = written
    counts, degree = describe(csr, removed)
    types = _node_types(raw, features.encodings)
    relations = [Relation(name="edge", source=0, target=len(types) - 1)]
    distinct = csr.num_edges if source.directed else csr.num_edges // 2
    meta = StoreRecord(
        id="",
        name=dataset.name,
        synthetic=dataset.synthetic or isinstance(source, SyntheticSource),
        nodes=csr.num_nodes,
        edges=csr.num_edges,
        node_types=types,
        relations=list(raw.typing.relations) if raw.typing else relations,
        typed=raw.typing.schema if raw.typing else None,
        directed=source.directed,
        edge_arrays=edge_arrays,
        width=features.width,
        nonzeros=features.nonzeros,
        dtype=source.dtype if features.nonzeros is None else "fp32",
        normalize=source.normalize,
        structural=not any(raw.feature_sets()),
        order="given",
        counts=counts,
        degree=degree,
        reading=Reading.model_validate(raw.reading),
        examples=targets.record if events else targets.with_edges(distinct),
        hashes=hashes,
        **made_by("import"),
    )
    return seal(folder, meta.model_copy(update={"events": events}) if events else meta)


def _node_types(raw: RawGraph, encodings: Sequence[Encoding | None]) -> list[NodeType]:
    """Describes the types. Their columns lie side by side, unless all types share one encoding."""
    types = []
    column = 0
    for (name, nodes), encoding in zip(raw.node_types.items(), cycle(encodings)):
        types.append(NodeType(name=name, nodes=nodes, features=encoding, first_column=column))
        if encoding and len(encodings) > 1:
            column += encoding.width
    return types


def _checked_hashes(files: Mapping[str, Path], expected: Mapping[str, str]) -> dict[str, str]:
    hashes = {name: sha256(path) for name, path in files.items()}
    for name, path in files.items():
        # A config's tables are keyed by their roles, and the catalog's by their file names.
        if expected.get(name, expected.get(path.name, hashes[name])) != hashes[name]:
            raise HubwarpError(
                f"{path} does not have the expected SHA-256. If it is a download, delete it; if "
                "you have just changed it, run again"
            )
    return hashes
