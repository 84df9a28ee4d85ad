"""Hooks scale the sampled sums of PyG's layers in a user's model up to whole sums.

hubwarp's own layers estimate the whole sum in the same way.

When all nodes have the same features, a layer gives the same result on a sample of the neighbours
as on all of them, unless it sums the sample unscaled. PyG marks a sum by `aggr`, but attention has
the same `aggr`, so a trial tells the two apart.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hubwarp.graph.block import Block
from hubwarp.graph.csr import Csr
from hubwarp.models.model import Model
from hubwarp.ops.scattered import as_dense
from hubwarp.sampling.blocks import blocks_of
from hubwarp.sampling.draws import CpuSampler

_TOLERANCE = 0.02  # This is above the rounding error of bf16.


def trial_block(fanout: int, *, weighted: bool, targets: int = 2) -> Block:
    """Returns a block whose targets are some corners of a triangle, with all three as sources."""
    weights = np.ones(6, np.float32) if weighted else None
    triangle = Csr(np.arange(0, 7, 2), np.array([1, 2, 0, 2, 0, 1], np.int32), weights)
    sampler = CpuSampler(triangle, triangle, threads=1)
    draws = (sampler.draw(np.arange(targets), [fanout], (attempt,)) for attempt in range(64))
    return blocks_of(next(each for each in draws if len(each.nodes) == 3), torch.device("cpu"))[0]


class _SumWatch:
    """A hook that scales a PyG layer's aggregation, once a trial has shown it to be a sum."""

    def __init__(self, current_block: Callable[[], Block | None]) -> None:
        self._current_block = current_block
        self._is_sum = False
        self.of_whole: list[Tensor] | None = None
        """During a trial, the results on all neighbours, to compare with those on the sample."""

    def __call__(self, layer: nn.Module, inputs: Any, out: Any) -> Tensor | None:
        block = self._current_block()
        if not isinstance(block, Block):  # A whole graph's sums are exact.
            return None
        if not isinstance(out, Tensor) or len(out) < block.num_targets:
            return None
        # A layer that is given one tensor, and not a pair, returns a row for each source.
        scale = nn.functional.pad(block.whole_over_drawn(), (0, len(out) - block.num_targets))
        scale = scale.view(-1, *[1] * (out.dim() - 1)).to(out.dtype)
        if self.of_whole is not None:
            if block.num_edges == block.whole_degree.sum():
                self.of_whole.append(out.clone())
            elif self.of_whole:
                whole = self.of_whole.pop(0)
                self._is_sum |= _same(out * scale, whole) and not _same(out, whole)
        return out * scale if self._is_sum else None


@torch.no_grad()
def estimate_whole_sums(
    model: Model, current_block: Callable[[], Block | None], *, weighted: bool
) -> list[int]:
    """Hooks the summing PyG layers of a model, which must be in evaluation mode.

    Returns the indices of the layers whose results on a sample still differ from the whole.
    """
    watches = []
    differing = []
    for module in model.modules():
        if register := getattr(module, "register_aggregate_forward_hook", None):
            watch = _SumWatch(current_block)
            watches.append(watch)
            register(watch)
    generator = torch.Generator().manual_seed(0)
    for index, width in enumerate(model.widths[:-1]):
        x = torch.rand(width, generator=generator).repeat(3, 1)
        for watch in watches:
            watch.of_whole = []
        blocks = (trial_block(fanout, weighted=weighted) for fanout in (-1, 1))
        whole, sampled = (as_dense(model.layer(index, x.clone(), block)) for block in blocks)
        if not _same(sampled, whole):
            differing.append(index)
    for watch in watches:
        watch.of_whole = None
    return differing


def _same(found: Tensor, expected: Tensor) -> bool:
    return bool((found - expected).norm() <= _TOLERANCE * expected.norm())
