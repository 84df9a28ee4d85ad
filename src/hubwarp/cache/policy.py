"""Which rows a rank caches."""

import numpy as np

from hubwarp.partition.parts import StoredPart


def by_degree(part: StoredPart, rows: int) -> np.ndarray:
    """PaGraph's choice: the vertices of the highest out-degree inside the part, ascending.

    Ties go to vertices that the part holds, and then to the lower id, which in a reordered store
    is the higher out-degree in the whole graph.
    """
    score = 2 * part.csr.out_degree()
    score[part.nodes] += 1
    return np.sort(np.argsort(-score, kind="stable")[:rows])
