"""Label propagation spreads the training nodes' targets along the edges."""

import numpy as np
import scipy.sparse

_HOPS = 20
_SPREAD = 0.9
_VALUES_AT_ONCE = 2**27


def propagated(
    average: scipy.sparse.csr_array,
    train: np.ndarray,
    targets: np.ndarray,
    asked: np.ndarray,
    prior: np.ndarray,
) -> np.ndarray:
    """Averages the `train` nodes' targets, weighted by how often random walks reach each.

    The result has a row for each `asked` node. A node whose walks reach no label gets the `prior`.
    """
    known = ~np.isnan(targets)
    totals = _spread(average, train, np.nan_to_num(targets), asked)
    weights = _spread(average, train, known[:, :1] if known.all() else known, asked)
    return np.divide(totals, weights, out=np.tile(prior, (len(asked), 1)), where=weights > 0)


def _spread(
    average: scipy.sparse.csr_array, train: np.ndarray, values: np.ndarray, asked: np.ndarray
) -> np.ndarray:
    """Spreads a few columns at a time, which bounds the memory on a large graph."""
    nodes = average.shape[0]
    step = max(1, _VALUES_AT_ONCE // nodes)
    parts = []
    for given in np.hsplit(values, range(step, values.shape[1], step)):
        spread = np.zeros((nodes, given.shape[1]), np.float32)
        spread[train] = given
        for _ in range(_HOPS):
            spread = average @ spread
            spread *= _SPREAD
            spread[train] += (1 - _SPREAD) * given
        parts.append(spread[asked])
    return np.hstack(parts)
