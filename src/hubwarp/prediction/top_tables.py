"""`hubwarp predict --top` recommends targets to sources."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from hubwarp.data.attaching import has_feature_table
from hubwarp.errors import HubwarpError
from hubwarp.graph.csr import Csr
from hubwarp.prediction.graphs import AskedGraph
from hubwarp.progress import progress
from hubwarp.store.negatives import Candidates
from hubwarp.store.record import HELD_OUT
from hubwarp.tasks.links import Links
from hubwarp.tasks.ranking import Ranking
from hubwarp.tasks.scorers import Scorer
from hubwarp.tasks.training_events import NO_PAST


def top_tables(
    graph: AskedGraph, nodes: np.ndarray, count: int, cutoff: float
) -> Iterator[pa.Table]:
    """Yields the best targets of each source among the sorted `nodes`, by source id."""
    task = graph.task
    assert isinstance(task, Links)
    sources = nodes[graph.types_of(nodes) == graph.meta.relation.source]
    if len(sources) == 0:
        raise HubwarpError("the nodes are all targets; name some of the sources")
    candidates = _candidates(graph, cutoff)
    ranking = Ranking(
        _scorer(graph, task, sources, candidates, cutoff),
        Candidates(candidates, include_sources=False),
        _left_out(graph, task, sources, candidates, cutoff),
    )
    ids = graph.names_of(sources).ids
    id_type = pa.int64() if ids.dtype.kind == "i" else pa.string()
    with progress("recommend", None, "rows") as advance:
        for block in ranking.recommend(sources[np.argsort(ids)], count):
            columns = {
                "source": pa.array(graph.names_of(block.sources).ids, id_type),
                "rank": block.ranks,
                "target": pa.array(graph.names_of(block.targets).ids, id_type),
                "score": block.scores,
            }
            yield pa.table(columns)
            advance(len(block.ranks))


def _candidates(graph: AskedGraph, cutoff: float) -> np.ndarray:
    """Returns the targets that exist by the cutoff. One that only events name begins with them."""
    code = graph.meta.relation.target
    nodes = np.arange(graph.size, dtype=np.int32)
    nodes = nodes[graph.types_of(nodes) == code]
    if cutoff > graph.last_time or has_feature_table(graph.meta, code):
        return nodes
    return nodes[graph.has_past(nodes, cutoff)]


def _scorer(
    graph: AskedGraph, task: Links, sources: np.ndarray, candidates: np.ndarray, cutoff: float
) -> Scorer:
    if graph.settings.model.targets_read_links:
        nodes = np.union1d(sources, candidates)
        return task.scorer(nodes, graph.of_nodes(nodes, cutoff).outputs)
    towers = [graph.of_nodes(sources, cutoff), graph.of_nodes(candidates, NO_PAST)]
    outputs = np.concatenate([each.outputs for each in towers])
    return task.scorer(np.concatenate([sources, candidates]), outputs, sources=len(sources))


def _left_out(
    graph: AskedGraph, task: Links, sources: np.ndarray, candidates: np.ndarray, cutoff: float
) -> list[Csr]:
    """Returns graphs whose rows list the candidates that a source is not recommended."""
    meta = graph.meta
    stored = []
    pairs = [np.column_stack([sources, sources])]
    if not meta.events:
        for split in ("train", "unused", *HELD_OUT):
            links = task.examples.by_source(split)
            indptr = np.pad(links.indptr, (0, graph.size - meta.nodes), "edge")
            stored.append(Csr(indptr, links.indices))
        pairs.append(graph.added_edges)
        if not meta.directed:
            pairs.append(graph.added_edges[:, ::-1])
    elif not meta.examples.repeats:
        history = graph.history_of(sources)
        is_known = history.leads_out & (history.times < cutoff)
        pairs.append(np.column_stack([sources[history.rows[is_known]], history.others[is_known]]))
    ends = np.concatenate(pairs)
    ends = ends[np.isin(ends[:, 1], candidates, kind="table")]
    return [*stored, Csr.of_edges(ends[:, 1], ends[:, 0], graph.size)]
