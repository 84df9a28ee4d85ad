"""These linear maps behave as PyG's do: with -1 inputs, the first call sets their number."""

import torch
from torch import Tensor, nn


class _Glorot(nn.Linear):
    def reset_parameters(self) -> None:
        if self.in_features > 0:
            _reset_as_glorot(self)


class _Lazy(nn.LazyLinear):
    def __init__(self, outputs: int, bias: bool) -> None:
        super().__init__(outputs, bias)
        # The bias exists at once, as in PyG, so that each loads the other's state dict before a
        # first call.
        if bias:
            self.register_parameter("bias", nn.Parameter(torch.zeros(outputs)))

    def initialize_parameters(self, input: Tensor) -> None:
        if isinstance(self.weight, nn.UninitializedParameter):
            self.in_features = input.shape[-1]
            self.weight.materialize((self.out_features, self.in_features))
            self.reset_parameters()
        super().initialize_parameters(input)


class _LazyGlorot(_Lazy):
    cls_to_become = _Glorot

    def reset_parameters(self) -> None:
        if not isinstance(self.weight, nn.UninitializedParameter) and self.in_features > 0:
            _reset_as_glorot(self)


def _reset_as_glorot(layer: nn.Linear) -> None:
    nn.init.xavier_uniform_(layer.weight)
    if layer.bias is not None:
        bound = layer.in_features**-0.5
        nn.init.uniform_(layer.bias, -bound, bound)


def linear(inputs: int, outputs: int, bias: bool) -> nn.Linear:
    return nn.Linear(inputs, outputs, bias) if inputs > 0 else _Lazy(outputs, bias)


def glorot(inputs: int, outputs: int, bias: bool = False) -> nn.Linear:
    return _Glorot(inputs, outputs, bias) if inputs > 0 else _LazyGlorot(outputs, bias)


def is_plain(layer: nn.Module, *, may_have_bias: bool = False) -> bool:
    """Returns whether calling the map only applies its weight, as a convolution can itself.

    A user may have replaced the map, or given it a hook, as pruning does.
    """
    if type(layer) not in (nn.Linear, _Glorot, _Lazy, _LazyGlorot):
        return False
    if layer.bias is not None and not may_have_bias:
        return False
    # A lazy map has a hook of its own until its first call.
    return isinstance(layer, _Lazy) or not (layer._forward_pre_hooks or layer._forward_hooks)  # noqa: SLF001


def weight_for(layer: nn.Linear, inputs: int) -> Tensor:
    """Returns the layer's weight. A lazy layer is first initialized for this many inputs."""
    if isinstance(layer, nn.LazyLinear):
        layer(torch.empty(0, inputs, dtype=layer.weight.dtype, device=layer.weight.device))
    return layer.weight
