"""This module fits the scales of a `Quantizer` to the columns of a matrix of features.

A column's 256 values span its whole range, unless that would spend most of them on reaching a few
outliers, or a placeholder such as -9999.
"""

import numpy as np
import torch
from torch import Tensor

from hubwarp.progress import log
from hubwarp.runtime.threads import map_ahead
from hubwarp.store.arrays import row_blocks, rows_per_block

_STEPS = 255
_MOST_SAMPLED = 2**14
# An outlier lies this many times as far from the median as all but this share of a column's values.
_OUTLIER_DISTANCES = 4
_OUTLYING_SHARE = 0.01
# If a sample shows too few values for that, only their median distance is kept from becoming zero.
_FEWEST_VALUES = 100
_MEDIAN_DISTANCES = 128
# A placeholder lies this many times as far from all other values as those lie apart. It is moved
# closer, but stays far enough for a network to notice, whatever the other values' scale.
_PLACEHOLDER_DISTANCES = 8
_NOTICEABLE = 8
# A finer step than this share of a column's largest value could not be decoded exactly in float32.
_FINEST_SHARE = 2.0**-22
_FINEST_STEP = 2.0**-60


def fit_scales(features: np.ndarray, nodes: np.ndarray) -> Tensor:
    """Returns the steps and centres, as float32 [2, width], that suit the rows of these nodes."""
    row_bytes = 4 * features.shape[1]
    blocks = map_ahead(lambda at: features[nodes[at]], row_blocks(len(nodes), row_bytes), threads=4)
    # On a tall matrix, `aminmax` takes ten times as long as these two.
    ends = [end for rows in map(torch.from_numpy, blocks) for end in (rows.amin(0), rows.amax(0))]
    least, most = torch.stack(ends).double().aminmax(dim=0)
    count = min(len(nodes), rows_per_block(row_bytes), _MOST_SAMPLED)
    chosen = nodes[np.random.default_rng(0).choice(len(nodes), count, replace=False)]
    sample = torch.from_numpy(features[chosen]).double()

    low, high = _usual_range(sample, least, most)
    is_whole = (torch.vstack([sample, least, most]).frac() == 0).all(dim=0)
    fits_exactly = is_whole & (most - least <= _STEPS)
    low = least.where(fits_exactly, low)
    high = most.where(fits_exactly, high)

    finest = (low.abs().maximum(high.abs()) * _FINEST_SHARE).clamp(min=_FINEST_STEP)
    step = ((high - low) / _STEPS).maximum(finest).log2().ceil().exp2()
    centre = ((low + high) / 2 / step).ceil() * step
    _warn_of_coarse_columns(sample, step.where(~is_whole | (step > 1), 0))
    return torch.stack([step, centre]).float()


def _usual_range(sample: Tensor, least: Tensor, most: Tensor) -> tuple[Tensor, Tensor]:
    """Narrows each column's range, so that it leaves out the outliers and any placeholder."""
    median = sample.median(dim=0).values
    distances = (sample - median).abs()
    # Values that equal the median do not count, or the ones of a rare category would be outliers.
    is_known = distances.count_nonzero(dim=0) >= _FEWEST_VALUES
    distances[distances == 0] = torch.nan
    reach = torch.where(
        is_known,
        _OUTLIER_DISTANCES * distances.nanquantile(1 - _OUTLYING_SHARE, 0, interpolation="higher"),
        _MEDIAN_DISTANCES * distances.nanmedian(dim=0).values,
    ).nan_to_num(torch.inf)
    low = least.maximum(median - reach)
    high = most.minimum(median + reach)
    inside = sample.clamp(low, high)
    return (
        _past_placeholder(inside, low, high).where(is_known, low),
        (-_past_placeholder(-inside, -high, -low)).where(is_known, high),
    )


def _past_placeholder(sample: Tensor, low: Tensor, high: Tensor) -> Tensor:
    """Returns `low`, or a higher end where the lowest value lies far below all the others."""
    second = sample.where(sample > low, high).amin(dim=0)
    gap = (_PLACEHOLDER_DISTANCES * (high - second)).clamp(min=_NOTICEABLE)
    return low.maximum(second - gap).where(second < high, low)


def _warn_of_coarse_columns(sample: Tensor, step: Tensor) -> None:
    """Warns of columns whose middle half varies noticeably, but spans only a few steps."""
    spread = sample.quantile(sample.new_tensor([0.25, 0.75]), dim=0).diff(dim=0)[0]
    coarse = ((spread > 1 / _NOTICEABLE) & (spread < 4 * step)).nonzero()[:, 0]
    if len(coarse):
        log.warning(
            "train.storage: int8 rounds %d of the features' columns coarsely, such as column %d, "
            "whose middle half spans %.3g in steps of %.3g; take their logarithms, or choose fp16",
            *(len(coarse), coarse[0], spread[coarse[0]], step[coarse[0]]),
        )
