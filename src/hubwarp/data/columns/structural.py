"""A graph without features gets a local degree profile (Cai and Wang 2018), in logarithms."""

from collections.abc import Iterator

import numpy as np

from hubwarp.graph.csr import Csr, offsets
from hubwarp.store.arrays import uneven_blocks

STRUCTURAL = ("in_degree", "out_degree", "source_min", "source_max", "source_mean", "source_std")
"""The names of the columns. The first two are a node's own log(1 + degree), and the other four are
statistics of its sources' log(1 + out-degree)."""


def structural_features(csr: Csr) -> Iterator[np.ndarray]:
    """Yields the features in blocks of rows. A node without sources has 0 for each statistic."""
    log_out = np.log1p(csr.out_degree())
    # A node counts as one more edge, which bounds a block of nodes that have no edges.
    for rows in uneven_blocks(offsets(csr.in_degree() + 1), 64):
        bounds = csr.indptr[rows.start : rows.stop + 1]
        of_sources = log_out[csr.indices[bounds[0] : bounds[-1]]]
        yield degree_profiles(np.diff(bounds), log_out[rows], of_sources)


def degree_profiles(sizes: np.ndarray, own: np.ndarray, of_sources: np.ndarray) -> np.ndarray:
    """Returns the `STRUCTURAL` columns of some nodes.

    `sizes` holds the nodes' in-degrees, and `own` holds their log(1 + out-degree). `of_sources`
    holds the log(1 + out-degree) of each node's sources, node after node.
    """
    rows = np.zeros((len(sizes), len(STRUCTURAL)), np.float32)
    rows[:, 0] = np.log1p(sizes)
    rows[:, 1] = own
    filled = sizes > 0
    if filled.any():
        rows[filled, 2:] = _statistics(of_sources, sizes[filled])
    return rows


def _statistics(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Returns the minimum, maximum, mean and deviation of consecutive runs of `sizes` values."""
    starts = np.cumsum(sizes) - sizes
    least, most = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
    mean = np.add.reduceat(values, starts) / sizes
    squares = np.add.reduceat(np.square(values - np.repeat(mean, sizes)), starts)
    # Rounding must leave no spread among equal values, or standardizing would magnify it.
    return np.stack([least, most, mean, np.sqrt(squares / sizes) * (least < most)], axis=1)
