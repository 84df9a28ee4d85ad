"""What a partition costs, from the sizes of its parts."""

from collections.abc import Mapping, Sequence

from hubwarp.graph.csr import Csr


def statistics_of(csr: Csr, parts: Sequence[Mapping[str, int]]) -> dict[str, float]:
    """Each part gives its `train`, `nodes` and `edges`. docs/formats.md explains the results."""
    train, nodes, edges = ([part[key] for part in parts] for key in ("train", "nodes", "edges"))
    return {
        "balance": max(train) * len(parts) / sum(train) if sum(train) else 1.0,
        "copies_per_vertex": sum(nodes) / csr.num_nodes,
        "vertices_pruned": 1 - sum(nodes) / (len(parts) * csr.num_nodes),
        "edges_pruned": 1 - sum(edges) / (len(parts) * csr.num_edges) if csr.num_edges else 0.0,
    }
