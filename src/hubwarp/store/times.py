"""This module turns a store's times into the user's."""

import numpy as np
import pyarrow as pa

from hubwarp.store.record import StoreRecord


def time_column(times: np.ndarray, meta: StoreRecord) -> pa.Array:
    return pa.array(times)
