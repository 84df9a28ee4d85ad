"""For a link model, `hubwarp predict` writes these tables of scored pairs or recommendations."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from hubwarp.config.tables import PairFile
from hubwarp.data.formats.layout import table_parts
from hubwarp.data.pairs import NodesById, PairTable
from hubwarp.errors import HubwarpError
from hubwarp.progress import progress
from hubwarp.store.arrays import row_blocks
from hubwarp.store.record import HELD_OUT
from hubwarp.store.store import GraphStore
from hubwarp.tasks.links import Links, scored_pairs
from hubwarp.tasks.scorers import Scorer


def read_pairs(path: Path, store: GraphStore, ends: list[NodesById]) -> np.ndarray:
    try:
        spec = PairFile(path=str(path))
        table = PairTable(table_parts(spec.path), spec, store.meta.reading, ends)
    except HubwarpError as error:
        if error.keys:  # A table of pairs to score has no keys.
            fix = "give --pairs a CSV file with the columns source and target"
            raise HubwarpError(error.cause, fix) from None
        raise
    return table.nodes(ends, fix="remove the row")


def pair_tables(store: GraphStore, pairs: np.ndarray, scorer: Scorer) -> Iterator[pa.Table]:
    blocks = (pairs[block] for block in row_blocks(len(pairs), 256))
    return (scored_pairs(store, block, scorer.pairs(block)) for block in blocks)


def top_tables(
    store: GraphStore, task: Links, scorer: Scorer, nodes: np.ndarray, count: int
) -> Iterator[pa.Table]:
    """Yields the best targets that no split links with each source among `nodes`, by source id."""
    sources = nodes[store.node_types[nodes] == store.meta.relation.source]
    if len(sources) == 0:
        raise HubwarpError("the nodes are all targets; name some of the sources")
    sources = sources[np.argsort(store.ids[sources])]
    ranking = task.ranking(scorer, without=("train", "unused", *HELD_OUT))
    ids = store.ids
    id_type = pa.int64() if ids.dtype.kind == "i" else pa.string()
    with progress("recommend", None, "rows") as advance:
        for block in ranking.recommend(sources, count):
            columns = {
                "source": pa.array(ids[block.sources], id_type),
                "rank": block.ranks,
                "target": pa.array(ids[block.targets], id_type),
                "score": block.scores,
            }
            yield pa.table(columns)
            advance(len(block.ranks))
