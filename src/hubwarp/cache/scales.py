"""This module fits the scales of a `Quantizer` to the columns of a matrix of features.

A column's 256 values span its whole range, unless that would spend most of them on a few outliers.
"""

import numpy as np
import torch
from torch import Tensor

from hubwarp.store.arrays import row_blocks, rows_per_block

# An outlier lies this many times as far from the median as all but this share of a column's values.
_OUTLIER_DISTANCES = 4
_OUTLYING_SHARE = 0.01
# A finer step than this share of a column's largest value could not be decoded exactly in float32.
_FINEST_SHARE = 2.0**-22
_FINEST_STEP = 2.0**-60


def fit_scales(features: np.ndarray, nodes: np.ndarray) -> Tensor:
    """Returns the steps and centres, as float32 [2, width], that suit the rows of these nodes."""
    row_bytes = 4 * features.shape[1]
    ends = [
        torch.stack(torch.from_numpy(features[nodes[block]]).aminmax(dim=0))
        for block in row_blocks(len(nodes), row_bytes)
    ]
    low, high = torch.cat(ends).double().aminmax(dim=0)

    count = min(len(nodes), rows_per_block(row_bytes))
    sample = nodes[np.random.default_rng(0).choice(len(nodes), count, replace=False)]
    median, reach = _median_and_reach(torch.from_numpy(features[sample]).double())
    low = low.maximum(median - reach)
    high = high.minimum(median + reach)

    finest = (low.abs().maximum(high.abs()) * _FINEST_SHARE).clamp(min=_FINEST_STEP)
    step = ((high - low) / 255).maximum(finest).log2().ceil().exp2()
    centre = ((low + high) / 2 / step).ceil() * step
    return torch.stack([step, centre]).float()


def _median_and_reach(sample: Tensor) -> tuple[Tensor, Tensor]:
    """Returns each column's median, and the distance from the median at which outliers begin.

    Values that equal the median do not count, or the ones of a rare category would be outliers.
    """
    median = sample.median(dim=0).values
    distances = (sample - median).abs()
    distances[distances == 0] = torch.nan
    usual = distances.nanquantile(1 - _OUTLYING_SHARE, dim=0, interpolation="lower")
    return median, (_OUTLIER_DISTANCES * usual).nan_to_num(torch.inf)
