"""This module reads a table of features, with a row for each node and a column for each feature."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from hubwarp.config.tables import FeatureFile
from hubwarp.data.columns.encoders import CODED_KINDS, NUMBER_KINDS, Number
from hubwarp.data.formats.paths import model_folder
from hubwarp.data.formats.tables.listing import id_column, read_listing
from hubwarp.data.formats.tables.matrices import FeatureRows
from hubwarp.data.formats.tables.numbers import Cells, Numbers
from hubwarp.data.formats.tables.splits import own_split
from hubwarp.data.formats.tables.table import RowBatch, Table
from hubwarp.errors import HubwarpError, within
from hubwarp.progress import log
from hubwarp.store.encoding import Encoding, Reading


def read_feature_table(
    table: Table, spec: FeatureFile, key: str, held: list[int], trained: Encoding | None
) -> FeatureRows:
    """Reads a table's ids and categories at once, and its numbers only when they are asked for.

    `held` lists the columns that hold the labels and the split.
    """
    split_columns = [] if trained else own_split(table, table.others(*held))
    held = [*held, *split_columns]
    given_kinds = table.columns_of_a_kind(spec, key)
    id_at, chosen = _choose_columns(table, spec, key, list(given_kinds), held, trained)
    rows = read_columns(
        table, id_at, chosen, given_kinds, spec.missing, key, trained, spec.text_model
    )
    ids = "no ids" if id_at is None else f"ids in '{rows.reading.id}'"
    log.info("%s: %s; features %s", table.path, ids, table.listed(chosen))
    if unused := table.others(id_at, *chosen, *held):
        log.info("%s: columns that are not used: %s", table.path, table.listed(unused))
    return replace(rows, split_columns=split_columns)


def read_columns(
    table: Table,
    id_at: int | None,
    chosen: list[int],
    given_kinds: Mapping[int, str],
    missing: str | None,
    key: str,
    trained: Encoding | None,
    text_model: str | None = None,
) -> FeatureRows:
    """Reads the `chosen` columns as features, of the kinds that are given or were trained on."""
    names = dict(zip(chosen, _names(table, chosen, trained), strict=True))
    kinds = {names[at]: given_kinds[at] for at in chosen if at in given_kinds}
    if trained:
        kinds = dict.fromkeys(trained.categories, "categorical") | trained.reading.kinds

    coded = []
    encoders = {}
    for at, name in names.items():
        kind = kinds.get(name, "number")
        if kind in CODED_KINDS:
            coded.append(at)
        elif trained:
            encoders[at] = NUMBER_KINDS[kind](trained.reading.vectors.get(name))
        else:
            encoders[at] = NUMBER_KINDS[kind]()
            encoders[at].fit(_cells_of(table, at, key))
    texts = [at for at in coded if kinds[names[at]] == "text"]
    listing = read_listing(table, id_at, coded, texts=texts)
    reading = Reading(
        id=None if id_at is None else table.names[id_at],
        named=table.named,
        places=chosen,
        cells=len(table.names),
        kinds=kinds,
        date_format=table.dialect.date_format,
        vectors={names[at]: each.length for at, each in encoders.items() if each.length},
    )
    if text_model and texts:
        with within(f"{key}.text_model"):
            model = str(model_folder(text_model) or text_model)
        reading = reading.model_copy(update={"text_model": model})
    elif text_model:
        log.warning("`%s.text_model` is not used, since `%s.text` lists no column", key, key)
    origins = [at for at, each in encoders.items() for _ in range(each.length or 1)]
    parser = Numbers(table, origins, key, gaps=bool(missing))
    return FeatureRows(
        table.path,
        listing.ids,
        listing.rows,
        len(origins),
        map(parser.of, _transformed(table, encoders, key)),
        table,
        id_at,
        (),
        list(names.values()),
        {names[at]: column for at, column in zip(coded, listing.columns, strict=True)},
        reading,
    )


def _cells_of(table: Table, at: int, key: str) -> Iterator[Cells]:
    for first, (values,) in table.batches([at]):
        yield Cells(table, at, first, values, key)


def _transformed(table: Table, encoders: Mapping[int, Number], key: str) -> Iterator[RowBatch]:
    """Yields the numeric columns in batches with one number in each cell."""
    for first, given in table.batches(list(encoders)):
        columns = []
        for (at, encoder), values in zip(encoders.items(), given, strict=True):
            columns += encoder.transform(Cells(table, at, first, values, key))
        yield RowBatch(first, columns)


def _choose_columns(
    table: Table,
    spec: FeatureFile,
    key: str,
    of_a_kind: list[int],
    held: list[int],
    trained: Encoding | None,
) -> tuple[int | None, list[int]]:
    """Returns the column of ids, and the columns of features in the store's order."""
    by_name = _by_name(table, trained)
    listed = table.plain_columns(spec, key)
    if leaked := sorted({*listed, *of_a_kind}.intersection(held)):
        raise HubwarpError(
            f"{table.path}: {table.listed(leaked)} would give the labels or the split away; "
            "take it out of the features"
        )
    earlier = trained.reading if trained else Reading()
    if not (listed or table.named or earlier.named) and earlier.cells == len(table.names):
        by_name = earlier.places  # Without a header, the columns' numbers are their names.
    wanted = spec.id
    if wanted is None and by_name and earlier.id and table.find(earlier.id) is not None:
        wanted = earlier.id
    id_at = id_column(table, wanted, f"{key}.id", [*held, *listed, *of_a_kind, *by_name])
    if by_name or listed:
        return id_at, by_name or list(dict.fromkeys([*listed, *of_a_kind]))

    chosen = table.others(id_at, *held)
    if not chosen:
        raise HubwarpError(
            f"{table.path} has no column of features",
            f"add some, set the table's `delimiter`, or remove `{key}` to get structural ones",
            key=f"{key}.delimiter",
        )
    if len(earlier.places) == len(chosen):
        # The trained table's config may have listed the columns in another order than its file.
        chosen = [chosen[rank] for rank in np.argsort(np.argsort(earlier.places))]
    return id_at, chosen


def _by_name(table: Table, trained: Encoding | None) -> list[int]:
    """Returns the columns that a model was trained on, if its table and this one have headers."""
    if not (trained and trained.columns and trained.reading.named and table.named):
        return []
    exact = {name: at for at, name in enumerate(table.names)}
    clear = len(exact) == len(table.names)
    found = [exact[n] if clear and n in exact else table.find(n) for n in trained.columns]
    counts = Counter(found)
    for name, at in zip(trained.columns, found, strict=True):
        if at is None or counts[at] > 1:
            raise HubwarpError(
                f"{table.path} has no column '{name}', which the model was trained on; add it"
            )
    return [at for at in found if at is not None]


def _names(table: Table, chosen: Sequence[int], trained: Encoding | None) -> list[str]:
    own = [table.names[at] or "index" for at in chosen]
    if trained is None:
        if twice := [name for name, count in Counter(own).items() if count > 1]:
            raise HubwarpError(f"{table.path} has two columns named '{twice[0]}'; rename one")
        return own
    if not (table.named and trained.reading.named):
        log.info("%s: the features are matched to the model's by their order", table.path)
    fitted = trained.columns or own
    if len(fitted) != len(own):
        raise HubwarpError(
            f"{table.path} has {len(own):,} columns of features, but the model was trained on "
            f"{len(fitted):,}; give the same features"
        )
    return list(fitted)
