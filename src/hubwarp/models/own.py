"""`OwnModel` wraps a user's network as a `Model`. docs/extending.md gives the signature."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor, nn

from hubwarp.config.settings import Settings
from hubwarp.errors import HubwarpError
from hubwarp.graph.block import Block
from hubwarp.models.model import Model, Needs
from hubwarp.models.sampled_sums import estimate_whole_sums, trial_block
from hubwarp.nn import BatchNorm, GINConv
from hubwarp.ops.scattered import Matrix
from hubwarp.plugins import Plugin
from hubwarp.progress import log

_KEY_PREFIX = "hubwarp."
_SIGNATURE = """write it for one layer, as in
    def forward(self, layer, x, block):
        x = self.convs[layer](x, block)  # PyG's: ((x, x[:block.num_targets]), block.edge_index)
        return x if layer == len(self.convs) - 1 else x.relu()"""


class OwnModel(Model):
    """Calls the user's `forward(layer, x, block)`, and holds it to the built-in network's rules."""

    def __init__(
        self, plugin: Plugin, settings: Settings, features: int, outputs: int, *, weighted: bool
    ) -> None:
        super().__init__(settings)
        self._plugin = plugin
        model = settings.model
        layers = len(settings.fanouts)
        make = plugin.load()
        _check_signature(plugin, getattr(make, "forward", None), bound=False)
        with plugin.blamed():
            net = make(
                in_channels=features,
                out_channels=outputs,
                num_layers=layers,
                hidden=model.hidden,
                dropout=model.dropout,
                **model.options,
            )
        if not isinstance(net, nn.Module):
            raise HubwarpError(f"{plugin} gives a {type(net).__name__}; return a torch.nn.Module")
        _check_signature(plugin, net.forward, bound=True)
        self.net = net
        self.needs = Needs(transposed_hops=layers, edge_rows=not getattr(net, "capturable", False))
        self._block: Block | None = None
        for module in net.modules():
            if isinstance(module, BatchNorm):
                module.register_forward_pre_hook(self._with_block, with_kwargs=True)

        self.widths = [features]
        with torch.no_grad():  # This also gives lazy layers their shapes.
            for index in range(layers):
                x = torch.ones(3, self.widths[-1])
                block = trial_block(-1, weighted=weighted)
                self.widths.append(self.eval().layer(index, x, block).shape[1])
        if self.widths[-1] != outputs:
            raise HubwarpError(
                f"the last layer of {plugin} gives {self.widths[-1]} columns; give out_channels "
                f"logits, here {outputs}"
            )
        if {each.dtype for each in net.parameters() if each.requires_grad} != {torch.float32}:
            raise HubwarpError(f"{plugin} needs parameters to train, all of them in float32")
        if max(settings.fanouts) > 0:
            for index in estimate_whole_sums(self, lambda: self._block, weighted=weighted):
                log.warning(
                    "layer %d of %s gives other values on a sample than on all of the same "
                    "neighbours, so evaluation will differ from training; multiply a sum by "
                    "block.sum_scale()[:, None], use hubwarp's layers, or set "
                    "sampler.fanouts to -1",
                    index,
                    plugin,
                )

    def layer(self, index: int, x: Matrix, block: Block, keys: Tensor | None = None) -> Tensor:
        x = x if isinstance(x, Tensor) else x.collect(torch.float32)
        self._block = block
        try:
            with self.blamed(), self.autocast(x):
                out = self.net(index, x, block)
        finally:
            self._block = None
        if not isinstance(out, Tensor) or out.dim() != 2 or out.shape[0] != block.num_targets:
            given = list(out.shape) if isinstance(out, Tensor) else f"a {type(out).__name__}"
            raise HubwarpError(
                f"layer {index} of {self._plugin} gives {given} for a block of {block.num_targets} "
                "targets",
                "return a row for each target, which are the first rows of x",
            )
        return self.with_counts(index, out.float(), block)

    def _with_block(
        self, norm: nn.Module, arguments: tuple[Any, ...], keywords: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        if len(arguments) > 1:
            return arguments, keywords
        return arguments, {"block": self._block} | keywords

    def state_dict(self, *_: Any, **__: Any) -> Any:
        """Returns the user's state dict, so that the user's class can load `model.pt`.

        Any tensors that hubwarp added have keys that begin with `hubwarp.`.
        """
        state = self.net.state_dict()
        state.update((_KEY_PREFIX + name, each.data) for name, each in self._added())
        return state

    def load_state_dict(self, state_dict: Mapping[str, Any], *_: Any, **__: Any) -> Any:
        net_state = dict(state_dict)
        for name, parameter in self._added():
            parameter.data.copy_(net_state.pop(_KEY_PREFIX + name).view(parameter.shape))
        return self.net.load_state_dict(
            net_state if len(net_state) < len(state_dict) else state_dict
        )

    def _added(self) -> list[tuple[str, Tensor]]:
        """Returns the names and tensors of the embedding, the counts and the decoder."""
        named = [*self.named_parameters(), *self.named_buffers()]
        return [
            (name, tensor) for name, tensor in named if not name.startswith(("net.", "quantizer."))
        ]

    def seed_step(self, seed: int) -> None:
        torch.manual_seed(seed)

    def blamed(self) -> AbstractContextManager[None]:
        return self._plugin.blamed()

    def why_eager(self, rehearse: Callable[[], None]) -> str | None:
        if not getattr(self.net, "capturable", False):
            return "the model does not set `capturable`"
        cause = self._why_not_capturable(rehearse)
        if cause:
            log.warning("%s sets `capturable`, but its step runs eagerly: %s", self._plugin, cause)
        return cause

    def _why_not_capturable(self, rehearse: Callable[[], None]) -> str | None:
        for module in self.net.modules():
            if not isinstance(module, BatchNorm | GINConv) and list(module.buffers(recurse=False)):
                return (
                    f"its {type(module).__name__} has buffers, which padding could change; for a "
                    "batch norm, use hubwarp.nn.BatchNorm"
                )
        former = torch.cuda.get_sync_debug_mode()
        torch.cuda.set_sync_debug_mode("error")
        try:
            rehearse()
        except HubwarpError as error:
            return error.cause
        finally:
            torch.cuda.set_sync_debug_mode(former)
        return None


def _check_signature(plugin: Plugin, forward: object, *, bound: bool) -> None:
    """Refuses a `forward` that does not take `(layer, x, block)`.

    A class is checked before it is called, since a PyG model would fail in its constructor for
    another reason.
    """
    if not inspect.isroutine(forward) or forward is nn.Module.forward:
        return
    signature = inspect.signature(forward)
    names = list(signature.parameters)[0 if bound else 1 :]
    try:
        signature.bind(*range(3 if bound else 4))
        fits = "edge_index" not in names[:2] and names[:1] != ["x"]
    except TypeError:
        fits = False
    if not fits:
        raise HubwarpError(f"{plugin} has forward({', '.join(names)}); {_SIGNATURE}")
