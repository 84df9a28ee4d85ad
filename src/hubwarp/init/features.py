"""This module suggests the columns of the nodes' features, their kinds and their scaling."""

from collections.abc import Mapping, Sequence

import numpy as np

from hubwarp.config.tables import FEATURE_KEYS, FEATURE_KINDS, FeatureFile
from hubwarp.data.formats.paths import table_parts
from hubwarp.data.formats.tables.kinds import kind_of
from hubwarp.data.formats.tables.splits import own_split
from hubwarp.data.formats.tables.table import Table
from hubwarp.data.formats.tables.typed import mapped_array
from hubwarp.init.columns import USABLE, content_of, is_same_file, sample_of
from hubwarp.init.draft import Draft

_SAMPLED_ROWS = 1000


def survey_features(
    draft: Draft, tables: Mapping[str, Table], ids: Mapping[str, int | None], labels: Sequence[int]
) -> None:
    """Suggests the keys of each file of features, and `normalize`.

    `tables` and `ids` have the open tables and their columns of ids, by key. `labels` are the
    columns of labels in the table `labels`.
    """
    samples: list[np.ndarray | None] = []
    for key in filter(draft.table, FEATURE_KEYS):
        if key in tables:
            withheld = withheld_columns(draft, tables[key], tables.get("labels"), labels)
            samples.append(_survey_table(draft, key, tables[key], ids[key], withheld))
        else:
            paths = table_parts(draft.values[f"{key}.path"])
            is_dense = kind_of(paths) == "npy"  # The other matrices are sparse.
            samples.append(mapped_array(paths[0])[:_SAMPLED_ROWS] if is_dense else np.zeros(1))
    if not any(map(draft.table, FEATURE_KEYS)):
        draft.notes["features"].insert(0, "none, so a model reads only the structure")
    draft.suggest_normalize(samples)


def withheld_columns(
    draft: Draft, features: Table, labels: Table | None, columns: Sequence[int]
) -> list[int]:
    """Returns the features' columns that hold the split, or the labels or their times.

    The table `labels` has the labels in its `columns`.
    """
    taken = own_split(features, features.others())
    if labels is None:
        return taken
    if time := draft.values.get("labels.time"):
        columns = [*columns, labels.require(time, "labels.time")]
    if is_same_file(features, labels):
        return [*columns, *taken]
    named = {labels.names[at] for at in columns if not labels.names[at].isdigit()}
    return [*(at for at, name in enumerate(features.names) if name in named), *taken]


def _survey_table(
    draft: Draft, key: str, table: Table, id_at: int | None, withheld: Sequence[int]
) -> np.ndarray | None:
    """Suggests the keys of one table of features, and returns a sample of its numbers.

    The result is None if no column is usable, or if the features need scaling in any case.
    """
    spec = FeatureFile.parse(draft.table(key), key)
    listed = table.plain_columns(spec, key)
    contents = {at: content_of(table, at) for at in listed or table.others(id_at, *withheld)}
    contents |= table.columns_of_a_kind(spec, key)
    usable = sorted(at for at, content in contents.items() if content in USABLE)
    if not listed:
        draft.leave_out_unusable(key, table, contents)
        if not usable:
            draft.move(key, None)
            draft.notes[key].append(f"{table.path} has no column to learn from")
            return None
    if len(usable) < len(table.others(id_at)):
        draft.suggest(f"{key}.columns", [table.name_for(at) for at in usable])
    for kind in FEATURE_KINDS:
        if chosen := [table.name_for(at) for at in usable if contents[at] == kind]:
            draft.suggest(f"{key}.{kind}", chosen)
    if "text" in contents.values() and not spec.text_model:
        draft.notes[f"{key}.text"].append("as n-grams; `text_model` can name a language model")
    draft.usable[key] = [table.name_for(at) for at in usable]
    numeric = [at for at in usable if contents[at] in ("numbers", "vectors")]
    return None if "dates" in contents.values() else sample_of(table, numeric)
