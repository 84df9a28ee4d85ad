"""The facebook graph's layout (Rozemberczki et al. 2019). Its files are pinned by their hashes."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from hubwarp.datasets.raw import RawGraph
from hubwarp.graph.arrays import row_blocks


def read_musae(files: Mapping[str, Path]) -> RawGraph:
    edges = pd.read_csv(files["facebook_edges.csv"]).to_numpy().T
    labels = pd.read_csv(files["facebook_target.csv"]).sort_values("id")["page_type"].to_numpy(str)
    present = json.loads(files["facebook.json"].read_bytes())
    width = 1 + max(max(columns, default=0) for columns in present.values())

    def features() -> Iterator[np.ndarray]:
        for block in row_blocks(len(labels), 4 * width):
            rows = np.zeros((block.stop - block.start, width), np.float32)
            for row, node in zip(rows, range(block.start, block.stop), strict=True):
                row[present[str(node)]] = 1
            yield rows

    return RawGraph([edges], features(), width, labels)
