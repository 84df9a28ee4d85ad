"""METIS cuts the whole graph, with nearly all of the weight on the training nodes."""

import numpy as np

from hubwarp.errors import HubwarpError
from hubwarp.graph.csr import Csr

_TRAINING_OUTWEIGHS = 100


def by_metis(csr: Csr, train: np.ndarray, parts: int) -> np.ndarray:
    """Returns the part of each training node. METIS ignores edge directions and the hops."""
    import scipy.sparse

    try:
        import pymetis
    except ImportError:
        raise HubwarpError(
            "partition.method metis needs pymetis; run `pip install pymetis`, or use stream"
        ) from None

    nodes = csr.num_nodes
    edges = (np.ones(csr.num_edges, bool), csr.indices, csr.indptr)
    directed = scipy.sparse.csr_array(edges, (nodes, nodes), copy=True)
    upper = scipy.sparse.triu(directed + directed.T, 1, "csr")
    both = (upper + upper.T).tocsr()
    weights = np.ones(nodes, np.int64)
    weights[train] = -(-_TRAINING_OUTWEIGHS * nodes // len(train))
    adjacency = pymetis.CSRAdjacency(both.indptr.astype(np.int64), both.indices.astype(np.int64))
    options = pymetis.Options(seed=0, ufactor=10)  # A part may be up to 1% above an even share.
    owners = pymetis.part_graph(parts, adjacency, vweights=weights, options=options)[1]
    return np.asarray(owners, np.int32)[train]
