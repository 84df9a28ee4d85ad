"""This batch normalization (Ioffe and Szegedy, 2015) can be replayed in a captured step."""

from typing import Any

import torch
from torch import Tensor, nn

from hubwarp.graph.block import Block
from hubwarp.graph.graph import Graph
from hubwarp.ops.checks import check_matrix
from hubwarp.ops.epilogue import epilogue


class BatchNorm(nn.BatchNorm1d):
    """torch's `BatchNorm1d` over the live rows of a block, so that padding does not count.

    The layer takes the arguments and state dicts of torch's and PyG's batch norms. A batch of fewer
    than two rows is always allowed, and leaves the running statistics alone.

    Shapes:
        x: [targets or sources of the block, in_channels]. Output: the same.
    """

    def __init__(
        self,
        in_channels: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        allow_single_element: bool = False,
    ) -> None:
        super().__init__(in_channels, eps, momentum, affine, track_running_stats)
        self.in_channels = in_channels

    def forward(self, x: Tensor, block: Graph | None = None) -> Tensor:
        """Normalizes `x`. In a model that the workflow trains, `block` defaults to the layer's."""
        check_matrix(x)
        if x.shape[1] != self.num_features:
            raise ValueError(f"x has {x.shape[1]} columns, but the norm has {self.num_features}")
        if self.training and not self.track_running_stats and self.running_mean is not None:
            raise NotImplementedError(
                "hubwarp's BatchNorm cannot stop tracking once it is made; set its momentum to 0 "
                "instead, which keeps the running statistics as they are"
            )
        for held in (self.weight, self.running_mean):
            if held is not None and (held.device, held.dtype) != (x.device, torch.float32):
                raise ValueError(f"the norm must be in float32 and, as x is, on {x.device}")
        live = block.live_rows(x) if isinstance(block, Block) else None
        # `disable` is not used as a decorator, which would import the compiler for everyone.
        compiles = torch.compiler.is_compiling() and not torch.compiler.is_exporting()
        normed = torch.compiler.disable(epilogue) if compiles else epilogue
        return normed(x, norm=self, live=live)

    def _load_from_state_dict(self, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        pyg_prefix = f"{prefix}module."
        for name in [name for name in state if name.startswith(pyg_prefix)]:
            state[prefix + name.removeprefix(pyg_prefix)] = state.pop(name)
        super()._load_from_state_dict(state, prefix, *rest)
