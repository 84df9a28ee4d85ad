"""A user's network, with the face of the built-in one. docs/extending.md gives its signature."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from hubwarp.config.settings import Settings
from hubwarp.errors import HubwarpError
from hubwarp.graph.csr import Csr
from hubwarp.graph.graph import Graph
from hubwarp.ops.scattered import Scattered
from hubwarp.plugins import Plugin
from hubwarp.sampling.blocks import blocks_of
from hubwarp.sampling.draws import CpuSampler


class OwnNetwork(nn.Module):
    num_keys = 0
    """It draws from torch's generator instead."""
    reads_in_weight, collects_first = True, False
    """It may do anything with a block."""

    def __init__(self, plugin: Plugin, settings: Settings, features: int, classes: int) -> None:
        super().__init__()
        self.plugin, model, layers = plugin, settings.model, len(settings.sampler.fanouts)
        self._bf16 = settings.train.precision == "bf16"
        sizes = {"in_channels": features, "out_channels": classes, "num_layers": layers}
        make = plugin.load()
        with plugin.blamed():
            net = make(**sizes, hidden=model.hidden, dropout=model.dropout, **model.options)
        if not isinstance(net, nn.Module):
            raise HubwarpError(f"{plugin} gives a {type(net).__name__}; return a torch.nn.Module")
        self.net = net
        self.widths = self._find_widths(features, layers)
        if self.widths[-1] != classes:
            raise HubwarpError(
                f"the last layer of {plugin} gives {self.widths[-1]} columns; give out_channels "
                f"logits, here {classes}"
            )
        if {each.dtype for each in net.parameters() if each.requires_grad} != {torch.float32}:
            raise HubwarpError(f"{plugin} needs parameters to train, all of them in float32")

    @torch.no_grad()
    def _find_widths(self, features: int, layers: int) -> list[int]:
        """On a ring of three vertices, which also gives lazy layers their shapes."""
        ring = Csr(np.arange(4), np.array([1, 2, 0], np.int32))
        (block,) = blocks_of(
            CpuSampler(ring, ring, 1).draw(np.arange(2), [-1]), torch.device("cpu")
        )
        widths = [features]
        for index in range(layers):
            widths.append(self.eval().layer(index, torch.ones(3, widths[-1]), block).shape[1])
        return widths

    def forward(
        self, rows: Scattered, blocks: Sequence[Graph], keys: Tensor, after_read: Callable[[], None]
    ) -> Tensor:
        x = rows.collect()
        after_read()
        for index, block in enumerate(blocks):
            x = self.layer(index, x, block)
        return x

    def layer(self, index: int, x: Tensor, block: Graph) -> Tensor:
        with (
            self.plugin.blamed(),
            torch.autocast(x.device.type, torch.bfloat16, self._bf16, cache_enabled=False),
        ):
            out = self.net(index, x, block)
        if not isinstance(out, Tensor) or out.dim() != 2 or len(out) != block.num_targets:
            given = list(out.shape) if isinstance(out, Tensor) else f"a {type(out).__name__}"
            raise HubwarpError(
                f"layer {index} of {self.plugin} gives {given} for a block of {block.num_targets} "
                "targets; return a row for each target, which are the first rows of x"
            )
        return out.float()

    def state_dict(self, *_: Any, **__: Any) -> Any:
        """The user's own, so that their class loads `model.pt`."""
        return self.net.state_dict()

    def load_state_dict(self, state_dict: Mapping[str, Any], *_: Any, **__: Any) -> Any:
        return self.net.load_state_dict(state_dict)

    def why_eager(self, rehearse: Callable[[], None]) -> str | None:
        """Why its step cannot be captured. `rehearse` runs one on padded blocks."""
        if not getattr(self.net, "capturable", False):
            return "it does not set `capturable`"
        if any(True for _ in self.net.buffers()):
            return "it has buffers, which padding could change"
        former = torch.cuda.get_sync_debug_mode()
        torch.cuda.set_sync_debug_mode("error")
        try:
            rehearse()
        except HubwarpError as error:
            return str(error).partition("; ")[0]
        finally:
            torch.cuda.set_sync_debug_mode(former)
        return None
